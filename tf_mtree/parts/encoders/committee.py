"""Several encoders side by side, whose errors differ because their weights start elsewhere."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import keras

from tf_mtree.part import misplaced
from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import Encoder, States
from tf_mtree.parts.encoders.tree import TreeEncoder


@dataclass
class _Given(Embedder):
    """Gives every member the vectors that were computed once."""

    given: Any

    def vectors(self, trees: Any, ids: Any) -> Any:
        return self.given


@dataclass
class Committee(Encoder):
    """`count` encoders like `member`. Each has its own table of words, where it would own one."""

    member: TreeEncoder
    count: int

    def adapt(self, data: Any) -> None:
        tree = self.member
        if not tree.cell.is_named or tree.cell.worlds or tree.top_down or tree.gives_nodes:
            others = "top_down, attention, sum_nodes, worlds"
            need = f"a named tree cell, no labels on nodes, and none of {others}"
            raise misplaced("members", need, 1)
        names = (f"tree_{number}" for number in range(1, self.count))
        self._members = [self.member, *(replace(self.member, name=name) for name in names)]
        for member in self._members:
            member.adapt(data)

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> States:
        if not (embedder.by_word and self.member.may_own_words):
            embedder = _Given(embedder.vectors(trees, ids))
        # A copy that is taken before the embedder has made its layer makes one of its own.
        embedders = [embedder, *(copy.copy(embedder) for _ in range(1, self.count))]
        states = [x.encode(e, trees, ids) for x, e in zip(self._members, embedders, strict=True)]
        whole = keras.layers.Concatenate()([each.whole for each in states])
        return States(whole, layer=states[0].layer)
