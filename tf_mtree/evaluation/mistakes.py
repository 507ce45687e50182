"""A split's worst answers, with their places."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_mtree.trees.tree import Example, place_of


def mistakes(
    packed: Any, outputs: np.ndarray, examples: Sequence[Example], count: int
) -> list[Any]:
    """The `count` answers that the head finds worst, each with its place and its label."""
    (truth, given), head = packed.truth(), packed.target.head
    faults = head.faults(truth, outputs)
    rows = np.flatnonzero(given & np.isfinite(faults))
    sizes = packed.longest if packed.target.per_node else np.ones(packed.size, int)
    ends, found = np.cumsum(sizes), []
    for row in rows[np.argsort(-faults[rows], kind="stable")[:count]]:
        position = int(np.searchsorted(ends, row, side="right"))
        example: Any = examples[position]
        mistake = {"place": place_of(example, position), "id": example.id}
        if packed.target.per_node:
            node = int(row - ends[position] + sizes[position])
            mistake |= {"node": node, "token": example.tokens[node]}
        label = example.node_labels[node] if packed.target.per_node else example.label
        label = label if packed.target.is_unknown(label) else head.decode(truth[row])
        mistake["label"] = list(label) if isinstance(label, tuple) else label
        mistake["predicted"] = head.answer(outputs[row])
        found.append(mistake | ({"probability": float(outputs[row].max())} if head.labels else {}))
    return found
