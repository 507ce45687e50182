"""Any task as a Keras-Tuner `HyperModel`."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import keras
import keras_tuner
import numpy as np

from tf_mtree.data.pipeline import batches
from tf_mtree.models.settings import Settings
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import TASKS, load_corpus, resolve
from tf_mtree.tasks.search_space import sample_settings
from tf_mtree.training.compiling import compile_network
from tf_mtree.training.predictor import Predictor
from tf_mtree.training.prepared import Prepared
from tf_mtree.training.trainer import has_stalled


def tuner_objective(task: str) -> keras_tuner.Objective:
    """The task's dev metric, such as `val_accuracy`."""
    name = TASKS[task].objective
    return keras_tuner.Objective(f"val_{name}", "min" if name == "mse" else "max")


class HyperModel(keras_tuner.HyperModel):
    """Searches the cell, sizes, dropout, optimizer, rate and batch size, scoring on dev.

    It holds its own data, so call `tuner.search()` with no arguments, or with `epochs`.

    Args:
        task: As for `train`.
        **options: As for `train`. A setting that is given here is not searched.

    Attributes:
        objective: For the tuner's argument of that name.
    """

    def __init__(self, task: str, **options: Any) -> None:
        super().__init__(name=task)
        self._job, self._base = resolve(Job.of(task, **options))
        self._data = Prepared(self._job, self._base, load_corpus(self._job))
        self.objective = tuner_objective(task)

    def options(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """The settings that `hp` stands for, as options for `train`."""
        return sample_settings(hp, self._job, self._base, self._data.corpus)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """A compiled model for `hp`."""
        settings = self._settings(hp)
        keras.utils.set_random_seed(self._job.seed)
        self._network = self._data.network(settings)
        compile_network(self._network, settings, self._data.train.size)
        return self._network.trainee

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Trains the model that was built last; `kwargs` go to `model.fit`."""
        if model is not self._network.trainee:
            raise ValueError("`fit` takes the model from the latest call of `build`.")
        settings, data, task = self._settings(hp), self._data, TASKS[self._job.task]
        predictor = Predictor(self._network.model, task, data.target)

        devs: list[dict[str, Any]] = []
        # The tuner's own callbacks save the weights after `score`, and must find the averages.
        averaged = contextlib.ExitStack()

        def score(epoch: int, logs: dict[str, Any]) -> None:
            averaged.enter_context(model.optimizer.averaged(model.trainable_weights))
            outputs, value = predictor.outputs(data.dev), None
            if finite := np.isfinite(outputs).all():
                devs.append(predictor.metrics(data.dev, outputs, data.corpus.dev))
                value = devs[-1][task.objective]
            model.stop_training = not finite or has_stalled(settings, data, devs)
            logs[self.objective.name] = math.nan if value is None else value

        own = keras.callbacks.LambdaCallback(lambda *_: averaged.close(), on_epoch_end=score)
        train = batches(data.train, settings.batch_size, settings.max_nodes, True, self._job.seed)
        kwargs = {"epochs": settings.epochs, "shuffle": False} | kwargs
        history = model.fit(train, callbacks=[own, *callbacks], **kwargs)
        averaged.pop_all()
        return history

    def _settings(self, hp: keras_tuner.HyperParameters) -> Settings:
        return self._base.changed(self.options(hp))
