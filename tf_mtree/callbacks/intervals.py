"""Calibrates a model's intervals on validation data."""

from typing import Any

import numpy as np

from tf_mtree.callbacks.base import Refit
from tf_mtree.heads.conformal import fit_margins, interval_metrics, on_scale, parts_of

_MOST_LABELS = 10_000


class CalibrateIntervals(Refit):
    """Fits the widths of a model's intervals to its errors on the validation data, in each epoch.

    Without validation data it takes the intervals away, since they were those of other weights.
    """

    def lacks(self) -> str | None:
        return None if self.model.network.interval else "a model of scores with `coverage` set"

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_begin(epoch, logs)
        self.model.network.interval.calibrate(None)

    def refit(self) -> None:
        if self.validation_data is None:
            return
        view = self.model.network.view("answer", "interval_input")
        batches, truth, weights = self.model.run_labelled(
            "intervals", lambda trees: view(trees, training=False), self.validation_data
        )
        scores, vectors = (
            np.concatenate([x.reshape(-1, x.shape[-1]) for x in own])
            for own in zip(*batches, strict=True)
        )
        # A tree's nodes stay in one part.
        sizes = np.concatenate([np.full(len(x), x[0].size) for x, _ in batches])
        trees, given = np.arange(len(sizes)).repeat(sizes), weights > 0
        truth, parts = truth.reshape(-1)[given], parts_of(trees[given].tolist())
        calibrate_intervals(self.model, vectors[given], truth, scores[given, 0], parts)


def calibrate_intervals(
    model: Any, vectors: np.ndarray, truth: np.ndarray, scores: np.ndarray, parts: np.ndarray
) -> dict[str, Any]:
    """Fits the model's `Interval` to held-out labels, and to the scores that they were given.

    Returns the coverage that was `asked`, the `count` of labels and, if those were enough, their
    own intervals' metrics.
    """
    head, layer = model.head, model.network.interval
    some = np.random.default_rng(0).permutation(len(truth))[:_MOST_LABELS]
    truth, centres = truth[some], on_scale(head, scores[some])
    errors = np.abs(on_scale(head, truth) - centres)
    layer.calibrate(margins := fit_margins(vectors[some], errors, parts[some], layer.coverage))
    report = {"asked": layer.coverage, "count": len(truth)}
    if margins is None:
        return report
    ends = centres[:, None] + margins.held_out[:, None] * [-1, 1]
    return report | interval_metrics(head, truth, np.exp(ends) if head.logarithmic else ends)
