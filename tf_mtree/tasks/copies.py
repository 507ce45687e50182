"""Pairs for `similarity` from trees alone."""

import random
from collections.abc import Sequence

from tf_mtree.errors import InputError
from tf_mtree.trees.keys import input_key
from tf_mtree.trees.transforms import without_subtree
from tf_mtree.trees.tree import Example, Pair, Tree, place_of

_MOST_REMOVED = 0.3  # Of the nodes.


def _copy(tree: Tree) -> Tree:
    """Without one subtree, drawn by its size. The tree decides which, so all runs agree."""
    sizes = [1] * (len(tree) + 1)
    for node in sorted(range(len(tree)), key=tree.levels.__getitem__):
        sizes[tree.parents[node]] += sizes[node]
    most = min(max(_MOST_REMOVED * len(tree), 1), len(tree) - 1)
    if not any(weights := [size * (size <= most) for size in sizes[:-1]]):
        return tree
    return without_subtree(
        tree, random.Random(input_key(tree)).choices(range(len(tree)), weights)[0]
    )


def paired_with_copies(examples: Sequence[Example]) -> list[Example]:
    """Each tree as the second side of a pair, whose first is an edited copy of it."""
    pairs: list[Example] = []
    for position, tree in enumerate(examples):
        if not isinstance(tree, Tree):
            raise InputError(
                "this is a pair already. Leave --copies out.", place_of(tree, position)
            )
        pairs.append(Pair(_copy(tree), tree, None, tree.id, tree.source, tree.group))
    return pairs
