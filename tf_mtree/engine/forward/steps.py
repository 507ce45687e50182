"""The schedule of an export: a level at a time, with no padding, in two halves if it is large."""

from typing import NamedTuple

import tensorflow as tf

from tf_mtree.engine.graph import Graph, stable_order, take
from tf_mtree.engine.loop.buffers import take_all
from tf_mtree.engine.loop.schedule import pad_rows
from tf_mtree.engine.loop.sharing import MAX_SHARED_HEIGHT, share_subtrees

# The most edges or leaves in a step, since a cell may need a matrix of memory for each.
MOST_ROWS = 1024
# A request merges its leaves, and one more level of subtrees for each so many nodes. With fewer,
# hashing a level costs more than it saves.
NODES_A_LEVEL = 1024
HALVED_FROM = 256  # Nodes. With fewer, twice the steps cost more than a second core gives.
_LATER = 2**29  # Added to the levels of the second half.


class Steps(NamedTuple):
    """A graph in running order: the leaves, one half's levels, and the other's."""

    rows: tf.Tensor  # [nodes] each node's input row
    leaves: tf.Tensor  # [] how many there are
    edges: tf.Tensor  # [edges, 4] child, parent's input row, edge row, parent's place in its step
    edge_rows: tf.Tensor  # The rows of the edge table that `edges` numbers.
    # [steps, 6] where the edges start and end; where their parents start; whether the first parent
    # has edges in the step before; how many parents the step finishes, and how many it has.
    bounds: tf.Tensor
    second_step: tf.Tensor  # [] where the second half starts
    second_node: tf.Tensor  # [] likewise


def distinct_halves(
    graph: Graph, tree: tf.Tensor, share: bool
) -> tuple[Graph, tf.Tensor, tf.Tensor | None]:
    """Returns the graph to compute, each of its nodes' half, and what `share_subtrees` merged.

    The halves have the even and the odd trees, and nothing but leaves in common.
    """
    size = tf.size(graph.rows)
    is_halved = tf.cast(size >= HALVED_FROM, tf.int32)
    # Nodes that stand for an initial state come last, and are leaves.
    half = pad_rows(tree % 2, size) * tf.minimum(graph.levels, is_halved)
    if not share:
        return graph, half, None
    tallest = tf.minimum(size // NODES_A_LEVEL, MAX_SHARED_HEIGHT)
    graph, merged = share_subtrees(graph._replace(rows=2 * graph.rows + half), tallest)
    return graph._replace(rows=graph.rows // 2), graph.rows % 2, merged


def in_steps(graph: Graph, half: tf.Tensor) -> tuple[Steps, tf.Tensor]:
    """Returns the steps, and each node's place in them."""
    size = tf.size(graph.rows)
    degrees = tf.math.unsorted_segment_sum(tf.ones_like(graph.parent), graph.parent, size)
    inner = tf.minimum(degrees, 1)
    levels = (graph.levels + half * _LATER) * inner
    order = stable_order(levels)
    places = tf.math.invert_permutation(order)
    by_parent = stable_order(take(places, graph.parent))
    child, parent, edge_rows = take_all([graph.child, graph.parent, graph.edge_rows], by_parent)
    # This rises at each new level, and after every `MOST_ROWS` edges.
    keys = take(levels, parent) + tf.range(tf.size(parent)) // MOST_ROWS
    keys, step, counts = tf.unique_with_counts(keys)
    ends, target = tf.cumsum(counts), take(places, parent)
    starts = ends - counts
    first, last = take(target, starts), take(target, ends - 1)
    fenced = tf.concat([[-1], target, [-1]], 0)
    begun = tf.cast(tf.equal(first, take(fenced, starts)), tf.int32)
    count = last + 1 - first
    kept = count - tf.cast(tf.equal(last, take(fenced, ends + 1)), tf.int32)
    used, edge_rows = tf.unique(edge_rows)
    edges = [take(places, child), take(graph.rows, parent), edge_rows, target - take(first, step)]
    steps = Steps(
        rows=take(graph.rows, order),
        leaves=size - tf.reduce_sum(inner),
        edges=tf.stack(edges, 1),
        edge_rows=used,
        second_step=tf.reduce_sum(tf.cast(keys < _LATER, tf.int32)),
        second_node=tf.reduce_sum(tf.cast(levels < _LATER, tf.int32)),
        bounds=tf.stack([starts, ends, first, begun, kept, count], 1),
    )
    return steps, places
