"""What the heads that choose among classes have in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_mtree.heads.base import Counted, Head, full_precision, shortest
from tf_mtree.heads.boosting import boosted_outputs
from tf_mtree.heads.calibration import to_probabilities
from tf_mtree.heads.linear import STRENGTHS, fit_classes
from tf_mtree.trees.tree import Label

MOST_CLASSES_DETAILED = 200
_MOST_CLASSES_BOOSTED = 30  # Each class has trees of its own.


@dataclass
class Choices(Head):
    """An output with a probability for each class.

    Attributes:
        labels: The classes in the order of the columns.
    """

    labels: list[Label] | None = None

    gives_classes = True

    def layers(self) -> list[Any]:
        import keras

        activation = "softmax" if self.exclusive else "sigmoid"
        return [
            keras.layers.Dense(len(self.names), activation, dtype=full_precision(), name="output")
        ]

    def details(self, output: np.ndarray) -> dict[str, Any]:
        return {"probabilities": dict(zip(self.names, map(shortest, output), strict=True))}

    def baselines(self, train: Counted, dev: Counted) -> dict[str, np.ndarray]:
        width = len(self.names)
        shares = np.bincount(train.truth, minlength=width) if self.exclusive else train.truth.sum(0)
        outputs = (
            to_probabilities(model.scores(dev.counts), self.exclusive)
            for model in fit_classes(train, width, STRENGTHS)
        )
        counts = dev.weights > 0
        return {
            "majority": np.tile(shares / len(train.truth), (len(dev.truth), 1)),
            "tfidf": min(
                outputs, key=lambda o: np.isfinite(self.faults(dev.truth, o))[counts].sum()
            ),
        }

    def boosted(self, train: Counted, rows: np.ndarray, **options: Any) -> np.ndarray | None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        if len(self.names) > _MOST_CLASSES_BOOSTED:
            return None
        share = 1 if self.exclusive else 1 / len(self.names)  # Each of a set's classes has a model.

        def predict(data: Counted) -> Any:
            return boosted_outputs(HistGradientBoostingClassifier(**options), data, rows, share)

        return self._probabilities(predict, train, len(rows))

    def probed(self, train: Counted, rows: np.ndarray, strength: float) -> np.ndarray | None:
        from sklearn.linear_model import LogisticRegression

        if len(self.names) > MOST_CLASSES_DETAILED:
            return None
        model = LogisticRegression(C=strength, max_iter=1000)
        return self._probabilities(
            lambda data: model.fit(*data).predict_proba(rows), train, len(rows)
        )

    def _probabilities(
        self, predict: Callable[[Counted], Any], train: Counted, count: int
    ) -> np.ndarray:
        """Returns `[count, classes]` from one classifier or, for sets, from one for each class.

        `predict` fits a classifier, and gives a column for each class that its data has.
        """

        def columns(truth: np.ndarray, width: int) -> np.ndarray:
            found, present = np.zeros((count, width)), np.unique(truth)
            found[:, present] = predict(train._replace(truth=truth)) if len(present) > 1 else 1
            return found

        if self.exclusive:
            return columns(train.truth, len(self.names))
        return np.stack([columns(truth.astype(int), 2)[:, 1] for truth in train.truth.T], 1)

    def served(self, outputs: Any) -> dict[str, Any]:
        import tensorflow as tf

        if outputs.shape[-1] != len(self.names):
            cause = f"The model has {outputs.shape[-1]} columns, but {len(self.names)} labels."
            raise ValueError(cause)
        names = tf.tile(tf.constant([self.names]), [tf.shape(outputs)[0], 1])
        return {"probabilities": outputs, "labels": names}


def class_details(names: Iterable[str], truth: Any, predicted: Any, columns: Any) -> dict[str, Any]:
    """`macro_f1` and `per_class` over these columns, from indices or from rows of 0 and 1."""
    from sklearn.metrics import precision_recall_fscore_support

    precision, recall, f1, counts = precision_recall_fscore_support(
        truth, predicted, labels=columns, zero_division=0
    )
    details: dict[str, Any] = {"macro_f1": float(f1.mean())}
    if len(names := list(names)) <= MOST_CLASSES_DETAILED:
        details["per_class"] = {
            names[column]: {"precision": float(p), "recall": float(r), "count": int(n)}
            for column, p, r, n in zip(columns, precision, recall, counts, strict=True)
        }
    return details


def area_under_curve(is_true: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Returns the mean one-against-the-rest ROC AUC, over the classes for which it is defined."""
    from sklearn.metrics import roc_auc_score

    varied = np.flatnonzero(is_true.any(0) & ~is_true.all(0))
    areas = [roc_auc_score(is_true[:, column], probabilities[:, column]) for column in varied]
    return float(np.mean(areas)) if areas else None
