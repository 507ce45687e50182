"""A head, together with what it answers about."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.heads import HEADS, Classes, Head, Scores, Sets
from tf_mtree.part import fresh, restored, stored
from tf_mtree.trees.labels import class_key, label_key
from tf_mtree.trees.tree import Example, Label, Tree, place_of

Labels = Sequence[Label] | type[float]


def head_for(asked: Any) -> Head:
    """Returns a new head, from a name, an object or a stored one."""
    if isinstance(asked, str) and asked in HEADS:
        return HEADS[asked]()
    if not isinstance(head := fresh(restored(asked, HEADS.values())), Head):
        cause = f"head cannot be {asked!r}. Use {', '.join(HEADS)}, or subclass `mt.heads.Head`."
        raise InputError(cause)
    return head


@dataclass(frozen=True)
class Target:
    """What a model predicts.

    Attributes:
        head: The kind of answer.
        per_node: Whether each node gets one, and not each tree or pair.
        scoring: Whether labels are encoded only to be scored, so that an unknown class is a mistake
            and not an error.
    """

    head: Head = field(default_factory=Scores)
    per_node: bool = False
    scoring: bool = False

    @classmethod
    def of(cls, labels: Labels | None, per_node: bool, sets: bool = False) -> "Target | None":
        """Returns the target that these arguments of `mt.dataset` describe."""
        if labels is None:
            return None
        if isinstance(labels, type):
            return cls(Scores(double=True), per_node)
        head = (Sets if sets else Classes)(list(labels))
        if isinstance(labels, str) or len(set(head.names)) != len(head.names):
            raise ValueError(
                "`labels` lists each class once, or is `float` for scores; an example's own "
                f"label goes in its `label`. Received: labels={str(labels)[:80]}"
            )
        return cls(head, per_node)

    @classmethod
    def from_json(cls, config: Mapping[str, Any]) -> "Target":
        """The reverse of `to_json`."""
        return cls(head_for(config["head"]), config["per_node"])

    def to_json(self) -> dict[str, Any]:
        """Returns the target as a run's config stores it."""
        return {"head": stored(self.head), "per_node": self.per_node}

    @property
    def labels(self) -> list[Label] | None:
        """The classes in the order of the model's columns, if it has classes."""
        return self.head.labels

    @functools.cached_property
    def _spellings(self) -> tuple[set[str], dict[str, Label]]:
        labels = self.labels or ()
        return set(map(label_key, labels)), {class_key(x, self.per_node): x for x in labels}

    def _as_known(self, label: Any) -> Any:
        """Respells a class that differs from a known one in case or spaces alone."""
        if isinstance(label, tuple):
            return tuple(map(self._as_known, label))
        exact, loose = self._spellings
        is_exact = not exact or label_key(label) in exact
        return label if is_exact else loose.get(class_key(label, self.per_node), label)

    def number(self, label: Any, place: str) -> Any:
        """Returns one label as the loss takes it or, when `scoring`, as the metrics do."""
        encode = self.head.encode_for_scoring if self.scoring else self.head.encode
        return encode(self._as_known(label), place)

    def is_unknown(self, label: Any) -> bool:
        """Whether a label is a class that the head lacks, or a set that has one."""
        if isinstance(label, tuple):
            return any(map(self.is_unknown, label))
        return bool(self.labels) and self.head.find(self._as_known(label)) is None

    def require_known_class(self, examples: Iterable[Example]) -> None:
        """Raises an error if all the examples' classes are unknown, as from a wrong column."""
        first = None
        for position, example in enumerate(examples if self.labels else ()):
            given = getattr(example, "node_labels", None) if self.per_node else example.label
            labels = given if isinstance(given, tuple | list) else [given]
            for label in (x for x in labels if x is not None):
                if not self.is_unknown(label):
                    return
                first = first or (label, place_of(example, position))
        if first:
            self.column(*first)

    def column(self, label: Label, place: str) -> int:
        """Returns a class's column in the output."""
        return self.head.column(self._as_known(label), place)

    def encode(self, example: Example, place: str) -> tuple[list[Any], list[float]]:
        """Returns the example's numbers and their weights, which are 0 where a node has none."""
        if not self.per_node:
            if (label := self.head.label_of(example, place)) is None:
                raise InputError("there is no label. Give every example one.", place)
            return [self.number(label, place)], [1.0]
        if not isinstance(example, Tree) or example.node_labels is None:
            raise InputError("there are no node_labels. Give a single tree that has them.", place)
        labels = example.node_labels
        known = {label: self.number(label, place) for label in set(labels) - {None}}
        return [known.get(label, 0) for label in labels], [float(x is not None) for x in labels]
