"""Explains an answer by taking each subtree away in turn."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.trees.transforms import above_marks, with_blank, without_subtree
from tf_mtree.trees.tree import Example, Tree, place_of, require_example, trees_of

MAX_EXPLAINED_NODES = 3000  # The work grows with the square.
_NODES_AT_ONCE = 200_000


def _reduced(example: Example) -> Iterator[Example]:
    """Yields the example without each node's subtree in turn, and whole for a root.

    A subtree with a mark cannot go, since the question would go too. Its top node is blanked.
    """
    for side, tree in zip("ab", trees_of(example), strict=False):
        needed = above_marks(tree)
        for node, parent in enumerate(tree.parents):
            if node in needed:
                rest = with_blank(tree, node)
            else:
                rest = tree if parent < 0 else without_subtree(tree, node)
            yield rest if isinstance(example, Tree) else example.replace(**{side: rest})


def shares(model: Any, tree: Tree) -> np.ndarray:
    """Returns each node's part of the score that a model with `sum_nodes` predicts."""
    if "log_shares" not in model.network.stages:
        raise InputError("the model's answer is no sum. Train with sum_nodes=true, or use explain.")
    packed = model.require_description().pack([tree], labelled=False)
    if packed.longest[0] != len(tree):
        cause = "the model reads other nodes than the tree has. Transform the tree yourself."
        raise InputError(cause, place_of(tree, 0))
    return np.exp(model.stage_runner("log_shares").rows(packed, per_node=True)[:, 0])


def explain(model: Any, example: Example, label: Any = None) -> Any:
    """Returns, for each node, how far the model's answer falls without its subtree."""
    require_example(example, 0)
    description, place = model.require_description(), place_of(example, 0)
    sizes = list(map(len, trees_of(example)))
    if description.target.per_node:
        raise InputError("the model has an answer for each node, and no one answer to explain.")
    if max(sizes) > MAX_EXPLAINED_NODES:
        cause = f"the tree has {max(sizes):,} nodes, and explain takes {MAX_EXPLAINED_NODES:,}."
        raise InputError(f"{cause} Split it.", place)
    (answered,) = whole = model.outputs_of(description.pack([example], labelled=False))
    if label is not None:
        if not description.target.labels:
            raise InputError("the model has no classes. Leave the label out.")
        answered = np.arange(len(answered)) == description.target.column(label, "label")
    strengths, remaining = [], _reduced(example)
    while chunk := list(itertools.islice(remaining, _NODES_AT_ONCE // sum(sizes))):
        outputs = model.outputs_of(description.pack(chunk, labelled=False, edited=True))
        strengths.append(model.head.strength(outputs, answered))
    falls = model.head.strength(whole, answered) - np.concatenate(strengths)
    sides = np.split(falls, sizes[:-1])
    for side, tree in zip(sides, trees_of(example), strict=True):
        if not tree.about:
            side[tree.root] = 0
    return sides[0] if isinstance(example, Tree) else tuple(sides)
