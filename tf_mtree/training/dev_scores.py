"""Chooses the epoch on dev."""

import math
from typing import Any

import numpy as np

from tf_mtree.callbacks.base import Periodic
from tf_mtree.callbacks.calibration import calibrate, dev_outputs_of
from tf_mtree.callbacks.out_of_fold import own_fold_bag_scores
from tf_mtree.errors import InputError
from tf_mtree.model.prepared import Prepared
from tf_mtree.recipes.objective import TREE_LOSS, has_stalled
from tf_mtree.runs.checkpoint import Progress
from tf_mtree.training.dev_intervals import DevIntervals


class DevScores(Periodic):
    """Scores each epoch on dev, stops when there is no gain, and ends with the best one's weights.

    It calibrates the model on dev too, and scores dev out of fold. Later callbacks find each score
    in the logs, as `val_accuracy` and the like.

    Attributes:
        progress: The epochs so far.
        has_begun: Whether `fit` has come as far as this callback, and so has fitted the bag.
        interval_report: How the intervals were calibrated, once training has ended.
        diverged: Whether training ended on a NaN.
    """

    def __init__(self, data: Prepared, steps: int) -> None:
        super().__init__()
        self._data, self._steps, self.progress, self.diverged = data, steps, Progress(), False
        self.has_begun = False
        self.interval_report: dict[str, Any] = {}
        self._intervals = DevIntervals(data) if data.description.target.head.gives_score else None
        self._bag_scores: np.ndarray | None = None

    def is_done(self, model: Any) -> bool:
        """Whether patience has run out."""
        settings, objective = model.description.settings, model.description.objective
        steps = self._steps * (
            self._data.corpus.split.fold_count or 1
        )  # Each fold's model takes its own.
        return has_stalled(settings, objective, self.progress.history, steps)

    def on_train_begin(self, logs: Any = None) -> None:
        if self._data.dev.folds is not None:
            self._bag_scores = own_fold_bag_scores(self.model, self._data.dev)
        self.has_begun = True

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.model.stop_training |= not math.isfinite(float(logs["loss"]))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        description, data, before = self.model.description, self._data, self.progress
        objective, blend = description.objective, self.model.network.blend
        uncalibrated = dev_outputs_of(self.model, data.dev, self._bag_scores) if blend else None
        outputs = (
            uncalibrated.probabilities if uncalibrated else self.model.held_out_outputs(data.dev)
        )
        logs[f"val_{objective.name}"] = math.nan
        if not (math.isfinite(logs["loss"]) and np.isfinite(outputs).all()):
            self.diverged = self.model.stop_training = True
            return
        dev = description.metrics(data.dev, outputs, data.corpus.dev)
        if uncalibrated:
            calibrate(self.model, uncalibrated)
            outputs, own = blend.out_of_fold(uncalibrated), {TREE_LOSS: dev["loss"]}
            dev = description.metrics(data.dev, outputs, data.corpus.dev) | own
        if objective.name not in dev:
            raise InputError(
                f"{objective.name} is not computed for this data. Give another --metric."
            )
        history = [*before.history, {"loss": float(logs["loss"]), "dev": dev}]
        kept = self._intervals.after_epoch(before.for_intervals, outputs) if self._intervals else {}
        self.progress = Progress(history, before.best_epoch, before.best_weights, kept)
        if all(objective.merit(dev) > objective.merit(past["dev"]) for past in before.history):
            weights = {name: weight.numpy() for name, weight in self.model.network.learned.items()}
            self.progress = Progress(history, len(history), weights, kept)
        logs |= {f"val_{name}": value for name, value in dev.items() if isinstance(value, float)}
        self.model.stop_training |= self.is_done(self.model)

    def on_train_end(self, logs: Any = None) -> None:
        if self.progress.best_epoch and not self.diverged:
            self.keep_best()

    def keep_best(self) -> None:
        """Goes back to the best epoch's weights, and calibrates them."""
        for name, value in self.progress.best_weights.items():
            self.model.network.variables[name].assign(value)
        if self.model.network.blend:
            calibrate(self.model, dev_outputs_of(self.model, self._data.dev, self._bag_scores))
        if self._intervals and self.model.network.interval:
            self.interval_report = self._intervals.calibrate(
                self.model, self.progress.for_intervals
            )
