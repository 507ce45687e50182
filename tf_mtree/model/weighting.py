"""`class_weight`, for names, for labels on nodes and beside other weights, which Keras' is not."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.errors import InputError
from tf_mtree.heads import Classes
from tf_mtree.model.epochs import one_pass


def weighted(
    model: Any, data: tf.data.Dataset, asked: Any, steps: int | None, follows_samples: bool
) -> tf.data.Dataset:
    """The training batches under `class_weight`. It sets the model's `class_weights`.

    Args:
        model: A `TreeModel`.
        data: Batches with labels.
        asked: `"balanced"`, weights by column or by name, or nothing.
        steps: How many batches an epoch has, if `data` goes on.
        follows_samples: Whether calibration is to weigh each class as `data`'s own weights do,
            for want of weights in the validation data.
    """
    head = model.head
    if not isinstance(head, Classes):
        if asked:
            cause = "`class_weight` needs classes, one for each label. Give `sample_weight`."
            raise InputError(cause)
        return data
    table, has_weights = np.ones(len(head.names)), len(data.element_spec) > 2
    follows_samples &= has_weights and model.has_bag
    if not (asked or follows_samples):
        _take_up(model, table)
        return data

    def columns(y: tf.Tensor, weights: Any) -> tf.Tensor:
        at_nodes = model.network.per_node or model.is_at_nodes(y, weights)
        return head.columns_of(y, 3 if at_nodes else 2)

    @tf.autograph.experimental.do_not_convert
    def add(totals: tf.Tensor, batch: Any) -> tf.Tensor:
        _, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
        y = tf.reshape(columns(y, weights), [-1])
        weights = tf.ones_like(y) if weights is None else tf.reshape(weights, [-1])
        both = tf.stack([tf.cast(x, tf.float64) for x in (weights > 0, weights)], 1)
        return totals + tf.math.unsorted_segment_sum(both, y, len(table))

    start = tf.zeros([len(table), 2], tf.float64)
    counts, sums = one_pass(data, steps).reduce(start, add).numpy().T
    if asked == "balanced":  # As in scikit-learn.
        table = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    elif asked:
        table = _table(model, asked)
    means = np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0)
    _take_up(model, table * means if follows_samples else table)

    @tf.autograph.experimental.do_not_convert
    def weigh(x: Any, y: tf.Tensor, given: Any = None) -> Any:
        factors = tf.gather(table.astype("float32"), columns(y, given))
        return x, y, factors if given is None else factors * tf.cast(given, tf.float32)

    return data.map(weigh) if asked else data


def _take_up(model: Any, weights: np.ndarray) -> None:
    """Offsets that were fitted under other class weights would go on favouring those."""
    before, blend = model.class_weights, model.network.blend
    if blend and before is not None and not np.allclose(before, weights):
        blend.offsets.assign(np.zeros(len(weights)))
    model.class_weights = weights


def _table(model: Any, asked: Any) -> np.ndarray:
    if not isinstance(asked, Mapping):
        raise InputError(f'`class_weight` cannot be {asked!r}. Give "balanced" or a dict.')
    table = np.ones(len(model.labels))
    for key, weight in asked.items():
        if isinstance(key, str):
            key = model.description.target.column(key, "class_weight")
        elif not 0 <= key < len(table):
            raise InputError(
                f"`class_weight` has the key {key}. Give columns or names of `labels`."
            )
        table[int(key)] = weight
    return table
