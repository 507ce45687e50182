"""What a model predicts, and how labels become the numbers that a loss takes."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.trees.tree import Example, Label, Tree

Labels = Sequence[Label] | type[float]

_WHOLE = re.compile(r"(?:\+?(0|[1-9]\d*)|(-[1-9]\d*))(?:\.0+)?", re.ASCII)


def label_name(label: Label) -> str:
    """A label as text, as predictions and exports name it."""
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(label)


def label_key(label: Label) -> str:
    """The text by which labels are matched, so that 3, 3.0, `"3"` and `"3.0"` are one class.

    Codes stay apart: `"03"` is not 3, and `"3.10"` is not `"3.1"`.
    """
    name = unicodedata.normalize("NFC", label_name(label))  # macOS splits accents off.
    return (whole[1] or whole[2]) if (whole := _WHOLE.fullmatch(name)) else name


def class_key(label: Label, per_node: bool) -> str:
    """`label_key`, blind to stray spaces and to case. Labels on nodes, such as lemmas, keep it."""
    name = " ".join(label_name(label).split())
    return label_key(name if per_node else name.casefold())


def score_of(label: Label, place: str) -> float:
    """A label as a number that float32 can hold."""
    if isinstance(label, str) and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", label):
        cause = f"the comma in the label {label!r} may mark decimals or thousands."
        raise InputError(f"{cause} Write a decimal point, or no comma.", place)
    try:
        score = float(
            label.replace(",", ".").replace("−", "-") if isinstance(label, str) else label
        )
    except (ValueError, OverflowError):
        score = float("nan")
    if not abs(score) < 1e38:
        raise InputError(f"the label {label!r} is not a score. Give a finite number.", place)
    return score


@dataclass(frozen=True)
class Target:
    """What a model predicts: classes or a score, for a whole example or for each node.

    Attributes:
        labels: The classes in the order of the model's columns; `None` for a score.
        per_node: Whether each node gets one.
        scale: A score that is the expected value over these whole numbers, ends included.
    """

    labels: list[Label] | None = None
    per_node: bool = False
    scale: list[int] | None = None

    @classmethod
    def of(cls, labels: Labels | None, per_node: bool) -> "Target | None":
        """From the arguments of `dataset`."""
        if labels is None:
            return None
        target = cls(None if isinstance(labels, type) else list(labels), per_node)
        if isinstance(labels, str) or len(target.classes) != len(target.labels or ()):
            raise ValueError(
                "`labels` lists each class once, or is `float` for scores; an example's own "
                f"label goes in its `label`. Received: labels={str(labels)[:80]}"
            )
        return target

    @functools.cached_property
    def classes(self) -> dict[str, int]:
        """Each class's column by its name."""
        return {label_name(label): index for index, label in enumerate(self.labels or ())}

    @functools.cached_property
    def _by_key(self) -> dict[str, int]:
        """By `class_key`, or by `label_key` where the user has kept such classes apart."""
        loose = {class_key(name, self.per_node): index for name, index in self.classes.items()}
        return loose | {label_key(name): index for name, index in self.classes.items()}

    @property
    def dtype(self) -> str:
        """That of the encoded labels."""
        return "float32" if self.labels is None else "int32"

    def encode(self, example: Example, place: str) -> tuple[list[Any], list[float]]:
        """Returns the example's numbers and their weights, which are 0 where a node has none."""
        if not self.per_node:
            if example.label is None:
                raise InputError("there is no label. Give every example one.", place)
            if isinstance(example.label, tuple):
                raise InputError("the label is a list. Give one class or score.", place)
            return [self.number(example.label, place)], [1.0]
        if not isinstance(example, Tree) or example.node_labels is None:
            raise InputError("there are no node_labels. Give a single tree that has them.", place)
        labels = example.node_labels
        numbers = [0 if label is None else self.number(label, place) for label in labels]
        return numbers, [float(label is not None) for label in labels]

    def number(self, label: Label, place: str) -> float:
        """A class's column, or a score."""
        if self.labels is None:
            return score_of(label, place)
        # A name comes before a key, since a stored run may have both 1 and "1.0" as classes.
        index = self.classes.get(label_name(label))
        if index is None:
            index = self._by_key.get(label_key(label))
        if index is None and (index := self._by_key.get(class_key(label, self.per_node))) is None:
            known = ", ".join(map(repr, list(self.classes)[:20]))
            raise InputError(f"the label {label!r} is unknown. Use one of {known}.", place)
        return index
