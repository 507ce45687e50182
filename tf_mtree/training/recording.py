"""What a run shows and writes while it trains."""

import logging
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tqdm import tqdm

from tf_mtree.callbacks.base import Periodic
from tf_mtree.errors import InputError
from tf_mtree.formats.documents.jsonl import json_line
from tf_mtree.model.tree_model import TreeModel
from tf_mtree.runs import folder as files
from tf_mtree.runs.checkpoint import save_checkpoint
from tf_mtree.training.dev_scores import DevScores

log = logging.getLogger(__name__)


class ShowProgress(Periodic):
    """Shows a progress bar on a terminal, and logs a line for each epoch."""

    def __init__(self, scores: DevScores) -> None:
        super().__init__()
        self._scores = scores

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        hidden = not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO))
        steps = self.params["steps"]
        self._bar = tqdm(desc=f"Epoch {epoch + 1}", total=steps, leave=False, disable=hidden)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.set_postfix(loss=f"{float(logs['loss']):.4f}", refresh=False)
        self._bar.update(min(batch + 1, self._bar.total or math.inf) - self._bar.n)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._bar.close()
        if not self._scores.diverged:
            name = self.model.description.objective.name
            best = " (best)" if self._scores.progress.best_epoch == epoch + 1 else ""
            score = logs[f"val_{name}"]
            log.info(f"Epoch {epoch + 1}: loss {logs['loss']:.4f}, dev {name} {score:.4f}{best}")


class WriteRun(keras.callbacks.Callback):
    """Writes the checkpoint and the TensorBoard log after each epoch, and the rest when asked."""

    def __init__(self, folder: Path, scores: DevScores) -> None:
        super().__init__()
        self._folder, self._scores = folder, scores

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._scores.diverged:
            return
        progress, path = self._scores.progress, self._folder / files.CHECKPOINT
        save_checkpoint(path, self.model.network, self.model.own_optimizer(), progress)
        self._log(epoch + 1, {"train": {"loss": logs["loss"]}, "dev": progress.history[-1]["dev"]})

    def write_model(self) -> None:
        """Saves the model without its optimizer, whose state is the last epoch's, and large."""
        bare = TreeModel(self.model.network, self.model.description)
        bare.class_weights = self.model.class_weights
        with files.replacing(self._folder / files.MODEL) as partial:
            bare.save(partial)

    def write_results(self, metrics: dict[str, Any], predictions: Iterable[Any] | None) -> None:
        """Writes the predictions and then `metrics.json`, which marks the run as finished."""
        if predictions is not None:
            path = self._folder / files.PREDICTIONS
            with files.replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
                file.writelines(json_line(prediction) + "\n" for prediction in predictions)
        files.write_json(self._folder / files.METRICS, metrics)

    def _log(self, epoch: int, splits: dict[str, dict[str, Any]]) -> None:
        folder = self._folder / files.LOGS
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
