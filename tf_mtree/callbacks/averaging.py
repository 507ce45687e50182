"""Weight averaging."""

from typing import Any

from tf_mtree.callbacks.base import RecipeCallback


class Averaging(RecipeCallback):
    """Swaps the weights for their moving averages between epochs, and keeps those at the end.

    The model's own optimizer takes the averages, at the rate of the setting `averaging`.
    """

    def lacks(self) -> str | None:
        optimizer = self.model.own_optimizer()
        return None if optimizer and optimizer.averaging else "an optimizer with `averaging` set"

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        optimizer = self.model.own_optimizer()
        if epoch == 0:  # The user may have set the weights since the averages were taken.
            optimizer.restart_averages(self.model.trainable_weights)
        elif optimizer.swapped:
            optimizer.swap_averages(self.model.trainable_weights)

    def on_test_begin(self, logs: Any = None) -> None:
        if not (optimizer := self.model.own_optimizer()).swapped:
            optimizer.swap_averages(self.model.trainable_weights)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()

    def on_train_end(self, logs: Any = None) -> None:
        self.model.own_optimizer().restart_averages(self.model.trainable_weights)
