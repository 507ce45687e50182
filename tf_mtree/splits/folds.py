"""Deals the training examples into folds, so that each is both learned from and held out."""

import numpy as np

from tf_mtree.splits.holdout import Holdout

_MOST_IMBALANCE = (
    1.5  # The largest fold's size over the mean. Beyond it, one model sees too little.
)


def deal(holdout: Holdout, count: int, known: np.ndarray) -> np.ndarray | None:
    """Returns each example's fold, or `None` if the examples make no even folds.

    Equal inputs and groups stay in one fold, and each class or range of scores is spread over all.
    Neither a seed nor the order of the rows changes the result.

    Args:
        holdout: The training examples.
        count: How many folds to make.
        known: The fold in which each example has to be, or -1 if any will do.
    """
    units = holdout.units()
    sizes, folds = np.bincount(units), np.full(units.max() + 1, -1)
    np.maximum.at(folds, units, known)
    filled = np.bincount(folds[folds >= 0], sizes[folds >= 0], count)
    for unit in holdout.by_stratum(units, 1 / count):
        if folds[unit] < 0:
            folds[unit] = filled.argmin()
            filled[folds[unit]] += sizes[unit]
    is_even = filled.min() > 0 and filled.max() <= _MOST_IMBALANCE * filled.mean()
    is_kept = np.all((known < 0) | (known == folds[units]))
    return folds[units].astype("int32") if is_even and is_kept else None
