"""Conformal intervals: a margin round each score, from the errors on held-out examples.

A ridge regression on the model's vectors predicts how large an answer's error is. The margin is
that prediction times a factor, which is the quantile of the errors over their predictions.

Margins that follow each error spend much width on the few inputs that are hardest. So the
predictions are shrunk towards their mean, as far as makes the held-out margins narrowest.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tf_mtree.heads.base import Head

_PARTS = 5
_PENALTIES = (0.1, 1.0, 10.0, 100.0)  # For each row. The last gives nearly one width for all.
_SPREADS = (0.25, 0.5, 0.75, 1.0)  # How much of a prediction's distance from the mean is kept.
_LEAST_SHARE = 0.4  # Of the mean error. A prediction near 0 would blow up the factor.


class Margins(NamedTuple):
    """Half an interval's width is `clip(vector @ kernel + bias, least, most)`."""

    kernel: np.ndarray
    bias: float
    least: float
    most: float
    held_out: np.ndarray  # The margin of each row that they were fitted to, without its own part.


def rows_needed(coverage: float) -> int:
    """Returns the fewest held-out labels from which an interval can promise this coverage."""
    return max(2, math.ceil(round(coverage / (1 - coverage), 9)))


def conformal_quantile(values: np.ndarray, coverage: float) -> float:
    """Returns the least of the values that a further one stays under with this probability."""
    rank = math.ceil(round((len(values) + 1) * coverage, 9))
    return float(np.sort(values)[rank - 1]) if rank <= len(values) else math.inf


def parts_of(groups: Sequence[Hashable]) -> np.ndarray:
    """Deals rows into five parts. Those of one group stay together, unless there are too few."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    rows = [numbers[group] for group in groups] if len(numbers) >= _PARTS else range(len(groups))
    return np.array(rows) % _PARTS


def on_scale(head: Head, scores: np.ndarray) -> np.ndarray:
    """Returns scores as the head measures their errors: as they are, or their logarithms."""
    with np.errstate(divide="ignore"):
        return np.log(scores, dtype="float64") if head.logarithmic else scores.astype("float64")


def fit_margins(
    vectors: np.ndarray, errors: np.ndarray, parts: np.ndarray, coverage: float
) -> Margins | None:
    """Returns margins that hold this share of new errors, or `None` if the rows are too few.

    Args:
        vectors: What the model made of each held-out example.
        errors: The absolute error of each, on the head's scale. It may be infinite.
        parts: Each row's predicted error comes from a regression on the other parts.
        coverage: The share to hold.
    """
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    vectors = vectors.astype("float64")
    if len(errors) < rows_needed(coverage) or not np.isfinite(vectors).all():
        return None
    if not 0 < (usual := conformal_quantile(errors, coverage)) < math.inf:
        return None
    errors, sizes = errors / usual, np.minimum(errors / usual, 2)  # No outlier steers the fit.
    deviations = np.maximum(vectors.std(0), 1e-3 * vectors.std()) + 1e-12
    vectors, split = vectors / deviations, PredefinedSplit(parts)
    mean, candidates = sizes.mean(), []
    for ridge in (Ridge(penalty * len(errors)) for penalty in _PENALTIES):
        distances = cross_val_predict(ridge, vectors, sizes, cv=split) - mean
        ridge.fit(vectors, sizes)
        for spread in _SPREADS:
            predicted = np.maximum(mean + spread * distances, _LEAST_SHARE * mean)
            factor = usual * conformal_quantile(errors / predicted, coverage)
            kernel, margins = factor * spread * ridge.coef_ / deviations, factor * predicted
            bias = factor * (mean + spread * (ridge.intercept_ - mean))
            candidates.append(Margins(kernel, bias, margins.min(), margins.max(), margins))
    return min(candidates, key=lambda each: each.held_out.mean())


def interval_metrics(head: Head, truth: np.ndarray, intervals: np.ndarray) -> dict[str, float]:
    """Returns the share of labels that their intervals hold, and the intervals' mean width.

    A logarithmic head also gets the geometric mean of `high / low`.
    """
    low, high = intervals.astype("float64").T
    metrics = {
        "coverage": float(np.mean((low <= truth) & (truth <= high))),
        "interval_width": float(np.mean(high - low)),
    }
    if head.logarithmic:
        metrics["interval_ratio"] = float(np.exp(np.log(high / low).mean()))
    return metrics
