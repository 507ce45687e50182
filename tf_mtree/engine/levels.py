"""Levels and sibling positions from flat parent pointers, for batches that bring none.

Pointer doubling needs log2(height) rounds, so a deep chain costs no more than a bush.
"""

from typing import Any

import tensorflow as tf

from tf_mtree.engine.graph import stable_order, take

# Rounds that cover trees of up to 8 levels; in a loop, each takes four times the ops.
_UNROLLED = 3


def _subtree_max(
    values: tf.Tensor, parents: tf.Tensor, step: int, unrolled: int = 0
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the maximum of `value + step * distance` over each node's subtree.

    The second result marks the nodes that never reach a root, because of a cycle. The first
    `unrolled` rounds run whether they are needed or not.
    """
    size = tf.size(parents) + 1

    def double(values: tf.Tensor, above: tf.Tensor, reach: Any) -> tuple[tf.Tensor, ...]:
        offered = tf.math.unsorted_segment_max(values + step * reach, above, size)
        return tf.maximum(values, offered), take(above, above), 2 * reach

    # A node in front stands above all roots and above itself.
    state: Any = (tf.concat([[0], values], 0), tf.concat([[0], parents + 1], 0), 1)
    for _ in range(unrolled):
        state = double(*state)
    values, above, _ = tf.while_loop(
        lambda _, above, reach: (tf.reduce_max(above) > 0) & (reach < size),
        double,
        state,
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([])),
    )
    return values[1:], above[1:] > 0


def tree_levels(parents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each node's height, and which nodes a cycle cuts off from the root."""
    return _subtree_max(tf.zeros_like(parents), parents, 1, _UNROLLED)


def dag_levels(
    parents: tf.Tensor, extra_child: tf.Tensor, extra_parent: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """`tree_levels` with extra edges. Takes one round per extra edge on the longest path."""
    size = tf.size(parents)
    levels, cut_off = tree_levels(parents)

    def settle(levels: tf.Tensor, unsettled: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        def lifted(values: tf.Tensor) -> tf.Tensor:
            return tf.maximum(tf.math.unsorted_segment_max(values, extra_parent, size), 0)

        raised = tf.maximum(levels, lifted(take(levels, extra_child) + 1))
        still = _subtree_max(lifted(take(unsettled, extra_child)), parents, 0)[0]
        left = tf.reduce_sum(still)
        progress = (left > 0) & (left < tf.reduce_sum(unsettled))
        return _subtree_max(raised, parents, 1)[0], still, progress

    levels, unsettled, _ = tf.while_loop(
        lambda _, __, progress: progress,
        settle,
        (levels, tf.ones_like(parents), ~tf.reduce_any(cut_off)),
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([])),
    )
    return levels, tf.where(tf.reduce_any(cut_off), cut_off, unsettled > 0)


def lowest_descendants(parents: tf.Tensor) -> tf.Tensor:
    """The lowest node index in each node's subtree, which is what orders siblings."""
    return -_subtree_max(-tf.range(tf.size(parents)), parents, 0)[0]


def edge_positions(parent: tf.Tensor, keys: tf.Tensor, nodes: tf.Tensor) -> tf.Tensor:
    """Each edge's place, by `keys`, among the edges into the same parent."""
    by_key = stable_order(keys)
    order = take(by_key, stable_order(take(parent, by_key)))
    places = tf.math.invert_permutation(order)
    return places - take(tf.math.unsorted_segment_min(places, parent, nodes), parent)
