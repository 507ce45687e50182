"""Holds a sum of nodes' shares near the highest score that training had."""

import math
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.heads.base import full_precision
from tf_mtree.parts.shares.total import log_sum

_SLOPE = 0.1  # Above 0, so that the trees above the ceiling keep their order.


@keras.saving.register_keras_serializable("tf_mtree")
class Ceiling(keras.layers.Layer):
    """Scales a tree's shares down where their sum is above the highest training score.

    A high rate from one training tree can meet a large number from another, and give a score that
    nothing supports. Only a tenth of the logarithm's excess is kept. The layer comes before
    `Extrapolation`, so numbers past their range still raise the score.

    Args:
        highest: The highest training score.
        mean_nodes: Of a training tree. A larger tree's ceiling is higher in proportion.
    """

    def __init__(self, highest: float, mean_nodes: float, **kwargs: Any) -> None:
        super().__init__(**{"dtype": full_precision()} | kwargs)
        self.highest, self.mean_nodes = highest, mean_nodes

    def call(self, logs: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        """`logs` is `[trees, nodes, 1]`, the logarithms of the shares."""
        size = tf.maximum(tf.cast(length, logs.dtype) / self.mean_nodes, 1)
        ceiling = math.log(self.highest) + tf.math.log(size)[:, None]
        return logs - (1 - _SLOPE) * tf.nn.relu(log_sum(logs, length) - ceiling)[:, None]

    def compute_output_shape(self, logs_shape: Any, length_shape: Any) -> tuple[Any, ...]:
        return logs_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"highest": self.highest, "mean_nodes": self.mean_nodes}
