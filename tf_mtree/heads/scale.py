"""A score on a scale of whole numbers, such as 1 to 5 stars."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.heads.base import full_precision
from tf_mtree.heads.scores import Scores

_MOST_POINTS = 1000


class Scale(Scores):
    """The expected value of a softmax over the scale's points, after Tai et al. (2015).

    Args:
        low: The first point. By default the least training score, rounded down.
        high: The last point. By default the greatest, rounded up.
    """

    extrapolates = False

    def __init__(self, low: int | None = None, high: int | None = None) -> None:
        self.low, self.high = low, high

    def adapt(self, data: Iterable[Any]) -> None:
        scores = [self.encode(label, "") for label in data]
        self.low = math.floor(min(scores)) if self.low is None else self.low
        self.high = math.ceil(max(scores)) if self.high is None else self.high
        if not 0 < self.high - self.low < _MOST_POINTS:
            cause = f"a scale has 2 to {_MOST_POINTS:,} points, not {self.low} to {self.high}."
            raise InputError(f"{cause} Use head=scores.")

    def _points(self) -> np.ndarray:
        assert self.low is not None and self.high is not None
        return np.arange(self.low, self.high + 1.0)

    def layers(self) -> list[Any]:
        import keras

        count = len(self._points())
        return [keras.layers.Dense(count, "softmax", dtype=full_precision(), name="output")]

    def answering_layers(self) -> list[Any]:
        import keras

        options: Any = {"use_bias": False, "trainable": False, "dtype": full_precision()}
        mean = keras.layers.Dense(1, name="expectation", **options)
        mean.build((None, len(self._points())))
        mean.kernel.assign(self._points()[:, None])
        return [mean]

    def loss(self, y: Any, output: Any) -> Any:
        """The KL divergence from the score, spread over its two neighbouring points."""
        import keras
        import tensorflow as tf

        y = tf.reshape(y, tf.shape(output)[:-1])[..., None]
        return keras.losses.kl_divergence(tf.nn.relu(1 - tf.abs(y - self._points())), output)

    def keras_metrics(self) -> list[Any]:
        return []
