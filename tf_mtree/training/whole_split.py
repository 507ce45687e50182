"""What a model of similarity needs of many batches at once."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.joining import joined, padded_spec

_WHITENED_ON = 4096  # Examples.


def labelled_outputs(model: Any, stage: str, data: tf.data.Dataset) -> tuple[Any, ...]:
    """The labels of all the batches, and the stage's rows for them."""

    def step(batch: Any) -> Any:
        return batch[1], model.network.view(stage)(model.as_read(batch[0]), training=False)

    found = model.runner(f"labelled {stage}", step).over(joined(data), padded_spec(data))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


class Whiten(keras.callbacks.Callback):
    """Fits the model's `Whitening` to some training batches, after each epoch."""

    def __init__(self, train: tf.data.Dataset) -> None:
        super().__init__()
        self._train = train.take(math.ceil(_WHITENED_ON / len(next(iter(train))[1])))
        self._is_stale = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_stale = True

    def on_test_begin(self, logs: Any = None) -> None:
        if self._is_stale:
            truth, rows = labelled_outputs(self.model, "unwhitened", self._train)
            layer = self.model.network.whitening
            vectors = rows.reshape(-1, layer.centre.shape[0])
            layer.fit_to(vectors, self.model.head.differences(truth, rows))
            self._is_stale = False

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()
