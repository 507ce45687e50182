"""A number."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tf_mtree.heads.base import Counted, Head, full_precision, shortest
from tf_mtree.heads.boosting import boosted_outputs
from tf_mtree.heads.linear import STRENGTHS, fit_scores
from tf_mtree.trees.labels import score_of

_MOST_OFFSET = 100  # In deviations. Beyond it, float32 keeps too few digits of the differences.


def needs_double(scores: np.ndarray) -> bool:
    """Whether scores lie so far from 0, as timestamps do, that float32 would blur them."""
    return bool(abs(scores.mean()) > _MOST_OFFSET * scores.std() > 0)


@dataclass
class Scores(Head):
    """A score, trained by its squared error. It is the default of `regress`.

    Args:
        mean: Added to the last layer's output. By default that of the training scores.
        deviation: What that output is multiplied by. By default that of the training scores.
        double: Whether scores are float64. By default, if float32 would blur them.
    """

    mean: float | None = None
    deviation: float | None = None
    double: bool | None = None

    key = "score"
    measures: ClassVar = {
        "mse": False,
        "mae": False,
        "pearson": True,
        "log_error": False,
        "loss": False,
    }
    gives_score = True
    extrapolates = True

    @property
    def dtype(self) -> str:
        return "float64" if self.double else "float32"

    def adapt(self, data: Iterable[Any]) -> None:
        scores = np.array([score_of(label, "") for label in data])
        self.double = needs_double(scores) if self.double is None else self.double
        self.mean = float(scores.mean()) if self.mean is None else self.mean
        self.deviation = self.deviation or float(scores.std()) or 1.0

    def layers(self) -> list[Any]:
        import keras

        dtype = "float64" if self.double else full_precision()
        return [
            keras.layers.Dense(1, dtype=full_precision(), name="output"),
            keras.layers.Rescaling(self.deviation, self.mean, dtype=dtype),
        ]

    def loss(self, y: Any, output: Any) -> Any:
        import tensorflow as tf

        predicted = output[..., 0]
        return tf.square((predicted - tf.reshape(y, tf.shape(predicted))) / self.deviation)

    def keras_metrics(self) -> list[Any]:
        import keras

        return [keras.metrics.MeanSquaredError("mse", self.dtype)]

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        """`mean_mse` is a constant guess's. A metric that is undefined here is `None`."""
        from scipy import stats

        truth, predicted = truth.astype("float64"), outputs[:, 0].astype("float64")
        varies = np.ptp(truth) > 0 and np.ptp(predicted) > 0
        positive = min(truth.min(), predicted.min()) > 0
        mse = float(np.mean((truth - predicted) ** 2))
        return {
            "pearson": float(np.corrcoef(truth, predicted)[0, 1]) if varies else None,
            "spearman": float(stats.spearmanr(truth, predicted).statistic) if varies else None,
            "mse": mse,
            "mae": float(np.abs(truth - predicted).mean()),
            "log_error": float(np.abs(np.log(truth / predicted)).mean()) if positive else None,
            "mean_mse": float(truth.var()),
            "loss": mse / (float(truth.var()) or 1),
            "count": len(truth),
        }

    def faults(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.abs(outputs[:, 0] - truth)

    def baselines(self, train: Counted, dev: Counted) -> dict[str, np.ndarray]:
        outputs = (model.scores(dev.counts) for model in fit_scores(train, STRENGTHS))
        return {
            "mean": np.full((len(dev.truth), 1), train.truth.mean(dtype="float64")),
            "tfidf": min(outputs, key=lambda x: dev.weights @ (x[:, 0] - dev.truth) ** 2),
        }

    def boosted(self, train: Counted, rows: np.ndarray, **options: Any) -> np.ndarray:
        from sklearn.ensemble import HistGradientBoostingRegressor

        return boosted_outputs(HistGradientBoostingRegressor(**options), train, rows)[:, None]

    def probed(self, train: Counted, rows: np.ndarray, strength: float) -> np.ndarray:
        from sklearn.linear_model import Ridge

        model = Ridge(1 / strength).fit(train.counts.astype("float64"), *train[1:])
        return model.predict(rows)[:, None]

    def answer(self, output: np.ndarray) -> Any:
        return shortest(output[0])

    def strength(self, outputs: np.ndarray, answered: np.ndarray) -> np.ndarray:
        return outputs[:, 0]

    def served(self, outputs: Any) -> dict[str, Any]:
        return {self.key: outputs[..., 0]}
