"""Explains an answer by taking each subtree away in turn."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.trees.transforms import without_subtree
from tf_mtree.trees.tree import Example, Tree, place_of, require_example, trees_of

MAX_EXPLAINED_NODES = 3000  # The work grows with the square.
_NODES_AT_ONCE = 200_000


def _reduced(example: Example) -> Iterator[Example]:
    """The example without each subtree, side by side. A root's stands for the whole example."""
    for side, tree in zip("ab", trees_of(example), strict=False):
        for node, parent in enumerate(tree.parents):
            rest = tree if parent < 0 else without_subtree(tree, node)
            yield rest if isinstance(example, Tree) else example.replace(**{side: rest})


def shares(model: Any, tree: Tree) -> np.ndarray:
    """See `TreeModel.shares`."""
    if "log_shares" not in model.network.stages:
        raise InputError("the model's answer is no sum. Train with sum_nodes=true, or use explain.")
    packed = model.description.pack([tree], labelled=False)
    if packed.longest[0] != len(tree):
        cause = "the model reads other nodes than the tree has. Transform the tree yourself."
        raise InputError(cause, place_of(tree, 0))
    return np.exp(model.stage_runner("log_shares").rows(packed, per_node=True)[:, 0])


def explain(model: Any, example: Example, label: Any = None) -> Any:
    """See `TreeModel.explain`."""
    require_example(example, 0)
    about, sizes, place = model.description, list(map(len, trees_of(example))), place_of(example, 0)
    if about.target.per_node:
        raise InputError("the model has an answer for each node, and no one answer to explain.")
    if max(sizes) > MAX_EXPLAINED_NODES:
        cause = f"the tree has {max(sizes):,} nodes, and explain takes {MAX_EXPLAINED_NODES:,}."
        raise InputError(f"{cause} Split it.", place)
    (answered,) = whole = model.outputs_of(about.pack([example], labelled=False))
    if label is not None:
        if not about.target.labels:
            raise InputError("the model has no classes. Leave the label out.")
        answered = np.arange(len(answered)) == about.target.column(label, "label")
    strengths, remaining = [], _reduced(example)
    while chunk := list(itertools.islice(remaining, _NODES_AT_ONCE // sum(sizes))):
        outputs = model.outputs_of(about.pack(chunk, labelled=False))
        strengths.append(model.head.strength(outputs, answered))
    falls = model.head.strength(whole, answered) - np.concatenate(strengths)
    sides = np.split(falls, sizes[:-1])
    for side, tree in zip(sides, trees_of(example), strict=True):
        side[tree.root] = 0
    return sides[0] if isinstance(example, Tree) else tuple(sides)
