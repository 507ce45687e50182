"""Any number of classes at once."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tf_mtree.heads.choices import MOST_CLASSES_DETAILED, Choices, area_under_curve, class_details


def _unknown(truth: np.ndarray) -> np.ndarray:
    """How many unknown classes each row from `Sets.encode_for_scoring` has."""
    return np.floor(np.abs(truth[:, 0] - 0.5))


@dataclass
class Sets(Choices):
    """A sigmoid for each class. It is the default where labels are lists.

    A class is chosen where its probability is over a half. Training moves each class's threshold
    there, so that every route, and Keras' own metrics, choose alike.

    Args:
        labels: The classes in the order of the columns. By default those of the training data.
    """

    key = "labels"
    measures: ClassVar = {
        "macro_f1": True,
        "accuracy": True,
        "precision_at_1": True,
        "auc": True,
        "loss": False,
    }

    def encode(self, label: Any, place: str) -> np.ndarray:
        row = np.zeros(len(self.names))
        row[[self.column(x, place) for x in (label if isinstance(label, tuple) else [label])]] = 1
        return row

    def encode_for_scoring(self, label: Any, place: str) -> np.ndarray:
        """Each unknown class moves the row's 0s down by 1 and its 1s up, so it keeps its width."""
        given = set(label) if isinstance(label, tuple) else {label}
        known = tuple(x for x in given if self.find(x) is not None)
        row = self.encode(known, place)
        return row + (2 * row - 1) * (len(given) - len(known))

    def decode(self, truth: Any) -> Any:
        assert self.labels
        return [self.labels[column] for column in np.flatnonzero(truth > 0.5)]

    def loss(self, y: Any, output: Any) -> Any:
        import keras

        return keras.losses.binary_crossentropy(y, output) * output.shape[-1]

    def keras_metrics(self) -> list[Any]:
        import keras

        return [keras.metrics.F1Score("macro", threshold=0.5, name="macro_f1")]

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        """`accuracy` is the share of examples whose whole set is right, and `precision_at_1` the
        share whose likeliest class is in their set.

        `unknown` counts the labels of a class that the head lacks, if there are any. They are
        misses in `accuracy` and `micro_f1`.
        """
        is_true, chosen, unknown = truth > 0.5, outputs > 0.5, int(_unknown(truth).sum())
        total = is_true.sum() + unknown + chosen.sum()
        occurring = np.flatnonzero((is_true | chosen).any(0))
        likelihoods = np.where(is_true, outputs, 1 - outputs.astype("float64"))
        metrics = {
            **class_details(self.names, is_true, chosen, occurring if len(occurring) else [0]),
            "micro_f1": float(2 * np.sum(is_true & chosen) / max(total, 1)),
            "accuracy": float(np.isnan(self.faults(truth, outputs)).mean()),
            "precision_at_1": float(is_true[np.arange(len(truth)), outputs.argmax(1)].mean()),
            "loss": float(-np.log(np.maximum(likelihoods, 1e-7)).sum(1).mean()),
            "count": len(truth),
        }
        if len(self.names) <= MOST_CLASSES_DETAILED:
            metrics["auc"] = area_under_curve(is_true, outputs)
        return metrics | ({"unknown": unknown} if unknown else {})

    def faults(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        is_true, unknown = truth > 0.5, _unknown(truth)
        right = (is_true == (outputs > 0.5)).all(1) & (unknown == 0)
        return np.where(right, np.nan, np.abs(outputs - is_true).sum(1) + unknown)

    def answer(self, output: np.ndarray) -> Any:
        return self.decode(output > 0.5)

    def strength(self, outputs: np.ndarray, answered: np.ndarray) -> np.ndarray:
        chosen = answered > 0.5
        return outputs[:, chosen].sum(1) if chosen.any() else -outputs.sum(1)

    def served(self, outputs: Any) -> dict[str, Any]:
        return super().served(outputs) | {"chosen": outputs > 0.5}
