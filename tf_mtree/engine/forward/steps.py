"""The schedule of the forward-only sweep: a depth at a time, with no padding.

In a tree, the nodes of one depth read only those of the next. So the sweep needs no buffer of all
states, which ONNX Runtime and LiteRT would copy at every step.
"""

from typing import NamedTuple

import tensorflow as tf

from tf_mtree.engine.batch import Batch
from tf_mtree.engine.graph import on_host, once, stable_order, take, where_true
from tf_mtree.engine.segments import changes, placed, runs, segment_max

# A cell may need a matrix of memory for each edge or leaf, so a step has at most this many,
MOST_ROWS = 2048
# or else this share of them all. Each step of a depth copies what the steps before it gave.
_SHARE = 32
# ONNX pads the families of a step to the largest, so those on either side of these sizes run apart.
FAMILY_SIZES = (16, 256, 4096, 65536)
NEVER = -(2**30)


class Steps(NamedTuple):
    """A graph in running order. Its slots are the leaves, and then the parents of each step.

    A parent whose edges take several steps has a slot in each, and the last one counts.
    """

    leaves: tf.Tensor  # [leaves] the node in each of their slots
    parents: tf.Tensor  # [further slots] likewise
    slots: tf.Tensor  # [nodes] each node's
    until: tf.Tensor  # [slots] the last level that reads it; `NEVER` for leaves, which are kept
    edges: tf.Tensor  # [edges] their order
    children: tf.Tensor  # [edges] the slot of each one's child
    lanes: tf.Tensor  # [edges] its parent's place in its step
    # [steps, 6] the level; where the edges start and end; where the parents' slots do; how many of
    # those parents have no more edges in the next step.
    bounds: tf.Tensor


def most_rows(count: tf.Tensor) -> tf.Tensor:
    """How many of `count` edges or leaves a step may take."""
    return tf.maximum(count // _SHARE, MOST_ROWS)


def steps_of(batch: Batch) -> Steps:
    """The steps of a pass. All layers of one graph that go the same way share them."""
    graph, forest = batch.graph, batch.forest

    def plan() -> Steps:
        with on_host():
            levels, size = forest.depths(), tf.size(graph.rows)
            levels = levels if batch.backwards else -levels
            if batch.initial is not None:  # Its nodes are leaves, whose level nothing reads.
                levels = tf.pad(levels, [[0, forest.nodes.count]])
            return _in_steps(graph.child, graph.parent, levels, size, not forest.is_dag)

    return once("steps", plan, graph.child, graph.parent)


def _in_steps(
    child: tf.Tensor, parent: tf.Tensor, levels: tf.Tensor, size: tf.Tensor, is_layered: bool
) -> Steps:
    """Orders the edges of a graph of `size` nodes.

    `levels` rise along each edge between inner nodes, and by just 1 if the graph `is_layered`.
    """
    count, classes = tf.size(parent), len(FAMILY_SIZES) + 1
    order = stable_order(parent)
    grouped = take(parent, order)
    family, starts, ends = runs(changes(grouped))
    is_larger = tf.expand_dims(ends - starts, 1) > tf.constant(FAMILY_SIZES)
    keys = take(levels, grouped) * classes
    keys += take(tf.reduce_sum(tf.cast(is_larger, tf.int32), 1), family)
    by_key = stable_order(keys)
    order, grouped, keys = (take(x, by_key) for x in (order, grouped, keys))

    new_step, new_parent = changes(keys + tf.range(count) // most_rows(count)), changes(grouped)
    step, starts, ends = runs(new_step)
    slot, slot_starts, slot_ends = runs(new_step | new_parent)
    parents, first, last = take(grouped, slot_starts), take(slot, starts), take(slot, ends - 1)
    is_done = take(tf.concat([new_parent, [True]], 0), slot_ends)
    done = where_true(is_done)
    inner = placed(done + 1, take(parents, done), size)
    is_leaf = 1 - tf.minimum(inner, 1)
    leaves = where_true(is_leaf > 0)
    offset = tf.size(leaves)
    slots = inner + offset - 1 + is_leaf * (tf.cumsum(is_leaf) - offset)

    until = levels + 1
    if not is_layered:
        until += segment_max(take(levels, parent) - take(until, child), child, size)
    finished = last - first + tf.cast(take(is_done, last), tf.int32)
    level = take(levels, take(grouped, starts))
    return Steps(
        leaves=leaves,
        parents=parents,
        slots=slots,
        until=tf.concat([tf.fill([offset], NEVER), take(until, parents)], 0),
        edges=order,
        children=take(slots, take(child, order)),
        lanes=slot - take(first, step),
        bounds=tf.stack([level, starts, ends, first + offset, last + offset + 1, finished], 1),
    )
