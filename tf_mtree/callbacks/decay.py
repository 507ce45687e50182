"""The decay of the learning rate."""

from typing import Any

from tf_mtree.callbacks.base import RecipeCallback


class Decay(RecipeCallback):
    """Lowers the learning rate to 0 on a cosine, step by step, and restores it when `fit` ends.

    It stops for good once another callback sets the rate, as `ReduceLROnPlateau` does. It does
    nothing if the number of steps in an epoch is unknown.

    Args:
        epochs: How many epochs the cosine spans. By default, those of the call of `fit`.
        planned_epochs: If this is given, `epochs` holds only in a `fit` of this many epochs.
    """

    def __init__(self, epochs: int | None = None, planned_epochs: int | None = None) -> None:
        super().__init__()
        self.epochs, self.planned_epochs = epochs, planned_epochs

    def lacks(self) -> str | None:
        return None if self.model.own_optimizer() else "the optimizer that the model came with"

    def on_train_begin(self, logs: Any = None) -> None:
        self._has_begun = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Not sooner, since `BackupAndRestore` decides which epoch comes first.
        if not self._has_begun:
            epochs, steps = self.params["epochs"], self.params["steps"] or 0
            if self.epochs and self.planned_epochs in (None, epochs):
                epochs = self.epochs
            self.model.own_optimizer().decay_over(epochs * steps, epoch * steps)
            self._has_begun = True

    def on_train_end(self, logs: Any = None) -> None:
        self.model.own_optimizer().decay_over(0)
