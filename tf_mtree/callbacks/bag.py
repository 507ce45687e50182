"""Fits the linear model on a bag of words that stands beside the tree."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.callbacks.base import RecipeCallback
from tf_mtree.heads.linear import MOST_EXAMPLES


class FitBag(RecipeCallback):
    """Fits the bag of words or patterns to at most 30,000 training examples, before epoch 1.

    The bag has no say in the answers until it has been calibrated. So a bag that has none yet is
    left alone if there is no validation data.

    Args:
        always: Fit the bag even then, because a callback of yours will calibrate it.
    """

    def __init__(self, always: bool = False) -> None:
        super().__init__()
        self.always = always

    def lacks(self) -> str | None:
        return None if self.model.has_bag else "a model with the setting `bag` or `patterns`"

    def on_train_begin(self, logs: Any = None) -> None:
        blend = self.model.network.blend
        _, bag_weight = blend.mix.numpy()
        if not (self.always or self.validation_data is not None or bag_weight > 0):
            return
        if self.train_data is None:
            raise ValueError("The bag reads the training data twice. Give a list or a dataset.")
        sample = _spread_sample(self.train_data)
        counts, truth, weights = self.model.run_labelled("bag counts", blend.count, sample)
        blend.fit_bag(counts, truth, weights)


def _spread_sample(data: tf.data.Dataset) -> tf.data.Dataset:
    """Returns batches with `MOST_EXAMPLES` in all, evenly spaced if the length is known."""
    batches = int(data.cardinality())
    most = math.ceil(MOST_EXAMPLES / len(next(iter(data))[1]))
    if batches <= most:
        return data.take(most)
    share, plain = np.float64(most / batches), tf.autograph.experimental.do_not_convert
    chosen = data.enumerate().filter(plain(lambda i, _: tf.cast(i, tf.float64) * share % 1 < share))
    return chosen.map(plain(lambda _, batch: batch)).take(most)
