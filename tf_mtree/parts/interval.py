"""The layer that puts an interval round each score."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.heads.conformal import Margins


@keras.saving.register_keras_serializable("tf_mtree")
class Interval(keras.layers.Layer):
    """Gives `[low, high]` for each score, by `Margins` that are fitted to held-out examples.

    No weight is trained by gradient, and the margins are 0 until `calibrate` is called.

    Args:
        coverage: The share of the true scores that the intervals are to hold.
        logarithmic: Whether a margin is added to the score's logarithm, and so is a factor.
    """

    def __init__(self, coverage: float, logarithmic: bool = False, **kwargs: Any) -> None:
        super().__init__(autocast=False, **{"dtype": "float64"} | kwargs)
        self.coverage, self.logarithmic = coverage, logarithmic

    def build(self, scores_shape: Any, vectors_shape: Any, length_shape: Any) -> None:
        self.kernel = self.add_weight(vectors_shape[-1:], "zeros", trainable=False, name="kernel")
        # The bias, and the least and the greatest margin.
        self.levels = self.add_weight((3,), "zeros", trainable=False, name="levels")

    @property
    def is_calibrated(self) -> bool:
        """Whether the layer has margins."""
        return bool(self.levels.numpy()[2] > 0)

    def calibrate(self, margins: Margins | None) -> None:
        """Sets the margins, or takes them away."""
        self.kernel.assign(margins.kernel if margins else np.zeros(self.kernel.shape))
        self.levels.assign(np.array(margins[1:4] if margins else [0.0] * 3))

    def call(self, scores: tf.Tensor, vectors: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        bias, least, most = tf.unstack(tf.identity(self.levels))
        margin = tf.reduce_sum(tf.cast(vectors, tf.float64) * self.kernel, -1, keepdims=True)
        margin = tf.clip_by_value(margin + bias, least, most)
        both = tf.cast(tf.concat([-margin, margin], -1), scores.dtype)
        ends = scores * tf.exp(both) if self.logarithmic else scores + both
        if len(scores.shape) < 3:
            return ends
        return tf.where(tf.sequence_mask(length, tf.shape(ends)[1])[..., None], ends, 0)

    def compute_output_spec(self, scores: Any, vectors: Any, length: Any) -> Any:
        return keras.KerasTensor((*scores.shape[:-1], 2), scores.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"coverage": self.coverage, "logarithmic": self.logarithmic}
