"""Chooses dev from the training examples: in the classes' proportions, and with no leak."""

from array import array
from collections.abc import Iterable

import numpy as np

from tf_mtree.heads import Scores
from tf_mtree.heads.target import Target
from tf_mtree.splits.split import Split
from tf_mtree.trees.keys import hash_of, input_key
from tf_mtree.trees.labels import score_of
from tf_mtree.trees.tree import Example, Label, Tree

_MOST_SCORE_BINS = 20


def labels_of(example: Example, per_node: bool) -> list[Label]:
    """The labels that an example teaches: its nodes', or its own, which may be a set of classes."""
    labels: Iterable[Label | None]
    if per_node:
        labels = (example.node_labels or ()) if isinstance(example, Tree) else ()
    else:
        labels = example.label if isinstance(example.label, tuple) else [example.label]
    return [label for label in labels if label is not None]


class Census:
    """A few numbers for each training example, so that a stream can be split as a list is."""

    def __init__(self) -> None:
        self._keys, self._groups = array("Q"), array("Q")
        # Each label of an example once: the example's row, and the label's place in `_labels`.
        self._rows, self._label_ids = array("i"), array("i")
        self._labels: dict[Label, int] = {}

    def add(self, example: Example, per_node: bool) -> None:
        """Counts the next example."""
        for label in dict.fromkeys(labels_of(example, per_node)):
            self._rows.append(len(self._keys))
            self._label_ids.append(self._labels.setdefault(label, len(self._labels)))
        group = getattr(example, "group", None)
        self._keys.append(key := input_key(example))
        self._groups.append(key if group is None else hash_of(group))

    @property
    def keys(self) -> np.ndarray:
        """Each example's `input_key`."""
        return np.asarray(self._keys, np.uint64)

    @property
    def labelled(self) -> np.ndarray:
        """Whether each example has something to score."""
        return np.bincount(np.asarray(self._rows), minlength=len(self._keys)) > 0

    def _units(self) -> np.ndarray:
        """For each example, a number that it shares with all that must stay on its side."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        names, ends = np.unique([self.keys, np.asarray(self._groups)], return_inverse=True)
        inputs, groups = ends.reshape(2, -1)
        links = coo_array((np.ones(len(inputs), bool), (inputs, groups)), (len(names),) * 2)
        return np.unique(connected_components(links, False)[1][inputs], return_inverse=True)[1]

    def draw(
        self, target: Target, share: float, origin: Split | None = None, copies: bool = False
    ) -> np.ndarray:
        """Whether each example is held out. None is, if that would take all of a class.

        Hashes decide, so the choice is the same for every seed and every order of the rows, and
        changes little when a file grows.

        Args:
            target: What the labels mean.
            share: How much to hold out.
            origin: The split of a run whose weights the model starts from. What it trained on
                stays out of dev, and what it held out goes first.
            copies: Let equal inputs lie on both sides.
        """
        from scipy.sparse import coo_array

        keys, units = self.keys, np.arange(len(self._keys)) if copies else self._units()
        sizes, owners = np.bincount(units), units[np.asarray(self._rows)]
        number = target.column if target.labels else score_of
        is_ordered = target.labels or isinstance(
            target.head, Scores
        )  # A user's head may be neither.
        numbers = [number(label, "") if is_ordered else 0 for label in self._labels]
        values = np.array(numbers)[np.asarray(self._label_ids)]
        classes = values.astype(int) if target.labels else np.zeros(len(values), int)
        counts = coo_array((np.ones(len(classes), int), (owners, classes))).tocsr()
        left = np.bincount(classes)
        if target.labels:
            strata = _rarest(owners, classes, len(sizes))
        else:
            strata = _score_bins(owners, values, len(sizes), share)

        def marked(known: np.ndarray) -> np.ndarray:
            return np.bincount(units, np.isin(keys, known)) > 0

        seen, was_dev = (marked(getattr(origin, n, keys[:0])) for n in ("trained", "dev"))
        ranks = np.zeros(len(sizes), np.uint64)
        np.add.at(ranks, units, keys)  # It wraps round, so a large unit ranks like a small one.
        order = np.lexsort((ranks, ~was_dev, strata))
        order = order[strata[order] >= 0]

        held = np.zeros(len(sizes), bool)

        def take(unit: int) -> bool:
            own = slice(*counts.indptr[unit : unit + 2])
            if seen[unit] or (counts.data[own] >= left[counts.indices[own]]).any():
                return False
            left[counts.indices[own]] -= counts.data[own]
            held[unit] = True
            return True

        owed = 0.0  # What rounding leaves over passes to the next stratum.
        # Of the rows that are new since `origin`, most must be left to train on.
        offered = sizes * np.where(was_dev, 1, share) * ~seen
        for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
            quota = min(share * sizes[members].sum(), offered[members].sum())
            owed += quota
            for unit in members:
                if quota <= 0 or owed < 0.5:
                    break
                if sizes[unit] <= 2 * owed and take(unit):
                    quota, owed = quota - sizes[unit], owed - sizes[unit]
        if not held.any():
            any(map(take, order[np.argsort(sizes[order], kind="stable")]))
        return held[units]


def _rarest(owners: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Each unit's rarest class, as its rank from the rarest of all; -1 if it has no label."""
    ranks = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    strata = np.full(count, len(ranks))
    np.minimum.at(strata, owners, ranks[classes])
    return np.where(strata < len(ranks), strata, -1)


def _score_bins(owners: np.ndarray, scores: np.ndarray, count: int, share: float) -> np.ndarray:
    """The quantile in which each unit's mean score lies; -1 if it has none."""
    labels = np.bincount(owners, minlength=count)
    means = np.bincount(owners, scores, count) / np.maximum(labels, 1)
    bins = int(np.clip(share * count, 1, _MOST_SCORE_BINS))
    edges = np.quantile(means[labels > 0], np.arange(1, bins) / bins)
    # A score that many share, such as 0, gets a bin to itself.
    strata = np.searchsorted(edges, means, "left") + np.searchsorted(edges, means, "right")
    return np.where(labels > 0, strata, -1)
