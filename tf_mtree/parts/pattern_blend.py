"""Blends whose bag holds subtree patterns: one for classes, and one for a score."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.field_kinds import CATEGORY, NUMBER
from tf_mtree.heads.calibration import DevOutputs, held_out_rows
from tf_mtree.heads.ridge import Ridge, fit_ridge, mixing_weight
from tf_mtree.parts.blend import Blend
from tf_mtree.parts.patterns import count_patterns


@keras.saving.register_keras_serializable("tf_mtree")
class PatternBlend(Blend):
    """A `Blend` with a ridge regression on a tree's subtree patterns and on its numbers' sums.

    A network learns slowly what many rare neighbourhoods each add, and this model learns nothing
    else, so the two err in different places. It takes `buckets`, `exclusive`, `thresholds` and
    `fields` as `Blend` does.
    """

    @property
    def usual_weight(self) -> float:
        return 1.0

    def _named(self, kind: str) -> list[str]:
        return sorted(name for name in self.fields if self.fields[name] == kind)

    def _build_bag(self, width: int) -> None:
        numbers = len(self._named(NUMBER))
        self.kernel = self._zeros("kernel", self.buckets, width)
        self.bias = self._zeros("bias", width, dtype="float64")
        self.slopes = self._zeros("slopes", numbers, width, dtype="float64")
        self.bounds = self._zeros("bounds", 2, numbers, dtype="float64")

    def count(self, trees: Mapping[str, Any]) -> tuple[tf.Tensor, ...]:
        """Returns what `count_patterns` does."""
        return count_patterns(trees, self.buckets, self._named(CATEGORY), self._named(NUMBER))

    def scores(self, trees: Mapping[str, Any]) -> tf.Tensor:
        example, bucket, values, sums = self.count(trees)
        terms = tf.cast(tf.gather(self.kernel.value, bucket), tf.float64)
        terms *= tf.cast(values, tf.float64)[:, None]
        scores = tf.math.unsorted_segment_sum(terms, example, tf.shape(sums)[0])
        least, most = tf.unstack(tf.identity(self.bounds))
        scores += tf.matmul(tf.minimum(tf.maximum(sums, least), most), self.slopes) + self.bias
        return tf.cast(scores, self.compute_dtype)

    def fit_bag(self, counted: Iterable[Any], truth: np.ndarray, weights: np.ndarray) -> None:
        found = fit_ridge(*self._matrices(counted), *self._targets(truth, weights))
        for name in Ridge._fields:
            getattr(self, name).assign(getattr(found, name))

    def scores_out_of_fold(
        self, counted: Iterable[Any], truth: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        arrays = (*self._matrices(counted), *self._targets(truth, weights))
        scores = np.zeros((len(truth), self.bias.shape[0]))
        for held in (folds == fold for fold in np.unique(folds)):
            ridge = fit_ridge(*(array[~held] for array in arrays))
            scores[held] = ridge.scores(arrays[0][held], arrays[1][held])
        return scores

    def _matrices(self, counted: Iterable[Any]) -> tuple[Any, np.ndarray]:
        batches = list(counted)
        counts = self._matrix((*entries, len(sums)) for *entries, sums in batches)
        return counts, np.concatenate([sums for *_, sums in batches])

    def _targets(self, truth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns that the ridge is fitted to, and the weights of their rows."""
        members = truth[:, None] == np.arange(self.bias.shape[0]) if self.exclusive else truth > 0.5
        return 2.0 * members - 1, weights


@keras.saving.register_keras_serializable("tf_mtree")
class ScoreBlend(PatternBlend):
    """Moves the tree's score towards the ridge regression's, by a share that is fitted on dev.

    Args:
        buckets: How many features the patterns are hashed to.
        fields: The fields that they hold, each with its kind.
        logarithmic: Whether it is the scores' logarithms that are fitted and mixed.
    """

    def __init__(
        self,
        buckets: int,
        fields: Mapping[str, str] | None = None,
        logarithmic: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("dtype", "float64")
        super().__init__(buckets, fields=fields, **kwargs)
        self.logarithmic = logarithmic

    def build(self, scores_shape: Any, trees_shape: Any) -> None:
        # Keras wants the shapes to be named after the arguments of `call`.
        super().build(scores_shape, trees_shape)

    def call(self, scores: tf.Tensor, trees: Mapping[str, Any]) -> tf.Tensor:
        own, weight = tf.cast(scores, tf.float64), tf.identity(self.mix)[1]

        def mixed() -> tf.Tensor:
            if self.logarithmic:
                return own ** (1 - weight) * tf.exp(weight * self.scores(checked))
            return own + weight * (self.scores(checked) - own)

        checked = self._after(own, trees)
        return tf.cast(tf.cond(weight > 0, mixed, lambda: own), scores.dtype)

    def _on_scale(self, scores: np.ndarray) -> np.ndarray:
        """Scores as they are mixed. The logarithm of 0 is NaN here, and counts for nothing."""
        scores = scores.astype("float64").reshape(-1)
        return np.log(np.where(scores > 0, scores, np.nan)) if self.logarithmic else scores

    def _targets(self, truth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        truth = self._on_scale(truth)
        return np.nan_to_num(truth)[:, None], weights * np.isfinite(truth)

    def _weight(self, dev: DevOutputs) -> float:
        own = self._on_scale(dev.probabilities)
        gaps, errors = dev.scores[:, 0] - own, self._on_scale(dev.truth) - own
        counts = np.isfinite(errors)
        return mixing_weight(gaps[counts], errors[counts], dev.weights[counts])

    def calibrate(self, dev: DevOutputs) -> None:
        self.mix.assign([0.0, self._weight(dev)])

    def out_of_fold(self, dev: DevOutputs) -> np.ndarray:
        own = self._on_scale(dev.probabilities)
        for held in held_out_rows(len(own)):
            own[held] += self._weight(dev.rows(~held)) * (dev.scores[held, 0] - own[held])
        return (np.exp(own) if self.logarithmic else own).astype(dev.probabilities.dtype)[:, None]

    def compute_output_spec(self, scores: Any, trees: Any) -> Any:
        return keras.KerasTensor(scores.shape, scores.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"logarithmic": self.logarithmic}
