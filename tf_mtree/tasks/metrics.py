"""Scores predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_mtree.data.targets import label_name
from tf_mtree.trees.tree import Label

_MOST_CLASSES_IN_CONFUSION = 200
_LEAST_LOSS_GAIN = 0.002


def last_gain(objective: str, epochs: Sequence[dict[str, Any]]) -> int:
    """The last epoch, from 1, that raised the objective, or kept it and clearly cut the loss."""
    gain, best = 0, (-np.inf, -np.inf)
    for epoch, metrics in enumerate(epochs, 1):
        if (now := merit(objective, metrics)) > (best[0], best[1] + _LEAST_LOSS_GAIN):
            gain, best = epoch, now
    return gain


def merit(objective: str, metrics: dict[str, Any]) -> tuple[float, float]:
    """A sort key, higher for better. A small dev set often ties, and then the loss decides."""
    value = -metrics["mse"] if objective == "mse" else metrics[objective]
    return -np.inf if value is None else value, -metrics.get("loss", 0.0)


def class_metrics(
    truth: np.ndarray,
    probabilities: np.ndarray,
    labels: Sequence[Label],
    groups: Sequence[int] | None = None,
) -> dict[str, Any]:
    """`confusion[true][predicted]` counts examples; `majority` is the commonest label's share."""
    predicted = probabilities.argmax(axis=1)
    right = predicted == truth
    count = len(labels)
    support, claimed = np.bincount(truth, minlength=count), np.bincount(predicted, minlength=count)
    hits, occurring = np.bincount(truth[right], minlength=count), support + claimed > 0
    likelihoods = probabilities[np.arange(len(truth)), truth].astype(np.float64)
    metrics: dict[str, Any] = {
        "accuracy": float(right.mean()),
        "macro_f1": float(np.mean(2 * hits[occurring] / (support + claimed)[occurring])),
        "majority": float(support.max() / len(truth)),
        "loss": float(-np.log(np.maximum(likelihoods, 1e-30)).mean()),
        "count": len(truth),
    }
    if count <= _MOST_CLASSES_IN_CONFUSION:
        matrix = np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)
        names = [label_name(label) for label in labels]
        rows = (dict(zip(names, row, strict=True)) for row in matrix.tolist())
        metrics["confusion"] = dict(zip(names, rows, strict=True))
    if groups is not None:
        bins = np.array(groups)
        metrics["by_size"] = {str(b): float(right[bins == b].mean()) for b in np.unique(bins)}
    return metrics


def score_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """The correlations are `None` where one side is constant. `mean_mse` is a constant guess's."""
    from scipy import stats

    truth, predicted = truth.astype(np.float64), predicted.astype(np.float64)
    varies = np.ptp(truth) > 0 and np.ptp(predicted) > 0
    return {
        "pearson": float(stats.pearsonr(truth, predicted).statistic) if varies else None,
        "spearman": float(stats.spearmanr(truth, predicted).statistic) if varies else None,
        "mse": float(np.mean((truth - predicted) ** 2)),
        "mean_mse": float(truth.var()),
        "count": len(truth),
    }
