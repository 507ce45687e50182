"""Chooses dev for `similarity`, so that nothing in it is alike to a training example."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.splits.split import Split, input_keys
from tf_mtree.trees.keys import hash_of, input_key
from tf_mtree.trees.tree import Example, Pair

_SHARE, _MOST = 0.15, 5_000  # The work of scoring grows with the square.
_LEAST_UNITS = 2  # A search needs something to tell apart, and so does training.


def _units(examples: Sequence[Example], head: Any) -> np.ndarray:
    """A hash for each example, shared with its class, its group and the pairs that share a tree."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    def marks(e: Example) -> list[int]:
        is_pair = isinstance(e, Pair)
        own = [input_key(e.a), input_key(e.b)] if is_pair else [hash_of(head.group_of(e))] * 2  # type: ignore[union-attr]
        return [*own, own[0] if e.group is None else hash_of(e.group)]

    names, ends = np.unique(np.array(list(map(marks, examples)), np.uint64), return_inverse=True)
    ends = ends.reshape(-1, 3)
    edges = (ends[:, 0].repeat(2), ends[:, 1:].ravel())
    parts = connected_components(
        coo_array((np.ones(len(edges[0]), bool), edges), (len(names),) * 2), False
    )[1]
    return names[np.unique(parts, return_index=True)[1]][parts[ends[:, 0]]]


def held_apart(
    examples: Sequence[Example], head: Any, stored: Split | None, origin: Split | None, file: str
) -> np.ndarray:
    """Whether each example is held out. Hashes decide, so no seed and no order of rows does.

    Args:
        examples: The training file's.
        head: Tells their classes.
        stored: The run's own split, if it has drawn one before.
        origin: That of a run whose weights the model starts from.
        file: For an error.
    """
    units, keys = np.unique(_units(examples, head), return_inverse=True)[1], input_keys(examples)
    sizes = np.bincount(units)

    def count(known: np.ndarray) -> np.ndarray:
        return np.bincount(units, np.isin(keys, known))

    if stored:
        # An input may recur in another class, so no single row can tell.
        held = count(np.setdiff1d(stored.dev, stored.train)) > 0
        if not held.any():
            cause = "it has changed, and has none of the examples that the run held out."
            raise InputError(f"{cause} Restore it.", file)
        return held[units] & np.isin(keys, stored.dev)
    is_useful = sizes > (not isinstance(examples[0], Pair))
    free = np.flatnonzero(is_useful & (count(origin.trained if origin else keys[:0]) == 0))
    quota = min(_SHARE * len(units), _MOST)
    # The largest units go last, since one of them may be most of the data.
    free = free[np.argsort(sizes[free] * (sizes[free] > quota), kind="stable")]
    taken = max(_LEAST_UNITS, int(np.searchsorted(np.cumsum(sizes[free]), quota, "right")))
    if min(len(free), is_useful.sum() - _LEAST_UNITS) < taken:
        raise InputError(
            "dev takes whole classes, groups or sets of linked pairs, and there are too few. "
            f"Give at least {2 * _LEAST_UNITS}{' new ones' if origin else ''}, or give --dev.",
            file,
        )
    return np.isin(units, free[:taken])
