"""The score without the examples that a model was trained on."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf_mtree.splits.holdout import labels_of
from tf_mtree.splits.split import Split, input_keys
from tf_mtree.tasks.description import Description
from tf_mtree.trees.tree import Example

if TYPE_CHECKING:
    from tf_mtree.data.packing import Packed


def scored(
    about: Description,
    packed: "Packed",
    outputs: np.ndarray,
    examples: Sequence[Example],
    split: Split | None,
) -> dict[str, Any]:
    """`about.metrics`, and more if some of the inputs are training inputs of `split`.

    Then `repeated` counts those examples, and `unseen` scores the others; it is `None` if there
    are no others.
    """
    metrics = about.metrics(packed, outputs, examples)
    if split is None or (is_new := ~np.isin(input_keys(examples), split.trained)).all():
        return metrics
    new, per_node, unseen = list(itertools.compress(examples, is_new)), about.target.per_node, None
    if any(not per_node or labels_of(example, per_node) for example in new):
        rows = np.repeat(is_new, packed.longest) if per_node else is_new
        unseen = about.metrics(about.pack(new), outputs[rows], new)
    return metrics | {"repeated": len(examples) - len(new), "unseen": unseen}
