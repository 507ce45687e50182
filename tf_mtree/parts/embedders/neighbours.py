"""Each node's vector together with those of the nodes next to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.forest import Forest
from tf_mtree.engine.graph import take
from tf_mtree.parts.embedders.base import Embedder, WordEmbedder


@dataclass
class AmongNeighbours(Embedder):
    """Another embedder's vectors, after so many `hops` of `MessagePassing`."""

    inner: Embedder
    hops: int

    def adapt(self, data: Any) -> None:
        self.inner.adapt(data)

    def word_embedders(self) -> list[WordEmbedder]:
        return self.inner.word_embedders()

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        return MessagePassing(self.hops)(self.inner.vectors(trees, ids), ids)


@keras.saving.register_keras_serializable("tf_mtree")
class MessagePassing(keras.layers.Layer):
    """Mixes `[trees, nodes, size]` vectors with those of each node's neighbours, `hops` times.

    With c, p and s the sums over a node's children, parents and siblings, a hop computes:

        x = layer_norm(x + gelu(W [x; c; p; s] + b))
    """

    def __init__(self, hops: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hops, self.supports_masking, self.supports_jit = hops, True, False

    def build(self, inputs_shape: Any, trees_shape: Any) -> None:
        size, policy = inputs_shape[-1], self.dtype_policy
        self.mixes = [keras.layers.Dense(size, "gelu", dtype=policy) for _ in range(self.hops)]
        self.norms = [keras.layers.LayerNormalization(dtype=policy) for _ in range(self.hops)]
        for mix, norm in zip(self.mixes, self.norms, strict=True):
            mix.build((None, 4 * size))
            norm.build((None, size))

    def call(self, inputs: Any, trees: Mapping[str, Any]) -> Any:
        forest = Forest.of(trees)
        x, child, parent = forest.nodes.flatten(inputs, "inputs"), forest.child, forest.parent

        def gathered(messages: tf.Tensor, receivers: tf.Tensor) -> tf.Tensor:
            return tf.math.unsorted_segment_sum(messages, receivers, forest.size)

        for mix, norm in zip(self.mixes, self.norms, strict=True):
            children = gathered(sent := take(x, child), parent)
            parents = gathered(take(x, parent), child)
            siblings = gathered(take(children, parent) - sent, child)
            x = norm(x + mix(tf.concat([x, children, parents, siblings], 1)))
        return forest.nodes.unflatten(x, inputs)

    def compute_output_spec(self, inputs: Any, trees: Any) -> Any:
        return keras.KerasTensor(inputs.shape, self.compute_dtype, ragged=inputs.ragged)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"hops": self.hops}
