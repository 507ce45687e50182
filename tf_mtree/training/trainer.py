"""The epoch loop: fit, score on dev, checkpoint."""

import contextlib
import logging
import math
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tf_mtree.data.pipeline import batches
from tf_mtree.errors import InputError
from tf_mtree.formats.jsonl import json_line
from tf_mtree.models.network import count_parameters
from tf_mtree.models.settings import Settings
from tf_mtree.tasks.metrics import last_gain, merit
from tf_mtree.tasks.registry import TASKS
from tf_mtree.training import folder as files
from tf_mtree.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from tf_mtree.training.compiling import compile_network
from tf_mtree.training.distributed import DistributedFit
from tf_mtree.training.predictor import Predictor
from tf_mtree.training.prepared import Prepared

log = logging.getLogger(__name__)

# An epoch of a small corpus is too few steps to tell that learning has stopped.
_LEAST_PATIENT_STEPS = 150


def has_stalled(settings: Settings, data: Prepared, devs: list[dict[str, Any]]) -> bool:
    """Whether to stop early, given the dev metrics of each epoch so far."""
    steps = math.ceil(data.train.size / settings.batch_size)
    patience = max(settings.patience, _LEAST_PATIENT_STEPS // steps)
    idle = len(devs) - last_gain(TASKS[data.job.task].objective, devs)
    return bool(settings.patience) and idle >= patience


class _Bar(keras.callbacks.Callback):
    def __init__(self, bar: tqdm) -> None:
        super().__init__()
        self.bar = bar

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        loss = float(logs["loss"])
        self.bar.set_postfix(loss=f"{loss:.4f}", refresh=False)
        self.bar.update(min(batch + 1, self.bar.total) - self.bar.n)
        self.model.stop_training = not math.isfinite(loss)


class Trainer:
    """Trains one model. An epoch's numbers depend only on the seed and the checkpoint before it."""

    def __init__(
        self,
        data: Prepared,
        settings: Settings,
        folder: Path,
        strategy: tf.distribute.Strategy | None,
        writes: bool,
    ) -> None:
        self.data, self.settings, self.folder, self.writes = data, settings, folder, writes
        self.task = TASKS[data.job.task]
        keras.utils.set_random_seed(data.job.seed)
        with strategy.scope() if strategy else contextlib.nullcontext():
            self.network = data.network(settings)
            compile_network(self.network, settings, data.train.size)
        trainee = self.network.trainee
        self.distributed = DistributedFit(trainee, strategy) if strategy else None
        self.predictor = Predictor(self.network.model, self.task, data.target)
        self.weights = trainee.trainable_weights
        seeds = [v for v in trainee.non_trainable_variables if v.name == "seed_generator_state"]
        self.state = [*self.weights, *seeds, *trainee.optimizer.variables]
        self.progress = Progress()

    def restore(self) -> None:
        """Goes on from the folder's checkpoint, if it has one."""
        if (path := self.folder / files.CHECKPOINT).exists():
            self.progress = load_checkpoint(path, self.state)
            log.info(f"Resuming after epoch {len(self.progress.history)}.")

    def fit(self) -> None:
        """Runs the epochs that are left."""
        progress, objective = self.progress, self.task.objective
        for epoch in range(len(progress.history) + 1, self.settings.epochs + 1):
            devs = [past["dev"] for past in progress.history]
            if has_stalled(self.settings, self.data, devs):
                gain = last_gain(objective, devs)
                log.info(f"Stopping: dev has hardly improved since epoch {gain}.")
                break
            loss = self._epoch(epoch)
            with self.network.trainee.optimizer.averaged(self.weights):
                outputs = self.predictor.outputs(self.data.dev)
                weights = [weight.numpy() for weight in self.weights]
            if not (math.isfinite(loss) and np.isfinite(outputs).all()):
                kept = f"The checkpoint of epoch {epoch - 1} is kept. " if epoch > 1 else ""
                raise InputError(
                    f"training diverged in epoch {epoch}: the loss or the outputs are NaN. "
                    f"{kept}Try a lower --learning-rate.",
                    str(self.folder),
                )
            dev = self.predictor.metrics(self.data.dev, outputs, self.data.corpus.dev)
            history = [*progress.history, {"loss": loss, "dev": dev}]
            if all(merit(objective, dev) > merit(objective, past) for past in devs):
                progress = Progress(history, epoch, weights)
            else:
                progress = Progress(history, progress.best_epoch, progress.best_weights)
            self.progress = progress
            if self.writes:
                save_checkpoint(self.folder / files.CHECKPOINT, self.state, progress)
                self._log_to_tensorboard(epoch, {"train": {"loss": loss}, "dev": dev})
            value = math.nan if dev[objective] is None else dev[objective]
            best = " (best)" if progress.best_epoch == epoch else ""
            log.info(f"Epoch {epoch}: loss {loss:.4f}, dev {objective} {value:.4f}{best}")

    def _epoch(self, epoch: int) -> float:
        settings, train = self.settings, self.data.train
        seed = self.data.job.seed * 100_003 + epoch
        data = batches(train, settings.batch_size, settings.max_nodes, shuffle=True, seed=seed)
        if self.distributed:
            return self.distributed.epoch(data)
        steps = math.ceil(train.size / settings.batch_size)
        hidden = not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO))
        with tqdm(desc=f"Epoch {epoch}", total=steps, leave=False, disable=hidden) as bar:
            history = self.network.trainee.fit(
                data, verbose=0, shuffle=False, callbacks=[_Bar(bar)]
            )
        return float(history.history["loss"][0])

    def _log_to_tensorboard(self, epoch: int, splits: dict[str, dict[str, Any]]) -> None:
        try:
            writer = tf.summary.create_file_writer(str(self.folder / files.LOGS))
            with writer.as_default(epoch):
                for split, metrics in splits.items():
                    for name, value in metrics.items():
                        if isinstance(value, float):
                            tf.summary.scalar(f"{split}/{name}", value)
            writer.close()
        except tf.errors.OpError as error:
            cause = f"it cannot be written ({error.message}). Make room, and give --resume."
            raise InputError(cause, str(self.folder / files.LOGS)) from None

    def save_best_model(self) -> None:
        """Goes back to the best epoch's weights, and writes the model."""
        for weight, value in zip(self.weights, self.progress.best_weights, strict=True):
            weight.assign(value)
        with files.replacing(self.folder / files.MODEL) as partial:
            self.network.model.save(partial)

    def finish(self, score_test: bool) -> dict[str, Any]:
        """Writes the results. `metrics.json` comes last, and marks the run as finished."""
        self.save_best_model()
        best, data = self.progress.best_epoch, self.data
        metrics = {
            "parameters": count_parameters(self.network.model),
            "best_epoch": best,
            "epochs": len(self.progress.history),
            "train_count": data.train.size,
            "dev": self.progress.history[best - 1]["dev"],
        }
        if score_test and data.test:
            outputs = self.predictor.outputs(data.test)
            metrics["test"] = self.predictor.metrics(data.test, outputs, data.corpus.test)
            predictions = self.predictor.predictions(data.test, outputs, data.corpus.test)
            with files.replacing(self.folder / files.PREDICTIONS) as partial:
                text = "".join(json_line(prediction) + "\n" for prediction in predictions)
                partial.write_text(text, encoding="utf-8")
        files.write_json(self.folder / files.METRICS, metrics)
        return metrics
