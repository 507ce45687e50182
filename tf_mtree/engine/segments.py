"""Runs and segments of integers, in ops that ONNX Runtime and LiteRT also have.

ONNX has no segment ops. Its converter pads every segment to the longest, which takes quadratic
memory where one segment holds most entries, and it cannot take the maximum of integers.
"""

import tensorflow as tf

from tf_mtree.engine import modes
from tf_mtree.engine.graph import stable_order, take, where_true


def runs(keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns each entry's run, and each run's start and end. Equal `keys` must be adjacent."""
    if not modes.may_be_converted():
        _, run, sizes = tf.unique_with_counts(keys)
        ends = tf.cumsum(sizes)
        return run, ends - sizes, ends
    begins = tf.not_equal(keys, tf.concat([keys[:1] - 1, keys[:-1]], 0))
    bounds = where_true(tf.concat([begins, [True]], 0))
    return tf.cumsum(tf.cast(begins, tf.int32)) - 1, bounds[:-1], bounds[1:]


def placed(values: tf.Tensor, places: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """A vector that has `values` at `places`, which are all different, and zeros elsewhere."""
    return tf.scatter_nd(tf.expand_dims(places, 1), values, [size])


def segment_max(values: tf.Tensor, ids: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """The greatest of the integers that have each id below `count`, or 0 if that is more."""
    if not modes.may_be_converted():
        return tf.maximum(tf.math.unsorted_segment_max(values, ids, count), 0)
    order = stable_order(-values)
    order = take(order, stable_order(take(ids, order)))
    best = take(order, runs(take(ids, order))[1])
    return tf.maximum(placed(take(values, best), take(ids, best), count), 0)


def segment_sum(values: tf.Tensor, ids: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """The sum of the integers that have each id below `count`."""
    if not modes.may_be_converted():
        return tf.math.unsorted_segment_sum(values, ids, count)
    order = stable_order(ids)
    ids, before = take(ids, order), tf.cumsum(tf.concat([[0], take(values, order)], 0))
    _, starts, ends = runs(ids)
    return placed(take(before, ends) - take(before, starts), take(ids, starts), count)


def childless(parent: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Those of `size` nodes that are the `parent` of no edge."""
    return where_true(tf.equal(segment_sum(tf.ones_like(parent), parent, size), 0))
