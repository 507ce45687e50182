"""Merges the identical subtrees of a batch, so that each is computed once."""

import tensorflow as tf

from tf_mtree.engine.graph import Graph, take, where_true

# Each level costs a pass over the batch, and subtrees this tall seldom repeat.
MAX_SHARED_HEIGHT = 16

_ODD = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def _scramble(keys: tf.Tensor) -> tf.Tensor:
    """A bijection on uint64 in which every bit of the result depends on every bit given."""
    half = tf.constant(32, tf.uint64)
    for multiplier in _ODD[1:]:
        keys = tf.bitwise.bitwise_xor(keys, tf.bitwise.right_shift(keys, half))
        keys *= tf.constant(multiplier, tf.uint64)
    return tf.bitwise.bitwise_xor(keys, tf.bitwise.right_shift(keys, half))


def _seed(numbers: tf.Tensor, kind: int) -> tf.Tensor:
    return _scramble(tf.cast(numbers, tf.uint64) + tf.constant(_ODD[kind], tf.uint64))


def share_subtrees(graph: Graph) -> tuple[Graph, tf.Tensor]:
    """Returns the graph of distinct subtrees, and each old node's index in it.

    A node's state is a function of its input row and of the multiset of its (edge row, child)
    pairs, so a 64-bit hash of just those decides what is merged. The chance that a batch of
    10,000 nodes holds a false match is about 3 in a million million.
    """
    size = tf.size(graph.rows)
    nodes = tf.range(size)
    too_tall = graph.levels > MAX_SHARED_HEIGHT
    own = _seed(tf.where(too_tall, -1 - nodes, graph.rows), 0)
    edge_keys = _seed(graph.edge_rows, 1)

    def deepen(level: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        sent = _scramble(take(keys, graph.child) + edge_keys)
        return level + 1, own + tf.math.unsorted_segment_sum(sent, graph.parent, size)

    rounds = tf.minimum(tf.reduce_max(graph.levels), MAX_SHARED_HEIGHT)
    _, keys = tf.while_loop(
        lambda level, _: level < rounds,
        deepen,
        (tf.constant(0), own),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
    )
    distinct, merged = tf.unique(tf.bitcast(keys, tf.int64))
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
