"""What `shuffle=True` does when `fit` is given a list."""

from typing import Any

import keras

from tf_mtree.data.batching import EpochBatches


class Reshuffle(keras.callbacks.Callback):
    """Shuffles the batches before each epoch, by the model's `order_seed` and its steps so far."""

    def __init__(self, batches: EpochBatches) -> None:
        super().__init__()
        self._batches = batches

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Not `epoch`, which starts anew with each call of `fit`.
        passes = round(int(self.model.optimizer.iterations.numpy()) / self._batches.steps)
        self._batches.shuffle(self.model.order_seed * 100_003 + passes + 1)
