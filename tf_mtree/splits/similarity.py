"""Chooses dev for `similarity`, so that nothing in it is alike to a training example."""

from collections.abc import Sequence

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.heads import Head
from tf_mtree.splits.holdout import components
from tf_mtree.splits.key import InputKey
from tf_mtree.splits.split import Split
from tf_mtree.trees.keys import hash_of
from tf_mtree.trees.tree import Example, Pair

_SHARE, _MOST = 0.15, 5_000  # The work of scoring grows with the square.
_LEAST_UNITS = 2  # A search needs something to tell apart, and so does training.


def whole_classes(
    examples: Sequence[Example], key: InputKey, head: Head, origin: Split | None
) -> np.ndarray:
    """Whether each example is held out, with its class, its group and the pairs that share a tree.

    Hashes decide, so no seed and no order of rows does.

    Args:
        examples: The training file's.
        key: Tells which trees are equal.
        head: Tells the examples' classes.
        origin: The split of a run whose weights the model starts from.
    """

    def links(e: Example) -> list[int]:
        own = [key(e.a), key(e.b)] if isinstance(e, Pair) else [hash_of(head.group_of(e))]
        return [*own, own[0] if e.group is None else hash_of(e.group)]

    units = components(np.array(list(map(links, examples)), np.uint64))
    sizes = np.bincount(units)
    is_useful = sizes > (not isinstance(examples[0], Pair))
    is_new = np.bincount(units, origin.was_trained_on(examples)) == 0 if origin else True
    free, quota = np.flatnonzero(is_useful & is_new), min(_SHARE * len(units), _MOST)
    # The largest units go last, since one of them may be most of the data.
    free = free[np.argsort(sizes[free] * (sizes[free] > quota), kind="stable")]
    taken = max(_LEAST_UNITS, int(np.searchsorted(np.cumsum(sizes[free]), quota, "right")))
    if min(len(free), is_useful.sum() - _LEAST_UNITS) < taken:
        raise InputError(
            "dev takes whole classes, groups or sets of linked pairs, and there are too few. "
            f"Give at least {2 * _LEAST_UNITS}{' new ones' if origin else ''}, or give --dev."
        )
    return np.isin(units, free[:taken])


def stored_classes(
    examples: Sequence[Example], hashes: np.ndarray, head: Head, split: Split
) -> np.ndarray:
    """Whether each example is in the dev of a stored `split`. `hashes` are by that split's key."""
    is_dev = np.isin(hashes, split.dev)
    if isinstance(examples[0], Pair):
        return is_dev
    # An input may recur in another class, so its class decides where it was on both sides.
    classes = np.array([hash_of(head.group_of(example)) for example in examples], np.uint64)
    return is_dev & np.isin(classes, classes[is_dev & ~np.isin(hashes, split.train)])
