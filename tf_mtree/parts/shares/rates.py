"""A node's share of a score as a sum of rates times its numbers."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.field_kinds import FieldKind
from tf_mtree.engine.forest import Forest
from tf_mtree.engine.graph import on_host, take
from tf_mtree.heads.base import full_precision
from tf_mtree.layers.field_bounds import NodeNumbers
from tf_mtree.layers.field_cells import Cells

_START = 2.0  # A tree's largest numbers are far above the mean, so the rates start this log lower.
_MOST_LOG_AMOUNT = 40.0  # The score has to stay within float32.


@keras.saving.register_keras_serializable("tf_mtree")
class Rates(keras.layers.Layer):
    """Makes each node's share a fixed part, plus a rate for each of its numbers times that number.

    The rates come from the node's vector, so a scan and a sort each learn their own time for a row.
    A number counts twice: whole, and less the sum of the children's, which is the node's own part
    of a running total.

    Args:
        fields: The attributes of each number field's `FieldKind`.
    """

    def __init__(self, fields: Sequence[Mapping[str, Any]], **kwargs: Any) -> None:
        super().__init__(autocast=False, **{"dtype": full_precision()} | kwargs)
        self.supports_jit = False
        self._fields = json.dumps(fields)  # Keras would walk a list entry by entry.
        kinds = [FieldKind(**field) for field in fields]
        self._numbers = NodeNumbers(kinds)
        self._units, self._means = np.array([(field.unit, field.mean) for field in kinds] * 2).T

    def build(self, logs_shape: Any, vectors_shape: Any, trees_shape: Any) -> None:
        self.kernel = self.add_weight((vectors_shape[-1], len(self._units)), name="kernel")
        self.bias = self.add_weight((len(self._units),), "zeros", name="bias")

    def call(self, logs: tf.Tensor, vectors: tf.Tensor, trees: Mapping[str, Any]) -> tf.Tensor:
        """All is flat. `logs` is `[nodes, 1]`, the logarithms of the fixed parts."""
        forest = Forest.of(trees)
        terms = tf.matmul(tf.cast(vectors, logs.dtype), self.kernel) + self.bias
        terms += tf.cast(self._log_amounts(forest, trees), logs.dtype)
        factors = tf.reduce_logsumexp(tf.pad(terms, [[0, 0], [1, 0]]), 1, keepdims=True)
        start = _START + math.log(1 + len(self._units))
        return logs + (factors - start)

    def _log_amounts(self, forest: Forest, trees: Mapping[str, Any]) -> tf.Tensor:
        """`[nodes, 2 * fields]`: each number and then its own part, over the field's usual size."""
        with on_host():
            numbers = forest.nodes.flatten(self._numbers(Cells.of(trees)), "fields")
            given, held, _ = tf.unstack(numbers, 3, -1)
            below = take(given, forest.child)
            own = given - tf.math.unsorted_segment_sum(below, forest.parent, forest.size)
            amounts = tf.concat([held, tf.minimum(own, held)], 1) / self._units
            logs = tf.asinh(tf.clip_by_value(amounts, 0, 1e300)) - self._means
            return tf.minimum(logs, _MOST_LOG_AMOUNT)

    def compute_output_spec(self, logs: Any, vectors: Any, trees: Any) -> Any:
        return keras.KerasTensor(logs.shape, logs.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"fields": json.loads(self._fields)}
