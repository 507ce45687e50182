"""Runs a request in groups of like size, so that one large tree does not pad all the others."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tf_mtree.engine.forest import refuse
from tf_mtree.engine.graph import unclustered

_FREE_CELLS = 8192  # Up to this many rows times width, padding costs less than another group.
_MOST_CELLS = 65_536
_MOST_INFLATION = 4


def _allowed(nodes: tf.Tensor) -> tf.Tensor:
    """The most rows times width of a group with so many real nodes."""
    return tf.clip_by_value(_MOST_INFLATION * nodes, _FREE_CELLS, _MOST_CELLS)


def _fitting(sizes: tf.Tensor) -> tf.Tensor:
    """How many of these falling sizes go into the next group."""
    sizes = tf.cast(sizes[:_MOST_CELLS], tf.int64)
    cells = sizes[0] * tf.range(1, tf.size(sizes, tf.int64) + 1)
    return tf.maximum(tf.reduce_sum(tf.cast(cells <= _allowed(tf.cumsum(sizes)), tf.int32)), 1)


def is_one_group(lengths: tf.Tensor, sides: int) -> tf.Tensor:
    """Whether examples fit in one group. `lengths` are those of all their trees."""
    lengths = tf.cast(lengths, tf.float32)
    cells = tf.cast(tf.size(lengths), tf.float32) * tf.reduce_max(lengths)
    return cells / sides <= _allowed(tf.reduce_sum(lengths) / sides)


def widened(values: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Pads every axis after the first up to `shape`'s."""
    if values.shape[1:].is_fully_defined():
        return values
    more = tf.maximum(shape - tf.shape(values), 0)
    amounts = [[0, 0], *([0, more[axis]] for axis in range(1, values.shape.rank))]
    padded = tf.pad(values, amounts, constant_values=tf.zeros([], values.dtype))
    return tf.ensure_shape(padded, values.shape)


def in_groups(
    call: Callable[[tf.Tensor], dict[str, tf.Tensor]],
    sizes: tf.Tensor,
    specs: Mapping[str, tf.TensorSpec],
) -> dict[str, tf.Tensor]:
    """Returns what `call` would give for all rows at once.

    Args:
        call: From the numbers of some rows to their outputs.
        sizes: How wide each row is; at least 1.
        specs: Describe the outputs.
    """
    count = tf.size(sizes)
    by_size = tf.argsort(sizes, direction="DESCENDING", stable=True)
    sizes = tf.gather(sizes, by_size)
    # One group keeps its order, so there an output need not have a row for each example.
    alone = tf.equal(_fitting(sizes), count)
    order = tf.where(alone, tf.range(count), by_size)

    @unclustered()
    def step(start: tf.Tensor, done: dict[str, tf.Tensor]) -> tuple[tf.Tensor, Any]:
        rows = order[start : start + _fitting(sizes[start:])]
        outputs, joined = call(rows), {}
        for key, new in outputs.items():
            cause = f"The output `{key}` has no row for each tree. Send fewer trees, of like size."
            new = refuse([~alone & tf.not_equal(tf.shape(new)[0], tf.size(rows))], None, cause, new)
            parts = [widened(done[key], tf.shape(new)), widened(new, tf.shape(done[key]))]
            joined[key] = tf.concat(parts, 0)
        return start + tf.size(rows), joined

    shapes = {key: tf.TensorShape([None, *spec.shape[1:]]) for key, spec in specs.items()}
    empty = {k: tf.zeros([size or 0 for size in shapes[k]], s.dtype) for k, s in specs.items()}
    _, done = tf.while_loop(
        lambda start, _: start < count,
        step,
        (0, empty),
        shape_invariants=(tf.TensorShape([]), shapes),
        parallel_iterations=1,
    )
    places = tf.math.invert_permutation(order)

    def restored(values: tf.Tensor) -> tf.Tensor:
        rows = tf.range(tf.shape(values)[0])
        return tf.gather(values, tf.cond(alone, lambda: rows, lambda: places))

    return {key: restored(values) for key, values in done.items()}
