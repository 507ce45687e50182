"""Layers that let one encoder read both sides of a batch of pairs in one pass."""

import functools
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.data.layout import SIDES
from tf_mtree.engine.forest import STRUCTURE
from tf_mtree.engine.graph import on_host, once
from tf_mtree.layers.batch_layer import BatchLayer


def _stack(a: Any, b: Any) -> Any:
    if a is None:
        return None
    if isinstance(a, tf.RaggedTensor) or a.shape.rank == 1:
        return tf.concat([a, b], 0)
    shapes = [tf.unstack(tf.shape(x), x.shape.rank) for x in (a, b)]
    width = tf.maximum(shapes[0][1], shapes[1][1])
    # Not by `tf.pad`, after which LiteRT would no longer know the size of a vector.
    widened = [
        tf.concat([x, tf.zeros([rows, width - own, *inner], x.dtype)], 1)
        for x, (rows, own, *inner) in zip((a, b), shapes, strict=True)
    ]
    return tf.concat(widened, 0)


def join_sides(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, Any]:
    """Two batches as one. The same trees, joined twice in a graph, still make one `Forest`."""
    joined = {}
    with on_host():
        for name in a:
            stack = functools.partial(_stack, a[name], b[name])
            joined[name] = once("joined", stack, a[name], b[name]) if name in STRUCTURE else stack()
    return joined


@keras.saving.register_keras_serializable("tf_mtree")
class JoinPair(BatchLayer):
    """Turns a batch of n pairs into a batch of 2n trees: every `a`, then every `b`.

    One pass over both sides is faster than two, and shares the subtrees that they have in
    common. `SplitPair` takes the result apart again.
    """

    def call(self, pairs: Mapping[str, Any]) -> dict[str, Any]:
        return join_sides(*(pairs[side] for side in SIDES))

    def compute_output_spec(self, pairs: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: keras.KerasTensor((None, *spec.shape[1:]), spec.dtype, ragged=spec.ragged)
            for name, spec in pairs["a"].items()
        }


@keras.saving.register_keras_serializable("tf_mtree")
class SplitPair(keras.layers.Layer):
    """Returns the two halves, `a` and `b`, of a tensor that was computed after `JoinPair`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def call(self, joined: Any) -> tuple[Any, Any]:
        if isinstance(joined, tf.RaggedTensor):
            half = joined.nrows() // 2
            return joined[:half], joined[half:]
        a, b = tf.split(joined, 2)
        return a, b

    def compute_mask(self, joined: Any, previous_mask: Any) -> Any:
        return [None, None] if previous_mask is None else keras.ops.split(previous_mask, 2)

    def compute_output_spec(self, joined: Any) -> tuple[Any, ...]:
        shape = (None, *joined.shape[1:])
        return tuple(keras.KerasTensor(shape, joined.dtype, ragged=joined.ragged) for _ in SIDES)
