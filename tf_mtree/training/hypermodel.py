"""Any task as a Keras-Tuner `HyperModel`."""

from collections.abc import Sequence
from typing import Any

import keras
import keras_tuner

from tf_mtree.runs.checkpoint import Progress
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import TASKS, adapt, load_corpus, resolve
from tf_mtree.tasks.search_space import sample_settings
from tf_mtree.training.callbacks import DevScores
from tf_mtree.training.epochs import Epochs
from tf_mtree.training.origin import starting_from
from tf_mtree.training.prepared import Prepared
from tf_mtree.training.tree_model import TreeModel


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
        self._job, _ = resolve(starting_from(Job.of(task, **options)))
        corpus = load_corpus(self._job)
        self._base = adapt(self._job, corpus)
        self._data = Prepared(self._job, self._base, corpus)
        self.objective = tuner_objective(task)

    def options(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """The settings that `hp` stands for, as options for `train`."""
        return sample_settings(hp, self._job, self._base, self._data.corpus)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """A compiled model for `hp`."""
        keras.utils.set_random_seed(self._job.seed)
        return TreeModel.for_data(self._data, self._base.changed(self.options(hp)))

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Trains a model from `build` as `train` would; `kwargs` go to `model.fit`."""
        settings, data = model.description.settings, self._data
        epochs = Epochs(data.train, settings.batch_size, settings.max_nodes, data.seed)
        own = [epochs, DevScores(data, epochs.steps, Progress())]
        kwargs = {"epochs": settings.epochs} | kwargs
        return model.fit(epochs.dataset, callbacks=[*own, *callbacks], **kwargs)
