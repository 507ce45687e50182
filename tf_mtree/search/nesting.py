"""Which trees are parts of others, as a nested function is of the one that defines it."""

import numpy as np

from tf_mtree.trees.tree import Tree


def _holds(outer: Tree, inner: Tree) -> bool:
    """Syntax trees have tags and number their nodes from the root, so a subtree is a slice."""
    if not (outer.tags and inner.tags and inner.root == 0 and len(inner) < len(outer)):
        return False
    if not inner.source or outer.source.rpartition(":")[0] != inner.source.rpartition(":")[0]:
        return False
    return any(
        outer.tokens[at : at + len(inner)] == inner.tokens
        and all(outer.parents[at + n] == at + inner.parents[n] for n in range(1, len(inner)))
        for at, tag in enumerate(outer.tags)
        if at and tag == inner.tags[0]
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


class Kin:
    """Tells, from the depths of a library's trees, the pairs that are no duplicates."""

    def __init__(self, depths: np.ndarray) -> None:
        self._last = np.arange(len(depths))  # The last tree within each one, or else itself.
        for depth in range(depths.max()):
            outside = np.append(np.flatnonzero(depths <= depth), len(depths))
            is_level = depths[outside[:-1]] == depth
            self._last[outside[:-1][is_level]] = outside[1:][is_level] - 1

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether the trees at these positions are one, or one holds the other."""
        return ((a <= b) & (b <= self._last[a])) | ((b <= a) & (a <= self._last[b]))

    def may_join(self, a: np.ndarray, b: np.ndarray) -> bool:
        """Whether any of two sets of rising positions may be kin."""
        return bool(b[0] <= self._last[a].max() and a[0] <= self._last[b].max())
