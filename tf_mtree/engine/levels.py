"""Heights, depths and sibling positions from flat parent pointers.

Pointer doubling needs log2(height) rounds, so a deep chain costs no more than a bush.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_mtree.engine.graph import stable_order, take
from tf_mtree.engine.segments import placed, runs, segment_max

# Rounds that cover trees of up to 8 levels; in a loop, each takes four times the ops.
_UNROLLED = 3
_NOTHING = -(2**30)

# From the nodes' values and a pointer for each, what every node is offered along the pointers.
_Direction = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def _up(values: tf.Tensor, above: tf.Tensor) -> tf.Tensor:
    return segment_max(values, above, tf.size(above))


def _spread(
    direction: _Direction, values: tf.Tensor, parents: tf.Tensor, step: int, unrolled: int = 0
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the maximum of `value + step * distance` over each node's subtree or ancestors.

    That is for the `direction` `_up` or `take`, and no value is negative. The second result marks
    the nodes that never reach a root, because of a cycle. The first `unrolled` rounds run whether
    they are needed or not.
    """
    size = tf.size(parents) + 1

    def double(values: tf.Tensor, above: tf.Tensor, reach: Any) -> tuple[tf.Tensor, ...]:
        offered = direction(values + step * reach, above)
        return tf.maximum(values, offered), take(above, above), 2 * reach

    # A node in front stands above all roots and above itself.
    state: Any = (tf.concat([[_NOTHING], values], 0), tf.concat([[0], parents + 1], 0), 1)
    for _ in range(unrolled):
        state = double(*state)
    values, above, _ = tf.while_loop(
        lambda _, above, reach: (tf.reduce_max(above) > 0) & (reach < size),
        double,
        state,
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([])),
    )
    return values[1:], above[1:] > 0


def _longest_paths(
    direction: _Direction, parents: tf.Tensor, *extra: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the length of the longest path into each node, and flags for what a cycle cuts off.

    `extra` are the sources and targets of further edges. Each one on a path can take a round.
    """
    lengths, cut_off = _spread(direction, tf.zeros_like(parents), parents, 1, _UNROLLED)
    if not extra:
        return lengths, cut_off
    (source, target), size = extra, tf.size(parents)

    def settle(lengths: tf.Tensor, unsettled: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        raised = tf.maximum(lengths, segment_max(take(lengths, source) + 1, target, size))
        waiting = segment_max(take(unsettled, source), target, size)
        # If every edge rises already, there is no cycle.
        still = _spread(direction, waiting, parents, 0)[0]
        still *= tf.reduce_max(tf.cast(raised > lengths, tf.int32))
        left = tf.reduce_sum(still)
        progress = (left > 0) & (left < tf.reduce_sum(unsettled))
        return _spread(direction, raised, parents, 1)[0], still, progress

    has_cycle = tf.reduce_any(cut_off)
    lengths, unsettled, _ = tf.while_loop(
        lambda _, __, progress: progress,
        settle,
        (lengths, tf.ones_like(parents), ~has_cycle),
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([])),
    )
    return lengths, cut_off | (~has_cycle & (unsettled > 0))


def heights(parents: tf.Tensor, *extra: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each node's height above the leaves, and flags that show a cycle.

    `extra` are the children and the parents of any extra edges.
    """
    return _longest_paths(_up, parents, *extra)


def depths(parents: tf.Tensor, *extra: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each node's depth below the root, and flags that show a cycle, as `heights` does."""
    return _longest_paths(take, parents, *reversed(extra))


def lowest_descendants(parents: tf.Tensor) -> tf.Tensor:
    """The lowest node index in each node's subtree, which is what orders siblings."""
    size = tf.size(parents)
    return size - _spread(_up, size - tf.range(size), parents, 0)[0]


def edge_positions(parent: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Each edge's place, by `keys`, among the edges into the same parent."""
    by_key, count = stable_order(keys), tf.size(keys)
    order = take(by_key, stable_order(take(parent, by_key)))
    family, starts, _ = runs(take(parent, order))
    return placed(tf.range(count) - take(starts, family), order, count)
