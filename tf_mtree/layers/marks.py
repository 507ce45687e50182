"""Layers for questions about marked nodes: one shows a model the marks, and one reads there."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.forest import Forest
from tf_mtree.engine.graph import on_host, take
from tf_mtree.engine.paths import marked_nodes


def _parts(trees: Mapping[str, Any]) -> int:
    """How many spans a batch's trees have, plus one for the path."""
    if trees.get("about") is None:
        raise ValueError(
            "The trees have no `about`. Mark them, and build the model on `mt.Input(about=N)` "
            "for N spans."
        )
    return trees["about"].shape[-1] + 1


@keras.saving.register_keras_serializable("tf_mtree")
class Marks(keras.layers.Layer):
    """Gives each node a flag for each marked span, and a last one for the path between the marks.

    The path is the smallest connected part of the tree that holds every marked node. The layer
    takes a batch with `about`, and gives `[batch, nodes, spans + 1]`, ragged or padded as that is.

    >>> import tf_mtree as mt
    >>> tree = mt.Tree(["Rain", "often", "causes", "floods"], [2, 2, -1, 2], about=[[0], [3]])
    >>> Marks()(next(iter(mt.dataset([tree])))).to_list()
    [[[1.0, 0.0, 1.0], [0.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, 1.0, 1.0]]]
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_jit = False

    def build(self, input_shape: Any) -> None:
        """There are no weights."""

    def call(self, trees: Mapping[str, Any]) -> Any:
        forest, count = Forest.of(trees), _parts(trees)
        flags = tf.ensure_shape(tf.cast(marked_nodes(forest), self.compute_dtype), [None, count])
        return forest.nodes.unflatten(flags, trees["parents"])

    def compute_output_spec(self, trees: Mapping[str, Any]) -> Any:
        parents = trees["parents"]
        shape = (*parents.shape, _parts(trees))
        return keras.KerasTensor(shape, self.compute_dtype, ragged=parents.ragged)


@keras.saving.register_keras_serializable("tf_mtree")
class MarkPooling(keras.layers.Layer):
    """Takes the maximum of the nodes' vectors over each marked span, and over the path of `Marks`.

    It is called on `[batch, nodes, size]` vectors, ragged or padded, and the batch with `about`.
    It gives the maxima side by side, as `[batch, (spans + 1) * size]`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_masking = True
        self.supports_jit = False

    def build(self, nodes_shape: Any, trees_shape: Any) -> None:
        """There are no weights."""

    def call(self, nodes: Any, trees: Mapping[str, Any]) -> tf.Tensor:
        forest, count = Forest.of(trees), _parts(trees)
        with on_host():
            node, part = tf.unstack(tf.cast(tf.where(marked_nodes(forest)), tf.int32), 2, axis=1)
            segments = take(forest.nodes.tree, node) * count + part
        vectors = take(tf.cast(forest.nodes.flatten(nodes, "nodes"), self.compute_dtype), node)
        pooled = tf.math.unsorted_segment_max(vectors, segments, forest.nodes.count * count)
        return tf.reshape(pooled, [-1, count * nodes.shape[-1]])

    def compute_mask(self, nodes: Any, previous_mask: Any) -> None:
        return None

    def compute_output_spec(self, nodes: Any, trees: Mapping[str, Any]) -> Any:
        shape = (nodes.shape[0], _parts(trees) * nodes.shape[-1])
        return keras.KerasTensor(shape, self.compute_dtype)
