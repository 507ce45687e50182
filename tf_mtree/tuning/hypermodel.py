"""Any task as a Keras-Tuner `HyperModel`."""

from collections import Counter
from typing import Any

import keras
import keras_tuner

from tf_mtree.model.prepared import prepare
from tf_mtree.recipes.objective import Objective
from tf_mtree.training.trainer import fit_on_dev, untrained
from tf_mtree.tuning.search_space import sample_settings


def tuner_objective(objective: Objective) -> keras_tuner.Objective:
    """The dev metric as a tuner names it, such as `val_accuracy`."""
    return keras_tuner.Objective(f"val_{objective.name}", "max" if objective.higher else "min")


class HyperModel(keras_tuner.HyperModel):
    """Searches the cell, sizes, dropout, optimizer, rate and batch size, scoring on dev.

    It holds its own data, so call `tuner.search()` with no arguments, or with `epochs`. A trial's
    first execution has the given `seed`, and each further one the next.

    Args:
        task: As for `train`.
        **options: As for `train`. A setting that is given here is not searched.

    Attributes:
        objective: For the tuner's argument of that name.
    """

    def __init__(self, task: str, **options: Any) -> None:
        super().__init__(name=task)
        self._data = prepare(task, **options)
        self._executions: Counter[str] = Counter()
        self.objective = tuner_objective(self._data.description.objective)

    def options(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """The settings that `hp` stands for, as options for `train`."""
        data = self._data
        return sample_settings(hp, data.job, data.description.settings, data.corpus)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """A compiled model for `hp`."""
        data, options = self._data, self.options(hp)
        settings = data.description.settings.changed(options)
        seed = data.seed + self._executions[repr(options)]
        return untrained(data, settings, seed)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        callbacks: Any = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Trains a model from `build` as `train` would; `kwargs` go to `model.fit`."""
        self._executions[repr(self.options(hp))] += 1
        return fit_on_dev(model, self._data, callbacks, **kwargs)
