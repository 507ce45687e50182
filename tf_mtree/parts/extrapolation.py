"""Carries a score on past the range that a number had in training."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.field_kinds import FieldKind
from tf_mtree.data.field_trends import LOG, POWER, SUM, log_unit
from tf_mtree.engine.graph import on_host
from tf_mtree.layers.field_bounds import NodeNumbers
from tf_mtree.layers.field_cells import Cells

_MOST_LOG_RISE, _MOST_RISE = 40.0, 1e30  # The score has to stay within float32.


@keras.saving.register_keras_serializable("tf_mtree")
class Extrapolation(keras.layers.Layer):
    """Adds to a head's output each field's slope, times how far its numbers are out of bounds.

    A network's answer for a number that it has never seen levels off, or turns. So `FieldEmbedding`
    reads the nearer bound in its place, and this layer adds the rest; within the bounds, 0.
    Fields such as rows and cost often tell the same, so only the largest rise and fall count.

    Args:
        fields: The attributes of each `FieldKind` that has a trend.
    """

    def __init__(self, fields: Sequence[Mapping[str, Any]], **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_jit = False
        self._fields = json.dumps(fields)  # Keras would walk a list entry by entry.
        kinds = [FieldKind(**field) for field in fields]
        self._numbers = NodeNumbers(kinds)
        self._forms = np.array([field.trend for field in kinds])
        self._slopes, self._units = np.array([(f.slope, log_unit(f)) for f in kinds]).T

    def call(self, outputs: tf.Tensor, trees: Mapping[str, Any]) -> tf.Tensor:
        """`outputs` is `[trees, 1]`, or `[trees, nodes, 1]` for a score at each node."""
        with on_host():
            numbers = self._numbers(Cells.of(trees))
            if len(outputs.shape) == 2:
                numbers = tf.reduce_sum(numbers, 1)
            given, held, counts = tf.unstack(numbers, 3, -1)
            both = tf.stack([given, held])
            both = tf.where(self._forms == SUM, both, both / tf.maximum(counts, 1))
            both = tf.where(np.isin(self._forms, [LOG, POWER]), tf.asinh(both / self._units), both)
            rises = (both[0] - both[1]) * self._slopes
            most = _MOST_LOG_RISE if POWER in self._forms else _MOST_RISE
            rise = tf.clip_by_value(tf.reduce_max(rises, -1, keepdims=True), 0, most)
            fall = tf.clip_by_value(tf.reduce_min(rises, -1, keepdims=True), -most, 0)
        return outputs + tf.cast(rise + fall, outputs.dtype)

    def compute_output_spec(self, outputs: Any, trees: Mapping[str, Any]) -> Any:
        return keras.KerasTensor(outputs.shape, outputs.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"fields": json.loads(self._fields)}
