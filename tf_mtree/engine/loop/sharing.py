"""Merges the identical subtrees of a batch, so that each is computed once."""

from typing import Any

import tensorflow as tf

from tf_mtree.engine.graph import Graph, take, where_true

# Each level costs a pass over the batch, and subtrees this tall seldom repeat.
MAX_SHARED_HEIGHT = 16


def _scramble(keys: tf.Tensor) -> tf.Tensor:
    """FarmHash of each key; sums of the results wrap round."""
    return tf.bitcast(tf.raw_ops.Fingerprint(data=keys, method="farmhash64"), tf.int64)


def share_subtrees(graph: Graph, tallest: Any = MAX_SHARED_HEIGHT) -> tuple[Graph, tf.Tensor]:
    """Returns the graph of distinct subtrees, and each old node's index in it.

    Subtrees whose level is over `tallest` stay apart.

    A node's state is a function of its input row and of the multiset of its (edge row, child)
    pairs, so a 64-bit hash of just those decides what is merged. The chance that a batch of
    10,000 nodes holds a false match is about 3 in a million million.
    """
    size = tf.size(graph.rows)
    nodes = tf.range(size)
    too_tall = graph.levels > tallest
    own = _scramble(tf.where(too_tall, -1 - nodes, graph.rows))
    # Hashed at another width than the rows, so that a word and a relation cannot trade places.
    edge_keys = _scramble(tf.cast(graph.edge_rows, tf.int64))

    def deepen(level: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        sent = _scramble(take(keys, graph.child) + edge_keys)
        return level + 1, own + tf.math.unsorted_segment_sum(sent, graph.parent, size)

    rounds = tf.minimum(tf.reduce_max(graph.levels), tallest)
    _, keys = tf.while_loop(
        lambda level, _: level < rounds,
        deepen,
        (tf.constant(0), own),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
    )
    distinct, merged = tf.unique(keys)
    count = tf.size(distinct)
    first = tf.math.unsorted_segment_min(nodes, merged, count)
    parent = take(merged, graph.parent)
    kept = where_true(tf.equal(take(first, parent), graph.parent))
    shared = Graph(
        rows=take(graph.rows, first),
        # Copies may come with different levels; the lowest of each is still in order.
        levels=tf.math.unsorted_segment_min(graph.levels, merged, count),
        child=take(merged, take(graph.child, kept)),
        parent=take(parent, kept),
        edge_rows=take(graph.edge_rows, kept),
    )
    return shared, merged
