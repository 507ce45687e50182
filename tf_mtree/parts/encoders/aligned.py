"""Attention between the two trees of a pair."""

from dataclasses import dataclass, replace
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.forest import refuse
from tf_mtree.layers import Recursive
from tf_mtree.layers.vectorization import FIRST_WORD_ID
from tf_mtree.part import misplaced
from tf_mtree.parts.catalog import MAX_ALIGNED_NODES
from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import Encoder, States
from tf_mtree.parts.encoders.tree import TreeEncoder

_MARK = 3.0  # Half the length of a GloVe vector, so that one column is heard among hundreds.


@dataclass
class Aligned(Encoder):
    """A tree encoder whose head also reads how each tree of a pair differs from the other.

    Args:
        tree: Encodes each tree by itself. It must give its nodes and their inputs.
        units: The size of the `Alignment` layer.
        overlap: Whether to mark each word that the other tree has too.
        second_pass: The units of a second cell that composes the compared nodes; 0 pools them.
    """

    tree: TreeEncoder
    units: int
    overlap: bool = False
    second_pass: int = 0

    def adapt(self, data: Any) -> None:
        if not data.layout.pair:
            raise misplaced("attention", "labelled pairs and a tree cell", 0)
        if self.second_pass and not self.tree.cell.is_named:
            raise misplaced("second_pass", "a cell that is given by its name", 0)
        self._second_cell = replace(self.tree.cell, units=self.second_pass)
        for part in (self.tree, self._second_cell):
            part.adapt(data)

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> States:
        first = self.tree.encode(embedder, trees, ids)
        marks = [Overlap()(ids["tokens"])] if self.overlap else []
        nodes = keras.layers.Concatenate()([first.inputs, first.nodes, *marks])
        aligned = Alignment(self.units, pooled=not self.second_pass)(nodes, ids["length"])
        if self.second_pass:
            options: Any = {"jit_compile": self.tree.jit_compile, "use_fused": self.tree.use_fused}
            cell = self._second_cell.make()
            layer = Recursive(cell, readout="root+max", name="second_pass", **options)
            aligned = layer(aligned, first.ids)
        return States(first.whole, alignment=aligned, layer=first.layer)


@keras.saving.register_keras_serializable("tf_mtree")
class Overlap(keras.layers.Layer):
    """Marks each known word that the pair's other tree has too.

    It takes the padded ids of a batch from `JoinPair`, and gives `[trees, nodes, 1]`.
    """

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        pairs = tf.tile(tf.range(tf.shape(ids, tf.int64)[0] // 2), [2])
        keys, key = tf.unique(tf.reshape(pairs[:, None] * 2**32 + tf.cast(ids, tf.int64), [-1]))
        known = tf.cast(tf.reshape(ids >= FIRST_WORD_ID, [-1]), self.compute_dtype)
        a, b = (
            tf.math.unsorted_segment_sum(*side, tf.size(keys)) > 0
            for side in zip(tf.split(known, 2), tf.split(key, 2), strict=True)
        )
        both = tf.gather(a & b, tf.reshape(key, tf.shape(ids)))
        return _MARK * tf.cast(both[..., None], self.compute_dtype)

    def compute_output_shape(self, ids_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*ids_shape, 1)


@keras.saving.register_keras_serializable("tf_mtree")
class Alignment(keras.layers.Layer):
    """Sums up how each tree's nodes differ from their best matches in the other tree.

    After the ESIM of Chen et al. (2017). With x_i a node's vector, and j over the other tree:

        y_i = Σ_j softmax_j(s · cos(x_i, x_j)) x_j
        v_i = relu(W [x_i; x_i − y_i; x_i ⊙ y_i] + b)

    It takes the `[trees, nodes, size]` vectors and the lengths of a batch from `JoinPair`, and
    gives each tree the maximum and the mean of its v, `[trees, 2 * units]`. Without `pooled` it
    gives the v themselves.
    """

    def __init__(self, units: int, pooled: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.pooled = units, pooled

    def build(self, nodes_shape: tuple[Any, ...], length_shape: Any) -> None:
        self.kernel = self.add_weight(name="kernel", shape=(3 * nodes_shape[-1], self.units))
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros")
        start = keras.initializers.Constant(2.5)
        self.log_sharpness = self.add_weight(name="log_sharpness", shape=(), initializer=start)

    def call(self, nodes: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        cause = f"Attention takes trees of at most {MAX_ALIGNED_NODES} nodes."
        nodes = refuse(length > MAX_ALIGNED_NODES, None, cause, nodes)
        count = tf.shape(nodes)[0]
        real = tf.sequence_mask(length, tf.shape(nodes)[1])

        def other(x: tf.Tensor) -> tf.Tensor:
            return tf.concat(tf.split(x, 2)[::-1], 0)

        unit = tf.math.l2_normalize(nodes, -1)
        scores = tf.exp(self.log_sharpness) * tf.matmul(unit, other(unit), transpose_b=True)
        weights = tf.nn.softmax(tf.where(other(real)[:, None], scores, scores.dtype.min))
        places = tf.where(real)
        x, y = (tf.gather_nd(v, places) for v in (nodes, tf.matmul(weights, other(nodes))))
        compared = tf.nn.relu(tf.matmul(tf.concat([x, x - y, x * y], 1), self.kernel) + self.bias)
        if not self.pooled:
            padded = tf.scatter_nd(
                places, compared, [*tf.unstack(tf.shape(real, tf.int64)), self.units]
            )
            return tf.ensure_shape(padded, [None, None, self.units])
        pools = (tf.math.unsorted_segment_max, tf.math.unsorted_segment_mean)
        return tf.concat([pool(compared, places[:, 0], count) for pool in pools], 1)

    def compute_output_shape(self, nodes_shape: Any, length_shape: Any) -> tuple[Any, ...]:
        return (nodes_shape[0], 2 * self.units) if self.pooled else (*nodes_shape[:2], self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "pooled": self.pooled}
