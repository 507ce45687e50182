"""What happens round the epochs of `fit`: averaging, scoring on dev, stopping and saving."""

import logging
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tf_mtree.data.packing import Packed
from tf_mtree.errors import InputError
from tf_mtree.models.optimizer import FusedOptimizer
from tf_mtree.runs import folder as files
from tf_mtree.runs.checkpoint import Progress, save_checkpoint
from tf_mtree.tasks.metrics import has_stalled, merit
from tf_mtree.training.prepared import Prepared

log = logging.getLogger(__name__)


def own_optimizer(model: keras.Model) -> FusedOptimizer | None:
    """The model's optimizer, also inside a loss scaler, unless the user has given it another."""
    optimizer = getattr(model, "optimizer", None)
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    return optimizer if isinstance(optimizer, FusedOptimizer) else None


class Averages(keras.callbacks.Callback):
    """Between epochs the weights hold their moving averages, for validation and other callbacks."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if optimizer := own_optimizer(self.model):
            optimizer.take_back(self.model.trainable_weights)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()

    def on_test_begin(self, logs: Any = None) -> None:
        if optimizer := own_optimizer(self.model):
            optimizer.lend_averages(self.model.trainable_weights)


class Calibration(keras.callbacks.Callback):
    """Calibrates the weights that training ends with. It goes after all other callbacks."""

    def __init__(self, train: Callable[[], Packed], dev: Packed) -> None:
        super().__init__()
        self._train, self._dev = train, dev

    def on_train_end(self, logs: Any = None) -> None:
        self.model.views.calibrate(self._train, self._dev)


class DevScores(keras.callbacks.Callback):
    """Scores each epoch on dev, keeps the best one's weights, and stops when there is no gain.

    Attributes:
        progress: The epochs so far.
        diverged: Whether training ended on a NaN.
    """

    def __init__(self, data: Prepared, steps: int, progress: Progress) -> None:
        super().__init__()
        self._data, self._steps, self.progress, self.diverged = data, steps, progress, False

    def is_done(self, model: Any) -> bool:
        """Whether patience has run out."""
        about = model.description
        return has_stalled(about.settings, about.objective, self.progress.history, self._steps)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.model.stop_training |= not math.isfinite(float(logs["loss"]))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        about, data, before = self.model.description, self._data, self.progress
        outputs, name = self.model.outputs_of(data.dev), about.objective
        logs[f"val_{name}"] = math.nan
        if not (math.isfinite(logs["loss"]) and np.isfinite(outputs).all()):
            self.diverged = self.model.stop_training = True
            return
        dev = about.metrics(data.dev, outputs, data.corpus.dev)
        history = [*before.history, {"loss": float(logs["loss"]), "dev": dev}]
        self.progress = Progress(history, before.best_epoch, before.best_weights)
        if all(merit(name, dev) > merit(name, past["dev"]) for past in before.history):
            weights = [weight.numpy() for weight in self.model.trainable_weights]
            self.progress = Progress(history, len(history), weights)
        logs[f"val_{name}"] = math.nan if dev[name] is None else dev[name]
        self.model.stop_training |= self.is_done(self.model)


class Record(keras.callbacks.Callback):
    """Shows progress and, given a folder, writes the checkpoint and the TensorBoard log."""

    def __init__(self, scores: DevScores, state: list[Any], folder: Path | None) -> None:
        super().__init__()
        self._scores, self._state, self._folder = scores, state, folder

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        hidden = not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO))
        steps = self.params["steps"]
        self._bar = tqdm(desc=f"Epoch {epoch + 1}", total=steps, leave=False, disable=hidden)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.set_postfix(loss=f"{float(logs['loss']):.4f}", refresh=False)
        self._bar.update(min(batch + 1, self._bar.total or math.inf) - self._bar.n)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._bar.close()
        if self._scores.diverged:
            return
        progress, name = self._scores.progress, self.model.description.objective
        if self._folder:
            if optimizer := own_optimizer(self.model):
                optimizer.take_back(self.model.trainable_weights)
            save_checkpoint(self._folder / files.CHECKPOINT, self._state, progress)
            splits = {"train": {"loss": logs["loss"]}, "dev": progress.history[-1]["dev"]}
            _log_to_tensorboard(self._folder / files.LOGS, epoch + 1, splits)
        best = " (best)" if progress.best_epoch == epoch + 1 else ""
        score = logs[f"val_{name}"]
        log.info(f"Epoch {epoch + 1}: loss {logs['loss']:.4f}, dev {name} {score:.4f}{best}")


def _log_to_tensorboard(folder: Path, epoch: int, splits: dict[str, dict[str, Any]]) -> None:
    try:
        writer = tf.summary.create_file_writer(str(folder))
        with writer.as_default(epoch):
            for split, metrics in splits.items():
                for name, value in metrics.items():
                    if isinstance(value, float):  # As a double, which a huge error needs.
                        tf.summary.scalar(f"{split}/{name}", tf.constant(value, tf.float64))
        writer.close()
    except tf.errors.OpError as error:
        cause = f"it cannot be written ({error.message}). Make room, and give --resume."
        raise InputError(cause, str(folder)) from None
