"""Fits the whitening of a similarity model's vectors."""

import math

from tf_mtree.callbacks.base import Refit

_MOST_EXAMPLES = 4096


class Whiten(Refit):
    """Fits the whitening of a similarity model to 4,096 training examples after each epoch."""

    def lacks(self) -> str | None:
        if not self.model.network.whitening:
            return "a model of similarity"
        return "a list or a dataset to train on" if self.train_data is None else None

    def on_train_begin(self, logs: object = None) -> None:
        batch_size = len(next(iter(self.train_data))[1])
        self._batches = math.ceil(_MOST_EXAMPLES / batch_size)

    def refit(self) -> None:
        sample = self.train_data.take(self._batches)
        truth, rows = self.model.labels_and_outputs("unwhitened", sample)
        layer = self.model.network.whitening
        vectors = rows.reshape(-1, layer.centre.shape[0])
        layer.fit_to(vectors, self.model.head.differences(truth, rows))
