"""Rounds up and down the trees."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.forest import Forest
from tf_mtree.layers import FlattenNodes, PadNodes, Rounds
from tf_mtree.layers.batch_layer import BatchLayer
from tf_mtree.part import misplaced
from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import States
from tf_mtree.parts.encoders.tree import TreeEncoder

_OF_NODES = ("tokens", "tags", "fields", "features")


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
        if embedder.by_node:
            x = embedder.vectors(LoneNodes()(trees, ids), LoneNodes()(ids, ids))
            x = keras.layers.Reshape(x.shape[2:])(x)
        else:
            x = FlattenNodes()(embedder.vectors(trees, ids), ids)
        layer = Rounds(self.cell.make(), self.count, **self._layer_options())
        flat = layer(x, ids)
        self._shift_forget_biases(layer)
        # A model computes these only if its head reads them.
        nodes, inputs = PadNodes()(flat, ids), PadNodes()(x, ids)
        whole = self._read_out(nodes if self.state == "node" else flat, ids)
        return States(whole, nodes, inputs, ids, layer=layer, flat=[x, flat])


@keras.saving.register_keras_serializable("tf_mtree")
class LoneNodes(BatchLayer):
    """Gives what embedders read of a batch as `[nodes, 1, ...]`, as if each node were a tree."""

    def build(self, batch_shape: Any, trees_shape: Any) -> None:
        """There are no weights."""

    def call(self, batch: Mapping[str, Any], trees: Mapping[str, Any]) -> dict[str, Any]:
        rows, names = Forest.of(trees).nodes, [name for name in _OF_NODES if name in batch]
        return {name: tf.expand_dims(rows.flatten(batch[name], name), 1) for name in names}

    def compute_output_spec(self, batch: Mapping[str, Any], trees: Any) -> dict[str, Any]:
        given = {name: batch[name] for name in _OF_NODES if name in batch}
        return {k: keras.KerasTensor((None, 1, *x.shape[2:]), x.dtype) for k, x in given.items()}
