"""A tree's score as the sum of its nodes' shares."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.heads.base import full_precision


def log_sum(logs: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Returns the logarithm of each tree's sum, given those of its padded nodes' shares."""
    real = tf.sequence_mask(length, tf.shape(logs)[1])[..., None]
    return tf.reduce_logsumexp(tf.where(real, logs, logs.dtype.min), 1)


@keras.saving.register_keras_serializable("tf_mtree")
class LogSum(keras.layers.Layer):
    """`log_sum` as a layer."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": full_precision()} | kwargs)

    def call(self, logs: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        return log_sum(logs, length)

    def compute_output_shape(self, logs_shape: Any, length_shape: Any) -> tuple[Any, ...]:
        return (logs_shape[0], logs_shape[2])
