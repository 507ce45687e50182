"""The score without the examples that a model was trained on."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf_mtree.heads.conformal import interval_metrics
from tf_mtree.splits.holdout import labels_of
from tf_mtree.splits.split import Split
from tf_mtree.tasks.description import Description
from tf_mtree.trees.tree import Example

if TYPE_CHECKING:
    from tf_mtree.data.packing import Packed


def scored(
    description: Description,
    packed: "Packed",
    outputs: np.ndarray,
    examples: Sequence[Example],
    split: Split | None,
    intervals: np.ndarray | None = None,
) -> dict[str, Any]:
    """The metrics of a model's outputs and intervals, and more if it was trained on some inputs.

    Then `repeated` counts those examples, and `unseen` scores the others; it is `None` if there
    are no others.
    """
    metrics = description.metrics(packed, outputs, examples)
    if intervals is not None:
        truth, given = packed.truth()
        metrics |= interval_metrics(description.target.head, truth[given], intervals[given])
    is_out_of_fold = packed.folds is not None
    if split is None or is_out_of_fold or (is_new := ~split.was_trained_on(examples)).all():
        return metrics
    new, unseen = list(itertools.compress(examples, is_new)), None
    per_node = description.target.per_node
    if any(not per_node or labels_of(example, per_node) for example in new):
        rows = np.repeat(is_new, packed.longest) if per_node else is_new
        unseen = description.metrics(description.pack(new, scoring=True), outputs[rows], new)
    return metrics | {"repeated": len(examples) - len(new), "unseen": unseen}
