"""The base class of all heads."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.part import Part
from tf_mtree.trees.labels import label_key, label_name, score_of
from tf_mtree.trees.tree import Example, Label


class Counted(NamedTuple):
    """A split as the baselines read it: a row of features, a label and a weight for each answer."""

    counts: Any  # A sparse matrix of damped counts of words or, for other models, a table.
    truth: np.ndarray
    weights: np.ndarray


def shortest(value: np.floating) -> float:
    """Returns the shortest decimal that is the same number in `value`'s own precision."""
    return float(str(value))


def full_precision() -> str:
    """Returns the dtype for a head's last layers. Half precision is too coarse for a loss."""
    import keras

    return keras.config.dtype_policy().variable_dtype


class Head(Part):
    """One kind of answer: its labels, layers, loss, metrics and predictions.

    A head does not know whether it answers about a tree, a pair or each node. A new one needs
    `layers` and `loss`; the other methods have defaults for a label that is a number. One that
    gives classes or vectors needs more methods, and so extends `Classes`, `Sets` or `Vectors`.

    Attributes:
        key: The name of the answer in a prediction.
        measures: The metrics that dev can choose by, each with whether higher is better. The
            first is the default.
        labels: The names of the output's columns, if they are classes.
        gives_classes: Whether the output has a probability for each of `labels`. Training finds
            the classes in the data if they are not given, and may calibrate the probabilities.
        exclusive: Whether exactly one of those classes is right.
        gives_score: Whether each label is one number, and the output's one column estimates it.
        logarithmic: Whether `layers` give the logarithm of that score.
        highest: The highest such score in training, if a sum of shares is to stay near it.
        extrapolates: Whether the output of `layers` has no bounds, so that a trend can be added.
        gives_vectors: Whether the output is a unit vector for each tree, to search with.
        matches_pairs: Whether those vectors are learned from pairs of alike trees.
        compares_groups: Whether training keeps each `group` together, for `group_loss`.
        group_run: The most examples of one group that training puts side by side.
        scores_whole_split: Whether `metrics` compares examples, and so is no mean over batches.
        dtype: The type of the encoded labels.
    """

    key: ClassVar[str] = "outputs"
    measures: ClassVar[Mapping[str, bool]] = {"loss": False}
    gives_classes: ClassVar[bool] = False
    exclusive: ClassVar[bool] = False
    gives_score: ClassVar[bool] = False
    logarithmic: ClassVar[bool] = False
    extrapolates: ClassVar[bool] = False
    gives_vectors: ClassVar[bool] = False
    matches_pairs: ClassVar[bool] = False
    compares_groups: ClassVar[bool] = False
    group_run: ClassVar[int] = 8
    scores_whole_split: ClassVar[bool] = False
    labels: Any = None
    highest: float | None = None

    @property
    def dtype(self) -> str:
        return "float32"

    @functools.cached_property
    def _columns(self) -> dict[str, int]:
        named = {label_name(label): column for column, label in enumerate(self.labels or ())}
        # A name comes before a key, since a stored run may have both 1 and "1.0" as classes.
        return {label_key(name): column for name, column in named.items()} | named

    @property
    def names(self) -> list[str]:
        """The classes as strings, in the order of the columns."""
        return list(map(label_name, self.labels or ()))

    def find(self, label: Label) -> int | None:
        """Returns a class's column in the output, or `None` if the head lacks the class."""
        column = self._columns.get(label_name(label))
        return self._columns.get(label_key(label)) if column is None else column

    def column(self, label: Label, place: str) -> int:
        """Returns a class's column in the output. For an unknown class, it raises an error."""
        if (column := self.find(label)) is None:
            known = ", ".join(map(repr, self.names[:20]))
            raise InputError(f"the label {label!r} is unknown. Use one of {known}.", place)
        return column

    def has_outputs_of(self, other: "Head") -> bool:
        """Whether the columns of both heads mean the same, so that one's weights fit the other."""
        return type(self) is type(other) and self.labels == other.labels

    def adapt(self, data: Iterable[Any]) -> None:
        """Looks at the training labels, those of the trees or of their nodes."""

    def label_of(self, example: Example, place: str) -> Any:
        """Returns the label of a tree or a pair, for `encode`. `place` is for error messages."""
        return example.label

    def group_of(self, example: Example) -> Any:
        """Returns a key that the examples which belong in one batch share, or `None`."""
        return example.group if self.compares_groups else None

    def encode(self, label: Any, place: str) -> Any:
        """Returns a label as the number, or the row of numbers, that `loss` takes as `y`."""
        return score_of(label, place)

    def encode_for_scoring(self, label: Any, place: str) -> Any:
        """`encode` for `metrics` and `faults`, which count a class that the head lacks as wrong."""
        return self.encode(label, place)

    def decode(self, truth: Any) -> Any:
        """Returns the label that `encode` turned into `truth`."""
        return truth.tolist()

    def layers(self) -> list[Any]:
        """Returns new Keras layers that lead, one after another, from a vector to the output."""
        raise NotImplementedError(f"{type(self).__name__} must define layers()")

    def answering_layers(self) -> list[Any]:
        """Returns layers that turn the output of `layers`, which `loss` takes, into the answer."""
        return []

    def loss(self, y: Any, output: Any) -> Any:
        """Returns one loss for each label. `output` has a last axis that `y` may lack."""
        raise NotImplementedError(f"{type(self).__name__} must define loss()")

    def group_loss(self, y: Any, output: Any, together: Any) -> Any:
        """Returns a further loss for each example. `together[i, j]` is 1 within a group."""
        raise NotImplementedError(f"{type(self).__name__} must define group_loss()")

    def keras_metrics(self) -> list[Any]:
        """Returns the Keras metrics that `fit` shows beside the loss."""
        return []

    def for_metric(self, metric: Any) -> Any:
        """Returns a metric that `compile` was given, in a form that takes this head's tensors."""
        return metric

    def metrics(self, truth: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        """Returns the scores of a split, for `metrics.json`. They include `loss` and `count`."""
        losses = self.loss(truth.astype(outputs.dtype), outputs)
        return {"loss": float(np.mean(losses)), "count": len(truth)}

    def group_metrics(
        self, truth: np.ndarray, outputs: np.ndarray, groups: Sequence[Any]
    ) -> dict[str, Any]:
        """Returns further scores of a split, given each example's `group`."""
        return {}

    def faults(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Returns how bad each answer is, to rank the mistakes by, and NaN for a right one."""
        return np.asarray(self.loss(truth.astype(outputs.dtype), outputs))

    def baselines(self, train: Counted, dev: Counted) -> dict[str, np.ndarray]:
        """Fits simple models to counts of words, and returns their outputs on dev by name.

        Rows of dev with the weight 0 are only to be answered, and their labels mean nothing.
        """
        return {}

    def boosted(self, train: Counted, rows: np.ndarray, **options: Any) -> np.ndarray | None:
        """Fits scikit-learn's gradient boosting with `options`, and returns its outputs for `rows`.

        A head without this baseline returns `None`.
        """
        return None

    def probed(self, train: Counted, rows: np.ndarray, strength: float) -> np.ndarray | None:
        """Fits a linear probe to a pretrained encoder's vectors, and returns outputs for `rows`.

        `strength` is the inverse of its penalty. A head without this baseline returns `None`.
        """
        return None

    def answer(self, output: np.ndarray) -> Any:
        """Returns what a prediction has under `key`, given one row of the output."""
        return list(map(shortest, output))

    def details(self, output: np.ndarray) -> dict[str, Any]:
        """Returns a prediction's other keys, given one row of the output."""
        return {}

    def strength(self, outputs: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Returns how far each row of `outputs` agrees with the row `answered`, for `explain`."""
        return -np.abs(outputs - answered).mean(-1)

    def served(self, outputs: Any) -> dict[str, Any]:
        """Returns the tensors that an export answers with. The first axis of each is the batch."""
        return {self.key: outputs}
