"""Fits the whitening of a similarity model's vectors."""

import math

from tf_mtree.callbacks.base import Refit

_MOST_EXAMPLES = 4096
# Only the few strongest directions are damped. With less, unseen trees would all look alike.
_SHRINKAGE_OF_ALL = 4.0


class Whiten(Refit):
    """Fits the whitening of a similarity model to 4,096 training examples after each epoch.

    Args:
        trees: With `"alike"`, it damps the directions in which alike trees differ. With `"all"`, it
            damps those in which any trees differ most, such as by their size.
    """

    def __init__(self, trees: str = "alike") -> None:
        super().__init__()
        if trees not in ("alike", "all"):
            raise ValueError(f"trees is {trees!r}. Give 'alike' or 'all'.")
        self.trees = trees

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
        if self.trees == "alike":
            layer.fit_to(vectors, self.model.head.differences(truth, rows))
        else:
            # Among few examples, whitening would set even near-duplicates at right angles.
            shrinkage = _SHRINKAGE_OF_ALL + vectors.shape[1] / len(rows)
            layer.fit_to(vectors, vectors - vectors.mean(0), shrinkage)
