"""Checks the labels of the user's examples, and finds the head that they call for."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.heads import Classes, Head, LogScores, Scores, Sets
from tf_mtree.heads.log_scores import spans_magnitudes
from tf_mtree.heads.target import Target, head_for
from tf_mtree.splits.holdout import labels_of
from tf_mtree.tasks.job import Job
from tf_mtree.trees.labels import class_key, label_key, score_of
from tf_mtree.trees.tree import Example, Label

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000


class Labels:
    """What the examples that have been checked so far say of the labels.

    Args:
        job: It may name the head, and say whether the labels are on nodes.
        are_scores: Whether the task is to predict numbers, where the job names no head.

    Attributes:
        are_scores: Whether they are numbers to predict.
        per_node: Whether they are on nodes; `None` until the job or an example has told.
    """

    def __init__(self, job: Job, are_scores: bool) -> None:
        asked = job.settings.get("head", "auto")
        self._job, self._is_free = job, asked == "auto"
        self._head: Head | None = (
            (Scores() if are_scores else None) if self._is_free else head_for(asked)
        )
        self._counts: Counter[Label] = Counter()  # Of the training classes.
        self.are_scores = self._head is not None and self._head.gives_score
        self.per_node = job.per_node

    def check(self, example: Example, place: str, is_training: bool) -> bool:
        """Refuses an example with no labels or wrong ones. Returns whether it has any to learn."""
        has_node_labels = getattr(example, "node_labels", None) is not None
        if self.per_node is None and (has_node_labels or example.label is not None):
            self.per_node = example.label is None
        if self.per_node and not has_node_labels:
            cause = "there are no node_labels. Add them, with null for a node without one."
            raise InputError(cause, place)
        if not self.per_node and example.label is None:
            raise InputError(
                "there is no label. Add one, or give --label-column or --labels.", place
            )
        if self.are_scores and isinstance(example.label, tuple):
            raise InputError("the label is a list. Give one score, or use classify.", place)
        labels = labels_of(example, bool(self.per_node))
        for label in labels if self.are_scores else ():
            score_of(label, place)
        if is_training and (self._head is None or self._head.gives_classes):
            self._counts.update(labels)
        self._head = self._head or (Sets() if isinstance(example.label, tuple) else None)
        return bool(labels)

    def target(self, sample: Sequence[Example], file: str, notes: list[str]) -> Target:
        """The head for the training examples, of which `sample` has all or some."""
        head, per_node = self._head or Classes(), bool(self.per_node)
        if self.are_scores and self._is_free and self._wants_logarithms(sample):
            head = LogScores()
            notes.append(
                "The scores are learned by their logarithms. --set head=scores turns that off."
            )
        if head.gives_classes:
            head.labels = head.labels or self._classes(file)
        if per_node and head.gives_classes and not head.exclusive:
            raise InputError("a node has one label, and no set of them. Leave head out.")
        return Target(head, per_node)

    def _wants_logarithms(self, sample: Sequence[Example]) -> bool:
        metric = self._job.settings.get("metric", "").replace("-", "_")
        # Whoever asks for the least squared error wants the mean, which logarithms do not give.
        if not self._job.find_log_scores or metric == "mse":
            return False
        labels = (label for example in sample for label in labels_of(example, bool(self.per_node)))
        is_asked = metric in ("log_error", "q_error")
        return is_asked or spans_magnitudes(np.array([score_of(label, "") for label in labels]))

    def _classes(self, file: str) -> list[Label]:
        counts = self._counts
        by_name = {label_key(label): label for label in reversed(counts)}
        if self._job.merge_labels:
            # A class goes by its commonest spelling.
            spellings = sorted(by_name.values(), key=counts.__getitem__)
            by_name = {class_key(label, bool(self.per_node)): _tidied(label) for label in spellings}
            if merged := len(spellings) - len(by_name):
                log.info(f"{file}: {merged:,} of the labels are others in another case or spacing.")
        if len(by_name) < 2:
            cause = f"every label is {next(iter(by_name))!r}. Give two classes or more."
            raise InputError(cause, file)
        fractions = sum(isinstance(label, float) and not label.is_integer() for label in counts)
        if len(by_name) > MAX_CLASSES or fractions > 10:
            cause = f"there are {len(by_name):,} different labels. For scores, use `regress`."
            raise InputError(cause, file)
        return sorted(by_name.values(), key=lambda label: (isinstance(label, str), label))


def _tidied(label: Label) -> Label:
    return " ".join(label.split()) or label if isinstance(label, str) else label
