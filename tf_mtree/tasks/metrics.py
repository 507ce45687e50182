"""Scores predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_mtree.data.labels import label_name
from tf_mtree.models.settings import Settings
from tf_mtree.trees.tree import Example, Label, place_of

_MOST_CLASSES_IN_CONFUSION = 200
_LEAST_LOSS_GAIN = 0.002
# An epoch of a small corpus is too few steps to tell that learning has stopped.
_LEAST_PATIENT_STEPS = 150


def last_gain(objective: str, epochs: Sequence[dict[str, Any]]) -> int:
    """The last epoch, from 1, that raised the objective, or kept it and clearly cut the loss."""
    gain, best = 0, (-np.inf, -np.inf)
    for epoch, metrics in enumerate(epochs, 1):
        if (now := merit(objective, metrics)) > (best[0], best[1] + _LEAST_LOSS_GAIN):
            gain, best = epoch, now
    return gain


def has_stalled(settings: Settings, objective: str, history: Sequence[Any], steps: int) -> bool:
    """Whether to stop early, given each epoch's `loss` and `dev` so far and the steps in one."""
    if not (settings.patience and history):
        return False
    idle = len(history) - last_gain(objective, [epoch["dev"] for epoch in history])
    loss, dev = history[-1]["loss"], history[-1]["dev"]
    # A model that fits training no better than dev is on a plateau, and may yet come off it.
    dev_loss = dev["loss"] if "loss" in dev else dev["mse"] / (dev["mean_mse"] or 1)
    has_learned = loss < 0.8 * dev_loss or dev_loss < 0.02
    patience = max(settings.patience, 0 if has_learned else settings.plateau_patience)
    return idle >= max(patience, _LEAST_PATIENT_STEPS // steps)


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
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    predicted = probabilities.argmax(axis=1)
    right, names = predicted == truth, [label_name(label) for label in labels]
    occurring = np.union1d(truth, predicted)
    precision, recall, f1, support = precision_recall_fscore_support(
        truth, predicted, labels=occurring, zero_division=0
    )
    likelihoods = probabilities[np.arange(len(truth)), truth].astype(np.float64)
    metrics: dict[str, Any] = {
        "accuracy": float(right.mean()),
        "macro_f1": float(f1.mean()),
        "majority": float(support.max() / len(truth)),
        "loss": float(-np.log(np.maximum(likelihoods, 1e-30)).mean()),
        "count": len(truth),
    }
    if len(names) <= _MOST_CLASSES_IN_CONFUSION:
        matrix = confusion_matrix(truth, predicted, labels=range(len(names)))
        rows = (dict(zip(names, row, strict=True)) for row in matrix.tolist())
        metrics["confusion"] = dict(zip(names, rows, strict=True))
        metrics["per_class"] = {
            names[index]: {"precision": float(p), "recall": float(r), "count": int(n)}
            for index, p, r, n in zip(occurring, precision, recall, support, strict=True)
        }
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


def mistakes(
    packed: Any, outputs: np.ndarray, examples: Sequence[Example], count: int
) -> list[Any]:
    """The wrong answers that gave the truth the least probability, or the scores furthest off."""
    (truth, given), labels, rows = packed.truth(), packed.target.labels, np.arange(len(outputs))
    if labels is None:
        badness = np.abs(outputs[:, 0] - truth)
    else:
        badness, given = -outputs[rows, truth], given & (outputs.argmax(1) != truth)
    sizes = packed.longest if packed.target.per_node else np.ones(packed.size, int)
    ends, found = np.cumsum(sizes), []
    for row in rows[given][np.argsort(-badness[given], kind="stable")[:count]]:
        position = int(np.searchsorted(ends, row, side="right"))
        example: Any = examples[position]
        mistake = {"place": place_of(example, position), "id": example.id}
        if packed.target.per_node:
            node = int(row - ends[position] + sizes[position])
            mistake |= {"node": node, "token": example.tokens[node]}
        if labels is None:
            mistake |= {"label": float(truth[row]), "predicted": float(outputs[row, 0])}
        else:
            mistake |= {"label": labels[truth[row]], "predicted": labels[outputs[row].argmax()]}
            mistake["probability"] = float(outputs[row].max())
        found.append(mistake)
    return found
