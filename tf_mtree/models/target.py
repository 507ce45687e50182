"""What a model predicts."""

from dataclasses import dataclass
from typing import Any

from tf_mtree.trees.tree import Label


@dataclass(frozen=True)
class Target:
    """Classes or a score, for a whole example or for each node.

    Attributes:
        labels: The classes in the order of the model's columns; `None` for a score.
        per_node: Whether each node gets one.
        scale: A score that is the expected value over these whole numbers, ends included.
    """

    labels: list[Label] | None = None
    per_node: bool = False
    scale: list[int] | None = None

    @property
    def dataset_labels(self) -> Any:
        """The `labels` argument of `dataset`."""
        return float if self.labels is None else self.labels
