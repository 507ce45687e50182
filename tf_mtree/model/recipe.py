"""What a recipe does to a model during `fit`, as Keras callbacks.

They go before all others. So when an epoch ends, the model that another callback scores or saves
is the one that `fit` would leave if it stopped there.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.model import calibrating
from tf_mtree.model.epochs import one_pass
from tf_mtree.model.optimizer import FusedOptimizer
from tf_mtree.model.whole_split import labelled_outputs

_WHITENED_ON = 4096  # Examples.


def own_optimizer(model: keras.Model) -> FusedOptimizer | None:
    """The model's optimizer, also inside a loss scaler, unless the user has given it another."""
    optimizer = getattr(model, "optimizer", None)
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    return optimizer if isinstance(optimizer, FusedOptimizer) else None


class Decay(keras.callbacks.Callback):
    """Lowers the rate on a cosine, and restores it at the end.

    It gives way for good to a callback that sets the rate, such as `ReduceLROnPlateau`.
    """

    def __init__(self, optimizer: FusedOptimizer, steps: int, epochs: int) -> None:
        super().__init__()
        self._optimizer, self._steps, self._epochs = optimizer, steps, epochs
        self._has_begun = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Not sooner, since `BackupAndRestore` decides which epoch comes first.
        if not self._has_begun:
            self._optimizer.decay_over(self._epochs * self._steps, epoch * self._steps)
            self._has_begun = True

    def on_train_end(self, logs: Any = None) -> None:
        self._optimizer.decay_over(0)


class Averaging(keras.callbacks.Callback):
    """Between epochs, and after the last, the weights hold their moving averages."""

    def __init__(self, optimizer: FusedOptimizer) -> None:
        super().__init__()
        self._optimizer = optimizer

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if epoch == 0:  # The user may have set the weights since the averages were taken.
            self._optimizer.restart_averages(self.model.trainable_weights)
        elif self._optimizer.swapped:
            self._optimizer.swap_averages(self.model.trainable_weights)

    def on_test_begin(self, logs: Any = None) -> None:
        if not self._optimizer.swapped:
            self._optimizer.swap_averages(self.model.trainable_weights)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()

    def on_train_end(self, logs: Any = None) -> None:
        self._optimizer.restart_averages(self.model.trainable_weights)


class FitBag(keras.callbacks.Callback):
    """Fits the bag to the training batches, before the first epoch."""

    def __init__(self, train: tf.data.Dataset) -> None:
        super().__init__()
        self._train = train

    def on_train_begin(self, logs: Any = None) -> None:
        calibrating.fit_bag(self.model, self._train)


class _Refit(keras.callbacks.Callback):
    """Calls `refit` once for each epoch: before its validation, or else at its end."""

    _is_stale = False

    def refit(self) -> None:
        raise NotImplementedError

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_stale = True

    def on_test_begin(self, logs: Any = None) -> None:
        if self._is_stale:
            self.refit()
            self._is_stale = False

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()


class Calibrate(_Refit):
    """Fits the temperature, the bag's weight and the thresholds, before each validation."""

    def __init__(self, validation: tf.data.Dataset) -> None:
        super().__init__()
        self._validation = validation

    def refit(self) -> None:
        calibrating.calibrate(self.model, calibrating.evidence_in(self.model, self._validation))


class Whiten(_Refit):
    """Fits the model's `Whitening` to some training batches, after each epoch."""

    def __init__(self, train: tf.data.Dataset) -> None:
        super().__init__()
        self._train = train.take(math.ceil(_WHITENED_ON / len(next(iter(train))[1])))

    def refit(self) -> None:
        truth, rows = labelled_outputs(self.model, "unwhitened", self._train)
        layer = self.model.network.whitening
        vectors = rows.reshape(-1, layer.centre.shape[0])
        layer.fit_to(vectors, self.model.head.differences(truth, rows))


def recipe_callbacks(
    model: Any,
    train: Any,
    validation: Any,
    others: Sequence[keras.callbacks.Callback],
    epochs: int,
    steps: int | None = None,
) -> list[keras.callbacks.Callback]:
    """The one list of callbacks for a `TreeModel`, by every way of training it.

    Args:
        model: It has the settings.
        train: The training batches, with their weights.
        validation: The validation batches, if any.
        others: They come last. One that has `calibrates` set does so itself.
        epochs: Where training will end.
        steps: How many an epoch has, if that is not all of `train`.
    """
    own: list[keras.callbacks.Callback] = []
    settings, blend = model.description.settings, model.network.blend
    is_dataset = isinstance(train, tf.data.Dataset)
    if optimizer := own_optimizer(model):
        count = steps or (int(train.cardinality()) if is_dataset else 0)
        if settings.decay_epochs and count > 0:
            span = settings.decay_epochs if epochs == settings.epochs else epochs
            own.append(Decay(optimizer, count, span))
        own += [Averaging(optimizer)] if optimizer.averaging else []
    own += [Whiten(one_pass(train, steps))] if model.network.whitening and is_dataset else []
    validates = blend is not None and isinstance(validation, tf.data.Dataset)
    calibrates = validates or any(getattr(other, "calibrates", False) for other in others)
    if model.has_bag and (calibrates or blend.mix.numpy()[1] > 0):
        if not is_dataset:
            raise ValueError("The bag reads the training data twice. Give a list or a dataset.")
        own.append(FitBag(one_pass(train, steps)))
    return [*own, *([Calibrate(validation)] if validates else []), *others]
