"""One class out of several."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.heads.choices import MOST_CLASSES_DETAILED, Choices, area_under_curve, class_details


@dataclass
class Classes(Choices):
    """A softmax over the classes, trained by cross-entropy. It is the default of `classify`.

    Args:
        labels: The classes in the order of the columns. By default those of the training data.
    """

    key = "label"
    measures: ClassVar = {"accuracy": True, "macro_f1": True, "auc": True, "loss": False}
    exclusive = True

    @property
    def dtype(self) -> str:
        return "int32"

    def encode(self, label: Any, place: str) -> int:
        if isinstance(label, tuple):
            raise InputError("the label is a list, and the model gives one class. Give one.", place)
        return self.column(label, place)

    def encode_for_scoring(self, label: Any, place: str) -> int:
        """An unknown class is -1."""
        is_unknown = not isinstance(label, tuple) and self.find(label) is None
        return -1 if is_unknown else self.encode(label, place)

    def decode(self, truth: Any) -> Any:
        assert self.labels
        return self.labels[truth] if truth >= 0 else None

    def columns_of(self, y: Any, outputs_rank: int) -> Any:
        """A tensor of labels as columns, also if it is one-hot or has a last axis of 1."""
        import tensorflow as tf

        if y.shape.rank == outputs_rank:
            y = y[..., 0] if y.shape[-1] == 1 else tf.argmax(y, -1)
        return tf.cast(y, tf.int32)

    def loss(self, y: Any, output: Any) -> Any:
        import keras

        if y.shape.rank == output.shape.rank and y.shape[-1] == output.shape[-1]:
            return keras.losses.categorical_crossentropy(y, output)
        return keras.losses.sparse_categorical_crossentropy(y, output)

    def keras_metrics(self) -> list[Any]:
        return ["accuracy"]

    def for_metric(self, metric: Any) -> Any:
        from tf_mtree.heads.column_metric import by_columns

        return by_columns(metric)

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        """`confusion[true][predicted]` counts examples; `majority` is the largest share.

        `unknown` counts the labels of a class that the head lacks, if there are any. They are
        mistakes, but have no probability for `loss` and no row in `confusion`.
        """
        predicted, names, known = outputs.argmax(1), self.names, np.flatnonzero(truth >= 0)
        likelihoods = outputs[known, truth[known]].astype("float64") if len(known) else np.zeros(1)
        metrics = {
            "accuracy": float(np.mean(predicted == truth)),
            **class_details(names, truth, predicted, np.union1d(truth[known], predicted)),
            "majority": float(np.bincount(truth[known], minlength=1).max() / len(truth)),
            "loss": float(-np.log(np.maximum(likelihoods, 1e-30)).mean()),
            "count": len(truth),
        }
        if len(names) <= MOST_CLASSES_DETAILED:
            metrics["auc"] = area_under_curve(truth[:, None] == np.arange(len(names)), outputs)
            matrix = np.zeros((len(names), len(names)), int)
            np.add.at(matrix, (truth[known], predicted[known]), 1)
            rows = (dict(zip(names, row, strict=True)) for row in matrix.tolist())
            metrics["confusion"] = dict(zip(names, rows, strict=True))
        unknown = len(truth) - len(known)
        return metrics | ({"unknown": unknown} if unknown else {})

    def faults(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        likelihoods = np.where(truth >= 0, outputs[np.arange(len(truth)), truth], 0)
        return np.where(outputs.argmax(1) == truth, np.nan, -likelihoods)

    def answer(self, output: np.ndarray) -> Any:
        return self.decode(output.argmax())

    def strength(self, outputs: np.ndarray, answered: np.ndarray) -> np.ndarray:
        return outputs[:, answered.argmax()]

    def served(self, outputs: Any) -> dict[str, Any]:
        import tensorflow as tf

        return super().served(outputs) | {self.key: tf.gather(self.names, tf.argmax(outputs, -1))}
