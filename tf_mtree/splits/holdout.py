"""Chooses dev from the training examples: in the classes' proportions, and with no leak."""

import random
from array import array
from collections.abc import Iterable

import numpy as np

from tf_mtree.formats.entries import each_tree
from tf_mtree.heads.target import Target
from tf_mtree.splits.key import InputKey
from tf_mtree.splits.split import Split
from tf_mtree.trees.keys import hash_of
from tf_mtree.trees.labels import score_of
from tf_mtree.trees.tree import Example, Label, Tree, trees_of

_MOST_SCORE_BINS = 20
# An input is frequent with so many copies, or with a few that are this share of all examples.
_MANY_COPIES, _FEW_COPIES, _FREQUENT_SHARE = 20, 5, 0.05


def labels_of(example: Example, per_node: bool) -> list[Label]:
    """The labels that an example teaches: its nodes', or its own, which may be a set of classes."""
    labels: Iterable[Label | None]
    if per_node:
        labels = (example.node_labels or ()) if isinstance(example, Tree) else ()
    else:
        labels = example.label if isinstance(example.label, tuple) else [example.label]
    return [label for label in labels if label is not None]


def random_rows(count: int, share: float) -> list[int]:
    """A share of so many positions, at least one. No seed changes it, so that runs compare."""
    return sorted(random.Random(0).sample(range(count), max(1, round(share * count))))


def components(links: np.ndarray) -> np.ndarray:
    """Numbers the rows of a table of hashes, so that rows which share a hash have one number.

    The numbers follow each component's least hash, and so not the order of the rows.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, ends = np.unique(links, return_inverse=True)
    ends = ends.reshape(links.shape)
    edges = (ends[:, 0].repeat(links.shape[1]), ends.ravel())
    graph = coo_array((np.ones(ends.size, bool), edges), (len(names),) * 2)
    return np.unique(connected_components(graph, False)[1][ends[:, 0]], return_inverse=True)[1]


class Holdout:
    """Draws dev from a few numbers for each example, so that a stream is split as a list is.

    Args:
        examples: The training examples.
        key: Tells which of them are equal.
        target: What their labels mean.

    Attributes:
        hashes: Each example's, by `key`.
        labelled: Whether each has something to score.
    """

    def __init__(self, examples: Iterable[Example], key: InputKey, target: Target) -> None:
        hashes, groups, rows, label_ids = array("Q"), array("Q"), array("i"), array("i")
        labels: dict[Label, int] = {}
        unmarked = array("Q")
        for row, example in enumerate(examples):
            hashes.append(key(example))
            groups.append(hash_of((row,) if example.group is None else example.group))
            if any(tree.about for tree in trees_of(example)):
                unmarked.append(key(each_tree(example, lambda tree: tree.replace(about=None))))
            for label in dict.fromkeys(labels_of(example, target.per_node)):
                rows.append(row)
                label_ids.append(labels.setdefault(label, len(labels)))
        self.hashes, self._groups = np.asarray(hashes, np.uint64), np.asarray(groups, np.uint64)
        if len(unmarked) == len(groups):  # The questions about one tree are a group too.
            joined = components(np.stack([np.asarray(unmarked, np.uint64), self._groups], 1))
            self._groups = joined.astype(np.uint64)
        self.labelled = np.bincount(np.asarray(rows), minlength=len(hashes)) > 0
        # These two have an entry for each label of each example.
        self._rows, self._label_ids = np.asarray(rows), np.asarray(label_ids)
        self._examples, self._labels, self._target = examples, list(labels), target

    def draw(self, share: float, origin: Split | None = None) -> np.ndarray:
        """Whether each example is held out. None is, if that would take all of a class.

        Equal inputs and groups stay on one side, and frequent inputs stay in training. Where that
        leaves too little to draw from, the copies of a frequent input go to both sides.

        Args:
            share: How much to hold out.
            origin: The split of a run whose weights the model starts from. What it trained on
                stays out of dev, and what it held out goes first.
        """
        none, frequent = np.zeros(len(self.hashes), bool), self.frequent()
        seen = origin.was_trained_on(self._examples) if origin else none
        was_dev = np.isin(origin.key.of(self._examples), origin.dev) if origin else none
        units = self.units()
        ranks, kept = self.hashes, frequent
        if np.isin(units, units[frequent]).mean() > 0.5:
            ranks, is_first = self._told_apart(frequent)
            units, kept = components(np.stack([ranks, self._groups], 1)), frequent & is_first
        held = self._stratified(units, ranks, share, seen | kept, was_dev)
        if held.any() or origin:
            return held
        # No class has a second input to test on. The scores will say that dev repeats training.
        ranks, is_first = self._told_apart(~none)
        return self._stratified(np.arange(len(ranks)), ranks, share, none, none)

    def units(self) -> np.ndarray:
        """Numbers the examples, so that equal inputs and those of one group have one number."""
        return components(np.stack([self.hashes, self._groups], 1))

    def by_stratum(self, units: np.ndarray, share: float) -> np.ndarray:
        """Returns the numbers of the units, class by class, or from low scores to high."""
        return np.lexsort((_unit_ranks(units, self.hashes), self._strata(units, share)[0]))

    def frequent(self) -> np.ndarray:
        """Whether each example's input is frequent. Its copies within one group count once."""
        placed = np.unique(np.stack([self.hashes, self._groups], 1), axis=0)
        inputs, counts = np.unique(placed[:, 0], return_counts=True)
        least = np.clip(_FREQUENT_SHARE * len(placed), _FEW_COPIES, _MANY_COPIES)
        return np.isin(self.hashes, inputs[counts >= least])

    def _told_apart(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hashes, with one of its own for each chosen copy; and whether each is the first."""
        order = np.argsort(self.hashes, kind="stable")
        in_order, copy = self.hashes[order], np.empty(len(order), int)
        copy[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order)
        hashes = self.hashes.copy()
        pairs = zip(hashes[chosen].tolist(), copy[chosen].tolist(), strict=True)
        hashes[chosen] = np.fromiter(map(hash_of, pairs), np.uint64)
        return hashes, copy == 0

    def _strata(self, units: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's stratum, and each label's class, which is 0 for all scores."""
        target, owners, count = self._target, units[self._rows], units.max() + 1
        if target.labels:
            classes = np.array([target.column(x, "") for x in self._labels])[self._label_ids]
            return _rarest(owners, classes, count), classes
        # A head of the user's own may have labels that are neither classes nor scores.
        scores = np.array([score_of(x, "") if target.head.gives_score else 0 for x in self._labels])
        return _score_bins(owners, scores[self._label_ids], count, share), np.zeros_like(owners)

    def _stratified(
        self,
        units: np.ndarray,
        ranks: np.ndarray,
        share: float,
        barred: np.ndarray,
        first: np.ndarray,
    ) -> np.ndarray:
        """Holds out whole units from each stratum in turn. The arrays have a row for each example.

        Args:
            units: Examples with one number stay on one side.
            ranks: Hashes that order the units, so that neither a seed nor the rows' order does,
                and the choice changes little when a file grows.
            share: How much to hold out.
            barred: The examples that must stay in training.
            first: The examples to hold out before any others.
        """
        from scipy.sparse import coo_array

        sizes, (strata, classes) = np.bincount(units), self._strata(units, share)
        counts = coo_array((np.ones(len(classes), int), (units[self._rows], classes))).tocsr()
        left = np.bincount(classes)
        barred, first = (np.bincount(units, marks) > 0 for marks in (barred, first))
        order = np.lexsort((_unit_ranks(units, ranks), ~first, strata))
        order = order[strata[order] >= 0]
        held = np.zeros(len(sizes), bool)

        def take(unit: int) -> bool:
            own = slice(*counts.indptr[unit : unit + 2])
            if barred[unit] or (counts.data[own] >= left[counts.indices[own]]).any():
                return False
            left[counts.indices[own]] -= counts.data[own]
            held[unit] = True
            return True

        owed = 0.0  # What rounding leaves over passes to the next stratum.
        # Of the examples that may be held out for the first time, most must be left to train on.
        offered = sizes * np.where(first, 1, share) * ~barred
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


def _unit_ranks(units: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The sum of each unit's hashes. It wraps round, so a large one ranks like a small."""
    sums = np.zeros(units.max() + 1, np.uint64)
    np.add.at(sums, units, ranks)
    return sums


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
