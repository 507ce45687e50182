"""The base classes of this package's callbacks."""

from typing import Any

import keras
import tensorflow as tf


class Periodic(keras.callbacks.Callback):
    """A callback whose batch hooks may be called only once in several batches.

    `TreeModel.fit` takes 32 steps in one call, which is faster, unless a callback overrides a batch
    hook. Subclass this where a sample of the batches is enough, as for a progress bar.
    """


class RecipeCallback(keras.callbacks.Callback):
    """A callback to which `TreeModel.fit` gives its data.

    Attributes:
        train_data: One pass over the training batches, with their weights. It is `None` if `fit`
            was given something that cannot be read twice, such as a generator.
        validation_data: The validation batches, or `None`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.set_data(None, None)

    def set_model(self, model: keras.Model) -> None:
        if not hasattr(type(model), "recipe_callbacks"):
            raise TypeError(f"{type(self).__name__} needs a TreeModel. Leave it out.")
        super().set_model(model)

    def set_data(self, train: tf.data.Dataset | None, validation: tf.data.Dataset | None) -> None:
        """Takes the data of one call of `fit`, which takes it away again when it ends."""
        self.train_data: Any = train
        self.validation_data: Any = validation

    def lacks(self) -> str | None:
        """Returns what this callback needs and does not have, in words, or `None`.

        `fit` then skips one of the model's `recipe_callbacks`, and refuses one that it was given.
        """
        return None


class Refit(RecipeCallback):
    """Calls `refit` once in each epoch: before its validation, or else at its end."""

    _is_stale = False

    def refit(self) -> None:
        """Fits a part of the model anew to the weights that the epoch has left."""
        raise NotImplementedError

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_stale = True

    def on_test_begin(self, logs: Any = None) -> None:
        if self._is_stale:
            self.refit()
            self._is_stale = False

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()
