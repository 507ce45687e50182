"""The marked spans of a forest's trees, and the path that joins them."""

import tensorflow as tf

from tf_mtree.engine.forest import Forest, refuse
from tf_mtree.engine.graph import on_host, take
from tf_mtree.engine.segments import segment_max, segment_sum


def _subtree_sums(values: tf.Tensor, parents: tf.Tensor) -> tf.Tensor:
    """The sum of `values` over each node's subtree, in log2(height) steps of pointer doubling."""
    size = tf.size(parents) + 1

    def double(sums: tf.Tensor, above: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return sums + segment_sum(sums, above, size), take(above, above)

    # A node in front stands above all roots and above itself. Its own sum means nothing.
    state = (tf.concat([[0], values], 0), tf.concat([[0], parents + 1], 0))
    sums, _ = tf.while_loop(
        lambda _, above: tf.reduce_max(above) > 0,
        double,
        state,
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None])),
    )
    return sums[1:]


def marked_nodes(forest: Forest) -> tf.Tensor:
    """Flags of `[nodes, spans + 1]`: for the nodes of each span, and then for those of the path.

    The path is the smallest connected part of a tree that holds all its marked nodes. It takes no
    extra edge.
    """
    nodes, parents = forest.nodes, forest.parents
    with on_host():
        spans = tf.cast(tf.not_equal(forest.field("about"), 0), tf.int32)
        sizes = tf.math.unsorted_segment_sum(spans, nodes.tree, nodes.count)
        is_empty = take(tf.reduce_min(sizes, 1) < 1, nodes.tree)
        cause = "A span of `about` is empty: give each column a 1 at one node or more."
        spans = refuse(is_empty, nodes.position, cause, spans)
        below = _subtree_sums(tf.reduce_max(spans, 1), parents)
        # A node is above the path if one child alone has all of the marks below it.
        most = segment_max(below, parents + 1, forest.size + 1)[1:]
        on_path = (below > 0) & (most < take(take(below, forest.roots), nodes.tree))
        return tf.concat([spans > 0, on_path[:, None]], 1)
