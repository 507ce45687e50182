"""Any number of classes at once."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tf_mtree.heads.choices import MOST_CLASSES_DETAILED, Choices, area_under_curve, class_details


@dataclass
class Sets(Choices):
    """A sigmoid for each class. It is the default where labels are lists.

    A class is chosen where its probability is over a half. Training moves each class's threshold
    there, so that every route, and Keras' own metrics, choose alike.

    Args:
        labels: The classes in the order of the columns. By default those of the training data.
    """

    key = "labels"
    measures: ClassVar = {"macro_f1": True, "accuracy": True, "auc": True, "loss": False}

    def encode(self, label: Any, place: str) -> np.ndarray:
        row = np.zeros(len(self.names))
        row[[self.column(x, place) for x in (label if isinstance(label, tuple) else [label])]] = 1
        return row

    def decode(self, truth: Any) -> Any:
        assert self.labels
        return [self.labels[column] for column in np.flatnonzero(truth)]

    def loss(self, y: Any, output: Any) -> Any:
        import keras

        return keras.losses.binary_crossentropy(y, output) * output.shape[-1]

    def keras_metrics(self) -> list[Any]:
        import keras

        return [keras.metrics.F1Score("macro", threshold=0.5, name="macro_f1")]

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        """`accuracy` is the share of examples whose whole set is right."""
        is_true, chosen = truth > 0.5, outputs > 0.5
        occurring = np.flatnonzero((is_true | chosen).any(0))
        likelihoods = np.where(is_true, outputs, 1 - outputs.astype("float64"))
        metrics = {
            **class_details(self.names, is_true, chosen, occurring if len(occurring) else [0]),
            "micro_f1": float(2 * np.sum(is_true & chosen) / max(is_true.sum() + chosen.sum(), 1)),
            "accuracy": float((is_true == chosen).all(1).mean()),
            "loss": float(-np.log(np.maximum(likelihoods, 1e-7)).sum(1).mean()),
            "count": len(truth),
        }
        if len(self.names) <= MOST_CLASSES_DETAILED:
            metrics["auc"] = area_under_curve(is_true, outputs)
        return metrics

    def faults(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        right = ((truth > 0.5) == (outputs > 0.5)).all(1)
        return np.where(right, np.nan, np.abs(outputs - truth).sum(1))

    def answer(self, output: np.ndarray) -> Any:
        return self.decode(output > 0.5)

    def strength(self, outputs: np.ndarray, answered: np.ndarray) -> np.ndarray:
        chosen = answered > 0.5
        return outputs[:, chosen].sum(1) if chosen.any() else -outputs.sum(1)

    def served(self, outputs: Any) -> dict[str, Any]:
        return super().served(outputs) | {"chosen": outputs > 0.5}
