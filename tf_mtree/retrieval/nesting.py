"""Which trees are parts of others, as a nested function is of the one that defines it."""

import numpy as np

from tf_mtree.formats.code.languages import is_source
from tf_mtree.trees.tree import Tree


def _holds(outer: Tree, inner: Tree) -> bool:
    """Whether `inner` is a subtree of `outer`. Code is numbered depth first, so that is a slice."""
    file, size = inner.source.rpartition(":")[0], len(inner)
    # In a table, a row that is a part of the row above is a near-duplicate like any other.
    if not (1 < size < len(outer) and file == outer.source.rpartition(":")[0] and is_source(file)):
        return False
    below_root = inner.tokens[1:]  # A function's root stands for a file that holds it alone.
    return any(
        outer.tokens[at + 1 : at + size] == below_root
        and all(outer.parents[at + n] == at + up for n, up in enumerate(inner.parents) if up > 0)
        for at, token in enumerate(outer.tokens[1:])
        if token == below_root[0]
    )


class Nesting:
    """Follows trees in the order of their file, where a function comes before those in it."""

    def __init__(self) -> None:
        self._around: list[Tree] = []

    def depth(self, tree: Tree) -> int:
        """How many of the trees before it hold this one."""
        while self._around and not _holds(self._around[-1], tree):
            self._around.pop()
        self._around.append(tree)
        return len(self._around) - 1


def holders(depths: np.ndarray) -> list[tuple[int, ...]]:
    """For each of a library's trees, the rows of those that it lies within."""
    found: list[tuple[int, ...]] = []
    path: tuple[int, ...] = ()
    for row, depth in enumerate(depths.tolist()):
        found.append(path[:depth])
        path = (*path[:depth], row)
    return found


class Containment:
    """Tells from their depths which of a library's trees lie within which. They are no clones."""

    def __init__(self, depths: np.ndarray) -> None:
        self._last = np.arange(len(depths))  # The last tree within each one, or else itself.
        for depth in range(depths.max()):
            outside = np.append(np.flatnonzero(depths <= depth), len(depths))
            is_level = depths[outside[:-1]] == depth
            self._last[outside[:-1][is_level]] = outside[1:][is_level] - 1

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether the trees at these positions are one, or one holds the other."""
        return ((a <= b) & (b <= self._last[a])) | ((b <= a) & (a <= self._last[b]))

    def may_overlap(self, a: np.ndarray, b: np.ndarray) -> bool:
        """Whether a tree at the rising positions `a` may be, hold or lie in one at `b`."""
        return bool(b[0] <= self._last[a].max() and a[0] <= self._last[b].max())
