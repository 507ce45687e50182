"""Rounds up and down the trees."""

from dataclasses import dataclass
from typing import Any

from tf_mtree.layers import Rounds
from tf_mtree.part import misplaced
from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import States
from tf_mtree.parts.encoders.tree import TreeEncoder


@dataclass
class RoundsEncoder(TreeEncoder):
    """Runs `count` rounds in place of the single passes, so `top_down` makes no difference."""

    count: int = 1

    def adapt(self, data: Any) -> None:
        if self.state == "c":
            raise misplaced("state=c", "rounds=0, since a round gives a node one vector", "h")
        super().adapt(data)

    @property
    def may_own_words(self) -> bool:
        return False

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> States:
        ids = self._with_edges(ids)
        x = embedder.vectors(trees, ids)
        layer = Rounds(self.cell.make(), self.count, **self._layer_options())
        nodes = layer(x, ids)
        self._shift_forget_biases(layer)
        return States(self._read_out(nodes, ids), nodes, x, ids, layer=layer)
