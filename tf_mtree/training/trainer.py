"""The procedure of `train`: one `fit` that chooses its epoch on dev. It needs no folder."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.callbacks import FitBag
from tf_mtree.callbacks.shuffling import Reshuffle
from tf_mtree.engine.kernel import fusing
from tf_mtree.engine.modes import has_gpu
from tf_mtree.errors import InputError
from tf_mtree.evaluation.baselines import Labelled, baseline_scores
from tf_mtree.evaluation.repeats import scored
from tf_mtree.model.pacing import callback_list
from tf_mtree.model.prepared import Prepared
from tf_mtree.model.tree_model import TreeModel
from tf_mtree.part import fresh
from tf_mtree.recipes.objective import last_gain
from tf_mtree.recipes.settings import Settings
from tf_mtree.runs.checkpoint import load_checkpoint
from tf_mtree.tasks.registry import TASKS
from tf_mtree.training.dev_scores import DevScores
from tf_mtree.training.distributed import DistributedFit
from tf_mtree.training.recording import ShowProgress

log = logging.getLogger(__name__)


def untrained(data: Prepared, settings: Settings, seed: int) -> TreeModel:
    """Returns a new model. A cell given as an object is copied, so no two runs share weights."""
    return TreeModel.for_data(data, settings.changed({"cell": fresh(settings.cell)}), seed)


def _procedure(model: TreeModel, data: Prepared) -> tuple[tf.data.Dataset, DevScores, list[Any]]:
    """Returns the batches and callbacks that make `fit` train as `train` does, and the scorer."""
    batches = model.epoch_batches(data.train)
    scores = DevScores(data, batches.steps)
    bag = [FitBag(always=True)] if model.has_bag else []  # `scores` calibrates it.
    return batches.dataset, scores, [*bag, Reshuffle(batches), scores]


def fit_on_dev(model: TreeModel, data: Prepared, callbacks: Any = None, **options: Any) -> Any:
    """Calls `model.fit` with these options, as `train` would, and returns its history."""
    dataset, _, own = _procedure(model, data)
    options = {"epochs": model.require_description().settings.epochs} | options
    return model.fit(dataset, callbacks=[*own, *callback_list(callbacks)], **options)


class Trainer:
    """Trains a new model on prepared data, from the start or from a checkpoint, and scores it.

    An epoch's numbers depend only on the seed and the checkpoint before it.

    Attributes:
        model: When `fit` has ended, it has the best epoch's weights.
        scores: Has the epochs so far.
    """

    def __init__(self, data: Prepared, strategy: tf.distribute.Strategy | None = None) -> None:
        self._data, self._strategy, self._settings = data, strategy, data.description.settings
        with strategy.scope() if strategy else contextlib.nullcontext():
            self.model = untrained(data, self._settings, data.seed)
        self._dataset, self.scores, self._callbacks = _procedure(self.model, data)

    def path(self) -> str:
        """Says in words where and how the trees will be computed."""
        layer = self.model.network.tree_layer
        if layer and fusing.is_chosen(layer.use_fused, layer.cell):
            threads = f"{fusing.cores()} threads" if fusing.cores() > 1 else "1 thread"
            return f"on the CPU ({threads}), in the fused kernel"
        loop = "the XLA loop" if self._settings.xla else "the plain loop"
        return f"on the {'GPU' if has_gpu() else 'CPU'}, in {loop if layer else 'stock layers'}"

    def restore(self, checkpoint: Path) -> None:
        """Goes on from a checkpoint, if there is one."""
        if checkpoint.exists():
            optimizer = self.model.own_optimizer()
            self.scores.progress = load_checkpoint(checkpoint, self.model.network, optimizer)
            if (done := len(self.scores.progress.history)) > self._settings.epochs:
                cause = f"it already has {done} epochs. Ask for more."
                raise InputError(cause, str(checkpoint.parent))
            log.info(f"Resuming after epoch {done}.")

    def fit(self, callbacks: Sequence[keras.callbacks.Callback] = (), place: str = "") -> None:
        """Runs the epochs that are left. `place` names the run in an error."""
        model, scores, data = self.model, self.scores, self._dataset
        done = len(scores.progress.history)
        epochs = done if scores.is_done(model) else self._settings.epochs
        callbacks = [*self._callbacks, *callbacks, ShowProgress(scores)]
        if self._strategy:
            DistributedFit(model, self._strategy).fit(data, epochs, callbacks, done)
        else:
            model.fit(data, epochs=epochs, initial_epoch=done, callbacks=callbacks, verbose=0)
        devs = [epoch["dev"] for epoch in scores.progress.history]
        if scores.diverged:
            kept = f"The checkpoint of epoch {len(devs)} is kept. " if devs and place else ""
            raise InputError(
                f"training diverged in epoch {len(devs) + 1}: the loss or the outputs are NaN. "
                f"{kept}Try a lower --learning-rate.",
                place,
            )
        if len(devs) < epochs and scores.is_done(model):
            gain = last_gain(self._data.description.objective, devs)
            log.info(f"Stopping: dev has hardly improved since epoch {gain}.")

    def results(self, score_test: bool) -> tuple[dict[str, Any], Iterator[Any] | None]:
        """Returns the run's metrics and, if it scores a test split, the predictions for that."""
        model, data, description = self.model, self._data, self._data.description
        split, progress = data.corpus.split, self.scores.progress
        folds, outputs = data.corpus.folds, model.held_out_outputs(data.dev)
        metrics = {
            "parameters": model.network.count_parameters(),
            "best_epoch": progress.best_epoch,
            "epochs": len(progress.history),
            "train_count": data.train.size,
            "metric": description.objective.name,
            "dev": scored(description, data.dev, outputs, data.corpus.dev, split),
        } | ({} if folds is None else {"folds": split.fold_count})
        if model.network.interval:
            metrics["intervals"] = self.scores.interval_report
        score_test = score_test and bool(data.test)
        if TASKS[description.task].own_data:
            splits = {
                "train": Labelled(data.corpus.sample, data.labelled_train()),
                "dev": Labelled(data.corpus.dev, data.dev),
            } | ({"test": Labelled(data.corpus.test, data.test)} if score_test else {})
            fields = data.training_data.read_fields
            simple = baseline_scores(description, splits, fields, model.class_weights, folds)
            metrics["baselines"] = simple["dev"]
            metrics |= {"test_baselines": simple["test"]} if score_test else {}
        if not score_test:
            return metrics, None
        examples, rows = data.corpus.test, model.outputs_and_intervals(data.test)
        metrics["test"] = scored(description, data.test, rows[0], examples, split, rows[1])
        outputs, intervals = (description.by_example(data.test, x, examples) for x in rows)
        return metrics, description.predictions(outputs, examples, intervals=intervals)
