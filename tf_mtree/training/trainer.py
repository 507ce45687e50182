"""The procedure of `train`: one `fit` that chooses its epoch on dev. It needs no folder."""

import contextlib
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.errors import InputError
from tf_mtree.evaluation.baselines import Labelled, baselines
from tf_mtree.evaluation.repeats import scored
from tf_mtree.layers import fusing
from tf_mtree.layers.loop import has_gpu
from tf_mtree.model.calibrating import held_out_outputs
from tf_mtree.model.epochs import Epochs
from tf_mtree.model.prepared import Prepared
from tf_mtree.model.recipe import own_optimizer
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
    """With a copy of a cell that is given as an object, so that no two runs share weights."""
    return TreeModel.for_data(data, settings.changed({"cell": fresh(settings.cell)}), seed)


def batches_and_scores(model: TreeModel, data: Prepared) -> tuple[Epochs, DevScores]:
    """The two callbacks that make `fit` the procedure of `train`."""
    assert model.description
    settings = model.description.settings
    epochs = Epochs(
        data.train,
        settings.batch_size,
        settings.max_nodes,
        shuffle=True,
        padded=model.is_distributed(),
    )
    return epochs, DevScores(data, epochs.steps)


class Trainer:
    """An epoch's numbers depend only on the seed and the checkpoint before it.

    Attributes:
        model: When `fit` has ended, it has the best epoch's weights.
        scores: Has the epochs so far.
    """

    def __init__(self, data: Prepared, strategy: tf.distribute.Strategy | None = None) -> None:
        self._data, self._strategy, self._settings = data, strategy, data.description.settings
        with strategy.scope() if strategy else contextlib.nullcontext():
            self.model = untrained(data, self._settings, data.seed)
        self._epochs, self.scores = batches_and_scores(self.model, data)

    def path(self) -> str:
        """Where and how the trees will be computed."""
        layer = self.model.network.tree_layer
        if layer and fusing.is_chosen(layer.use_fused, layer.cell):
            threads = f"{fusing.cores()} threads" if fusing.cores() > 1 else "1 thread"
            return f"on the CPU ({threads}), in the fused kernel"
        loop = "the XLA loop" if self._settings.xla else "the plain loop"
        return f"on the {'GPU' if has_gpu() else 'CPU'}, in {loop if layer else 'stock layers'}"

    def restore(self, checkpoint: Path) -> None:
        """Goes on from a checkpoint, if there is one."""
        if checkpoint.exists():
            optimizer = own_optimizer(self.model)
            self.scores.progress = load_checkpoint(checkpoint, self.model.network, optimizer)
            if (done := len(self.scores.progress.history)) > self._settings.epochs:
                cause = f"it already has {done} epochs. Ask for more."
                raise InputError(cause, str(checkpoint.parent))
            log.info(f"Resuming after epoch {done}.")

    def fit(self, callbacks: Sequence[keras.callbacks.Callback] = (), place: str = "") -> None:
        """Runs the epochs that are left. `place` names the run in an error."""
        model, scores, data = self.model, self.scores, self._epochs.dataset
        done = len(scores.progress.history)
        epochs = done if scores.is_done(model) else self._settings.epochs
        callbacks = [self._epochs, scores, *callbacks, ShowProgress(scores)]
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

    def _baselines(self) -> dict[str, Any]:
        data, about, fields = self._data, self._data.description, self._data.survey.read_fields
        if own := TASKS[about.task].baselines:
            found = own(data.corpus.dev, truth := data.dev.truth()[0], about.target.head)
            if about.reading.encoder:
                found["encoder"] = about.target.head.metrics(truth, data.dev.means())
            return {name: metrics[about.objective.name] for name, metrics in found.items()}
        splits = ((data.corpus.sample, data.labelled_train()), (data.corpus.dev, data.dev))
        train, dev = (
            Labelled([about.shaped(example, "") for example in examples if fields], packed)
            for examples, packed in splits
        )
        return baselines(train, dev, fields, about.objective.name, self.model.class_weights)

    def results(self, score_test: bool) -> tuple[dict[str, Any], Iterator[Any] | None]:
        """The run's metrics and, if it scores a test split, the predictions for that."""
        model, data, about = self.model, self._data, self._data.description
        split, progress = data.corpus.split, self.scores.progress
        dense = (w for w in model.trainable_weights if not w.name.endswith("embeddings"))
        metrics = {
            "parameters": sum(math.prod(weight.shape) for weight in dense),
            "best_epoch": progress.best_epoch,
            "epochs": len(progress.history),
            "train_count": data.train.size,
            "metric": about.objective.name,
            "dev": scored(
                about, data.dev, held_out_outputs(model, data.dev), data.corpus.dev, split
            ),
        }
        if TASKS[about.task].own_data:
            metrics["baselines"] = self._baselines()
        if not (score_test and data.test):
            return metrics, None
        outputs, examples = model.outputs_of(data.test), data.corpus.test
        metrics["test"] = scored(about, data.test, outputs, examples, split)
        return metrics, about.predictions(about.by_example(data.test, outputs, examples), examples)
