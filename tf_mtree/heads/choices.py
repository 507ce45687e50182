"""What the heads that choose among classes have in common."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_mtree.heads.base import Counted, Head, full_precision, shortest
from tf_mtree.heads.calibration import squashed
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
            squashed(model.scores(dev.counts), self.exclusive)
            for model in fit_classes(train, width, STRENGTHS)
        )
        return {
            "majority": np.tile(shares / len(train.truth), (len(dev.truth), 1)),
            "tfidf": min(outputs, key=lambda o: np.isfinite(self.faults(dev.truth, o)).sum()),
        }

    def boosted(self, train: Counted, rows: np.ndarray, **options: Any) -> np.ndarray | None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        if len(self.names) > _MOST_CLASSES_BOOSTED:
            return None
        return self._shares(HistGradientBoostingClassifier(**options), train, rows)

    def probed(self, train: Counted, rows: np.ndarray, strength: float) -> np.ndarray | None:
        from sklearn.linear_model import LogisticRegression

        if len(self.names) > MOST_CLASSES_DETAILED:
            return None
        return self._shares(LogisticRegression(C=strength, max_iter=1000), train, rows)

    def _shares(self, model: Any, train: Counted, rows: np.ndarray) -> np.ndarray:
        """What a classifier of scikit-learn says of `rows`, also for classes that `train` lacks."""

        def shares(truth: np.ndarray, width: int) -> np.ndarray:
            found, present = np.zeros((len(rows), width)), np.unique(truth)
            found[:, present] = (
                model.fit(train.counts, truth, train.weights).predict_proba(rows)
                if len(present) > 1
                else 1
            )
            return found

        if self.exclusive:
            return shares(train.truth, len(self.names))
        return np.stack([shares(column.astype(int), 2)[:, 1] for column in train.truth.T], 1)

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
    """The mean over the classes that some examples have and some lack, each against the rest."""
    from sklearn.metrics import roc_auc_score

    varied = np.flatnonzero(is_true.any(0) & ~is_true.all(0))
    areas = [roc_auc_score(is_true[:, column], probabilities[:, column]) for column in varied]
    return float(np.mean(areas)) if areas else None
