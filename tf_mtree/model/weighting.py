"""`class_weight`. Unlike Keras' own, it takes names, labels on nodes, and other weights beside."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.batching import one_pass
from tf_mtree.data.pipeline import require_classes
from tf_mtree.errors import InputError


def with_class_weights(
    model: Any,
    data: tf.data.Dataset,
    class_weight: Any = None,
    steps: int | None = None,
    validation: Any = None,
) -> tf.data.Dataset:
    """Returns the training batches with their classes weighted, and sets `model.class_weights`.

    Args:
        model: A `TreeModel`.
        data: Batches with labels, which must be numbered as the model's are.
        class_weight: `"balanced"`, or weights by column or by name. By default, the setting.
        steps: How many batches an epoch has, if `data` goes on.
        validation: The validation batches. If `data` has sample weights and these have none,
            calibration will weigh each class by its mean weight in `data`.
    """
    head, data = model.head, require_classes(data, model.labels)
    asked = model.description.settings.class_weight if class_weight is None else class_weight
    if not head.exclusive:
        if asked:
            cause = "`class_weight` needs classes, one for each label. Give `sample_weight`."
            raise InputError(cause)
        return data
    table = np.ones(len(head.names))
    is_unweighted = isinstance(validation, tf.data.Dataset) and len(validation.element_spec) == 2
    uses_means = is_unweighted and len(data.element_spec) > 2 and model.has_bag
    if not (asked or uses_means):
        _set_class_weights(model, table)
        return data

    def columns(y: tf.Tensor, weights: Any) -> tf.Tensor:
        at_nodes = model.network.per_node or model.has_auxiliary_labels(y, weights)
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
        table = _by_column(model, asked)
    means = np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0)
    _set_class_weights(model, table * means if uses_means else table)

    @tf.autograph.experimental.do_not_convert
    def weigh(x: Any, y: tf.Tensor, given: Any = None) -> Any:
        factors = tf.gather(table.astype("float32"), columns(y, given))
        return x, y, factors if given is None else factors * tf.cast(given, tf.float32)

    return data.map(weigh) if asked else data


def _set_class_weights(model: Any, weights: np.ndarray) -> None:
    before, blend = model.class_weights, model.network.blend
    # Offsets that were calibrated under other class weights would go on favouring those.
    if blend and before is not None and not np.allclose(before, weights):
        blend.offsets.assign(np.zeros(len(weights)))
    model.class_weights = weights


def _by_column(model: Any, class_weight: Any) -> np.ndarray:
    if not isinstance(class_weight, Mapping):
        raise InputError(f'`class_weight` cannot be {class_weight!r}. Give "balanced" or a dict.')
    table = np.ones(len(model.labels))
    for key, weight in class_weight.items():
        if isinstance(key, str):
            key = model.description.target.column(key, "class_weight")
        elif not 0 <= key < len(table):
            raise InputError(
                f"`class_weight` has the key {key}. Give columns or names of `labels`."
            )
        table[int(key)] = weight
    return table
