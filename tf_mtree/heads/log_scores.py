"""A positive number that spans orders of magnitude, such as a time, a size or a price."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.heads.base import Counted, full_precision
from tf_mtree.heads.scores import Scores
from tf_mtree.trees.labels import score_of

_SMOOTHING = 0.1  # Below this log error, which is about what timings vary by, the loss is a square.
_MOST_ZEROS, _LEAST_RANGE, _LEAST_SKEW = 0.02, 50, 1.3


def spans_magnitudes(scores: np.ndarray) -> bool:
    """Whether scores are positive, but for a few that were rounded to 0, and have a long tail."""
    if scores.min() < 0 or np.mean(scores == 0) > _MOST_ZEROS:
        return False
    low, middle, high = np.quantile(scores[scores > 0], [0.01, 0.5, 0.99])
    # Scores that lie evenly between 0 and 1 have a wide range too.
    return bool(high >= _LEAST_RANGE * low and scores.mean() >= _LEAST_SKEW * middle)


def _distance(errors: Any) -> Any:
    """Returns the absolute errors, smoothed near 0 (the Charbonnier loss)."""
    return (errors**2 + _SMOOTHING**2) ** 0.5 - _SMOOTHING


class LogScores(Scores):
    """A score that is learned by the absolute error of its logarithm, and is never below zero.

    It is the default of `regress` for positive scores that span orders of magnitude. Where examples
    have a `group`, it also learns the ratios within each, and takes the lowest score for the best.

    Args:
        mean: Added to the last layer's output. By default that of the training scores' logarithms.
        floor: What a score of 0 counts as. By default half of the least positive training score.
        highest: The highest training score, which `adapt` can only raise.
    """

    measures: ClassVar = {
        "log_error": False,
        "q_error": False,
        "mae": False,
        "mse": False,
        "pearson": True,
        "loss": False,
    }
    logarithmic = True
    compares_groups = True

    def __init__(
        self, mean: float | None = None, floor: float | None = None, highest: float | None = None
    ) -> None:
        self.mean, self.floor, self.highest = mean, floor, highest

    def adapt(self, data: Iterable[Any]) -> None:
        scores = np.array([score_of(label, "") for label in data])
        if scores.min() < 0 or not scores.any():
            cause = f"a logarithm needs positive scores, and the least is {scores.min():g}."
            raise InputError(f"{cause} Use head=scores, and another --metric than log-error.")
        self.floor = self.floor or float(scores[scores > 0].min()) / 2
        self.highest = max(self.highest or 0.0, float(scores.max()))
        self.mean = float(self._logs(scores).mean()) if self.mean is None else self.mean

    def _logs(self, scores: np.ndarray) -> np.ndarray:
        return np.log(np.where(scores > 0, scores, self.floor or np.nan).astype("float64"))

    def encode(self, label: Any, place: str) -> Any:
        if (score := score_of(label, place)) < 0:
            cause = f"the score is {score:g}, and this model's are never below zero."
            raise InputError(f"{cause} Mend it, or train with head=scores.", place)
        return score

    def layers(self) -> list[Any]:
        import keras

        return [
            keras.layers.Dense(1, dtype=full_precision(), name="output"),
            keras.layers.Rescaling(1.0, self.mean, dtype=full_precision()),
        ]

    def answering_layers(self) -> list[Any]:
        import keras

        return [keras.layers.Activation("exponential", dtype=full_precision())]

    def _errors(self, y: Any, output: Any) -> Any:
        import tensorflow as tf

        y = tf.cast(tf.reshape(y, tf.shape(output)[:-1]), output.dtype)
        return output[..., 0] - tf.math.log(tf.where(y > 0, y, tf.cast(self.floor, y.dtype)))

    def loss(self, y: Any, output: Any) -> Any:
        return _distance(self._errors(y, output))

    def group_loss(self, y: Any, output: Any, together: Any) -> Any:
        """Returns the error of each example's log ratios to the others of its group."""
        import tensorflow as tf

        errors = self._errors(y, output)
        sums = tf.reduce_sum(together * _distance(errors[:, None] - errors), 1)
        return sums / tf.maximum(tf.reduce_sum(together, 1), 1)

    def keras_metrics(self) -> list[Any]:
        import keras

        return [keras.metrics.MeanAbsoluteError("mae", self.dtype)]

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        """The q-error is the larger of predicted over true and its inverse; here its median."""
        errors = self.faults(truth, outputs)
        median, tail = np.quantile(np.exp(errors), [0.5, 0.95]).tolist()
        own = {"q_error": median, "q_error_95": tail, "log_error": float(errors.mean())}
        own["loss"] = float(_distance(errors).mean())
        return own | super().metrics(truth, outputs) | own

    def group_metrics(
        self, truth: np.ndarray, outputs: np.ndarray, groups: Sequence[Any]
    ) -> dict[str, Any]:
        """Picks each group's lowest prediction, and divides the picks' total by the least total."""
        members: dict[Any, list[int]] = {}
        for row, group in enumerate(groups):
            members.setdefault(group, []).append(row)
        choices = [rows for group, rows in members.items() if group is not None and len(rows) > 1]
        if not (best := sum(float(truth[rows].min()) for rows in choices)):
            return {}
        # A tie is a pick at random, so that the order of the rows decides nothing.
        ties = (truth[rows][outputs[rows, 0] == outputs[rows, 0].min()] for rows in choices)
        return {"picked_over_best": sum(float(tie.mean()) for tie in ties) / best}

    def faults(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.abs(self._logs(outputs[:, 0]) - self._logs(truth))

    def baselines(self, train: Counted, dev: Counted) -> dict[str, np.ndarray]:
        logs = (split._replace(truth=self._logs(split.truth)) for split in (train, dev))
        return {name: np.exp(output) for name, output in super().baselines(*logs).items()}

    def boosted(self, train: Counted, rows: np.ndarray, **options: Any) -> np.ndarray:
        logs = train._replace(truth=self._logs(train.truth))
        return np.exp(super().boosted(logs, rows, loss="absolute_error", **options))

    def probed(self, train: Counted, rows: np.ndarray, strength: float) -> np.ndarray:
        return np.exp(super().probed(train._replace(truth=self._logs(train.truth)), rows, strength))
