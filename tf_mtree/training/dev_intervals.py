"""Calibrates a run's intervals on dev, without the flattery of an epoch that dev has chosen."""

from typing import Any

import numpy as np

from tf_mtree.callbacks.intervals import calibrate_intervals
from tf_mtree.data.domain.node_types import group_key
from tf_mtree.heads.conformal import parts_of
from tf_mtree.model.prepared import Prepared

Kept = dict[str, np.ndarray]  # `scores` for each label, and `merits` for each part of dev.


class DevIntervals:
    """Keeps each fifth of dev's scores from the epoch that was best on the other four fifths."""

    def __init__(self, data: Prepared) -> None:
        self._data, (truth, self._given) = data, data.dev.truth()
        self._truth = truth[self._given]
        groups: Any = [group_key(example, row) for row, example in enumerate(data.corpus.dev)]
        groups = groups if data.dev.folds is None else data.dev.folds.tolist()
        owners = np.arange(data.dev.size).repeat(
            data.dev.longest if data.dev.target.per_node else 1
        )
        self._parts = parts_of([groups[owner] for owner in owners[self._given]])

    def after_epoch(self, before: Kept, outputs: np.ndarray) -> Kept:
        """Returns what to keep, given what was kept so far and this epoch's outputs on dev."""
        if not (count := self._parts.max() + 1) > 1:
            return {}
        description, outputs = self._data.description, outputs[self._given]
        kept = {"scores": outputs[:, 0], "merits": np.full((count, 2), -np.inf)} | before
        kept = {name: values.copy() for name, values in kept.items()}
        for part in range(count):
            own = self._parts == part
            metrics = description.target.head.metrics(self._truth[~own], outputs[~own])
            if (merit := description.objective.merit(metrics)) > tuple(kept["merits"][part]):
                kept["merits"][part], kept["scores"][own] = merit, outputs[own, 0]
        return kept

    def calibrate(self, model: Any, kept: Kept) -> dict[str, Any]:
        """Fits the model's intervals to the errors of the scores that were kept, and reports."""
        if not kept:
            return {"asked": model.network.interval.coverage, "count": 0}
        runner = model.stage_runner("interval_input")
        vectors = runner.rows(self._data.dev, model.network.per_node)[self._given]
        return calibrate_intervals(model, vectors, self._truth, kept["scores"], self._parts)
