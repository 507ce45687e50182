"""One `fit` of a run's model, from its checkpoint to its results."""

import contextlib
import logging
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.jsonl import json_line
from tf_mtree.layers import Bidirectional, Recursive, fusing
from tf_mtree.layers.loop import has_gpu
from tf_mtree.models.heads import count_parameters
from tf_mtree.runs import folder as files
from tf_mtree.runs.checkpoint import Progress, load_checkpoint
from tf_mtree.tasks.baselines import baselines
from tf_mtree.tasks.metrics import last_gain
from tf_mtree.tasks.registry import TASKS
from tf_mtree.tasks.repeats import scored
from tf_mtree.training.callbacks import Averages, DevScores, Record
from tf_mtree.training.distributed import DistributedFit
from tf_mtree.training.epochs import Epochs
from tf_mtree.training.prepared import Prepared
from tf_mtree.training.tree_model import TreeModel

log = logging.getLogger(__name__)


class Trainer:
    """An epoch's numbers depend only on the seed and the checkpoint before it."""

    def __init__(
        self, data: Prepared, folder: Path, strategy: tf.distribute.Strategy | None
    ) -> None:
        self.data, self.folder, self.strategy = data, folder, strategy
        self.settings = settings = data.description.settings
        keras.utils.set_random_seed(data.seed)
        with strategy.scope() if strategy else contextlib.nullcontext():
            self.model = model = TreeModel.for_data(data, settings)
        self.epochs = Epochs(data.train, settings.batch_size, settings.max_nodes, data.seed)
        self.scores = DevScores(data, self.epochs.steps, Progress())
        # The order of the checkpoint's arrays. What follows from the settings is not among them.
        seeds = [v for v in model.non_trainable_variables if v.name == "seed_generator_state"]
        derived = ("decay", "learning_rate") if settings.decay_epochs else ("decay",)
        slots = [v for v in model.optimizer.variables if v.name not in derived]
        self.state = [*model.trainable_weights, *seeds, *slots]

    def path(self) -> str:
        """Where and how the trees will be computed."""
        kinds = (Recursive, Bidirectional)
        trees: Any = [
            getattr(x, "forward_layer", x) for x in self.model.layers if isinstance(x, kinds)
        ]
        if trees and fusing.is_chosen(trees[0].use_fused, trees[0].cell):
            threads = f"{fusing.cores()} threads" if fusing.cores() > 1 else "1 thread"
            return f"on the CPU ({threads}), in the fused kernel"
        loop = "the XLA loop" if self.settings.xla else "the plain loop"
        return f"on the {'GPU' if has_gpu() else 'CPU'}, in {loop if trees else 'stock layers'}"

    def restore(self, folder: Path) -> None:
        """Goes on from a folder's checkpoint, if it has one."""
        if (path := folder / files.CHECKPOINT).exists():
            self.scores.progress = load_checkpoint(path, self.state)
            if (done := len(self.scores.progress.history)) > self.settings.epochs:
                raise InputError(f"it already has {done} epochs. Ask for more.", str(folder))
            log.info(f"Resuming after epoch {done}.")

    def fit(self, writes: bool) -> None:
        """Runs the epochs that are left."""
        model, scores, epochs = self.model, self.scores, self.settings.epochs
        done, data = len(scores.progress.history), self.epochs.dataset
        callbacks = [
            self.epochs,
            scores,
            Record(scores, self.state, self.folder if writes else None),
        ]
        if scores.is_done(model):
            return
        if self.strategy:
            model.plan_decay(self.epochs.steps, epochs, done)
            DistributedFit(model, self.strategy).fit(data, epochs, [Averages(), *callbacks], done)
        else:
            model.fit(data, epochs=epochs, initial_epoch=done, callbacks=callbacks, verbose=0)
        done = len(scores.progress.history)
        if scores.diverged:
            kept = f"The checkpoint of epoch {done} is kept. " if done else ""
            raise InputError(
                f"training diverged in epoch {done + 1}: the loss or the outputs are NaN. "
                f"{kept}Try a lower --learning-rate.",
                str(self.folder),
            )
        if done < epochs:
            devs = [epoch["dev"] for epoch in scores.progress.history]
            gain = last_gain(model.description.objective, devs)
            log.info(f"Stopping: dev has hardly improved since epoch {gain}.")

    def save_best_model(self) -> None:
        """Goes back to the best epoch's weights, calibrates them, and writes the model."""
        model, data = self.model, self.data
        for weight, value in zip(
            model.trainable_weights, self.scores.progress.best_weights, strict=True
        ):
            weight.assign(value)
        model.views.calibrate(data.labelled_train, data.dev)
        # The optimizer's slots are the last epoch's, and twice the size of the rest.
        bare = TreeModel(model.input, model.output, description=model.description)
        with files.replacing(self.folder / files.MODEL) as partial:
            bare.save(partial)

    def finish(self, score_test: bool) -> dict[str, Any]:
        """Writes the results. `metrics.json` comes last, and marks the run as finished."""
        self.save_best_model()
        model, data, about, progress = (
            self.model,
            self.data,
            self.data.description,
            self.scores.progress,
        )
        split = data.corpus.split
        metrics = {
            "parameters": count_parameters(model),
            "best_epoch": progress.best_epoch,
            "epochs": len(progress.history),
            "train_count": data.train.size,
            "dev": scored(about, data.dev, model.outputs_of(data.dev), data.corpus.dev, split),
        }
        if TASKS[about.task].own_data:
            metrics["baselines"] = baselines(data.labelled_train(), data.dev)
        if score_test and data.test:
            outputs, examples = model.outputs_of(data.test), data.corpus.test
            metrics["test"] = scored(about, data.test, outputs, examples, split)
            predictions = about.predictions(
                about.by_example(data.test, outputs, examples), examples
            )
            with files.replacing(self.folder / files.PREDICTIONS) as partial:
                text = "".join(json_line(prediction) + "\n" for prediction in predictions)
                partial.write_text(text, encoding="utf-8")
        files.write_json(self.folder / files.METRICS, metrics)
        return metrics
