"""Makes training pairs for `similarity` from trees without labels."""

import random
from collections.abc import Sequence

from tf_mtree.errors import InputError
from tf_mtree.trees.function_syntax import Syntax
from tf_mtree.trees.keys import input_key
from tf_mtree.trees.transforms import above_marks, without_subtree
from tf_mtree.trees.tree import Example, Pair, Tree, place_of

_MOST_REMOVED = 0.3  # Of the nodes.


def _copy(tree: Tree, edit_bodies: bool) -> Tree:
    """The tree without one subtree, drawn by size. The tree is the seed, so all runs agree."""
    spared = above_marks(tree)
    for function in Syntax(tree).functions() if edit_bodies and tree.tags else ():
        spared |= function.header
    sizes = [1] * (len(tree) + 1)
    for node in sorted(range(len(tree)), key=tree.levels.__getitem__):
        sizes[tree.parents[node]] += sizes[node] - (node in spared)
    most = min(max(_MOST_REMOVED * sizes[tree.root], 1), sizes[tree.root] - 1)
    weights = [size * (size <= most and n not in spared) for n, size in enumerate(sizes[:-1])]
    if not any(weights):
        return tree
    return without_subtree(
        tree, random.Random(input_key(tree)).choices(range(len(tree)), weights)[0]
    )


def paired_with_copies(examples: Sequence[Example], edit_bodies: bool = False) -> list[Example]:
    """Each tree as the second side of a pair, whose first is an edited copy of it.

    With `edit_bodies`, a function's header is never the part that its copy lacks.
    """
    pairs: list[Example] = []
    for position, tree in enumerate(examples):
        if not isinstance(tree, Tree):
            raise InputError(
                "this is a pair already. Leave --copies out.", place_of(tree, position)
            )
        pairs.append(Pair(_copy(tree, edit_bodies), tree, None, tree.id, tree.source, tree.group))
    return pairs
