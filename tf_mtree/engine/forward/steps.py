"""The schedule of the forward-only sweep: a depth at a time, with no padding.

In a tree, the nodes of one depth read only those of the next. So the sweep needs no buffer of all
states, which ONNX Runtime and LiteRT would copy at every step.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_mtree.engine.batch import Batch
from tf_mtree.engine.graph import on_host, once, stable_order, take, where_true
from tf_mtree.engine.segments import changes, placed, runs, segment_max

# A cell may need a matrix of memory for each edge or leaf, so a step has at most this many,
MOST_ROWS = 1024
# or else this share of them all, since each step of a depth copies what those before it gave.
SHARE = 32
# A step's families may be padded to the largest, so those on either side of these sizes run apart.
FAMILY_SIZES = (16, 256, 4096, 65536)


class Step(NamedTuple):
    """One step's numbers. Each is a vector of one, which is what a slice takes."""

    first_edge: Any
    end_edge: Any
    first_slot: Any
    end_slot: Any
    count: Any  # Its parents.
    begun: Any  # 1 if the first of them has edges in the step before, and else 0.
    finished: Any  # How many of them have no edges in the next step.
    roots: Any  # How many of them are at depth 0.
    level: Any
    # In a tree: the rows of the last step's pool that stay, and its part of `Steps.fresh`.
    first_kept: Any
    end_kept: Any
    first_fresh: Any
    end_fresh: Any


class Steps(NamedTuple):
    """A graph in running order. Each parent of each step has a slot, in that order.

    A parent whose edges take several steps has a slot in each, and the last one counts. A step
    reads its children from a pool: the rows that stay of the last step's pool, then the last step's
    parents, and then leaves. A node's number is its place among the leaves and then the slots.
    """

    table: tf.Tensor  # [steps, fields] each `Step`
    leaves: tf.Tensor  # [leaves] the nodes that read no other
    parents: tf.Tensor  # [slots] the node in each
    numbers: tf.Tensor  # [nodes]
    edges: tf.Tensor  # [edges] their order
    children: tf.Tensor  # [edges] in a tree the child's row in the pool, and in a DAG its number
    lanes: tf.Tensor  # [edges] the parent's place in its step
    # [slots, 2] where its messages start and how many there are, with that of the step before
    families: tf.Tensor
    fresh: tf.Tensor  # In a tree, the numbers of the leaves that the pools take in.
    until: tf.Tensor | None  # In a DAG, the last level at which each number stays in the pool.


def most_rows(count: tf.Tensor) -> tf.Tensor:
    """How many of `count` edges or leaves a step may take."""
    return tf.maximum(count // SHARE, MOST_ROWS)


def steps_of(batch: Batch) -> Steps:
    """The steps of a pass. All layers of one graph that go the same way share them."""
    graph, forest = batch.graph, batch.forest

    def plan() -> Steps:
        with on_host():
            levels = forest.depths() if batch.backwards else -forest.depths()
            if batch.initial is not None:  # Its nodes are leaves, whose level nothing reads.
                levels = tf.pad(levels, [[0, forest.nodes.count]])
            return _in_steps(graph.child, graph.parent, levels, forest.is_dag)

    return once("steps", plan, graph.child, graph.parent)


def _in_order(parent: tf.Tensor, levels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Orders edges by level, size of family and parent, and flags the first edge of each step."""
    count, order = tf.size(parent), stable_order(parent)
    parent = take(parent, order)
    family, starts, ends = runs(changes(parent))
    sizes, levels = ends - starts, take(levels, take(parent, starts))
    kinds = tf.reduce_sum(tf.cast(tf.expand_dims(sizes, 1) > FAMILY_SIZES, tf.int32), 1)
    # Within the smallest kind too, families of like size go together.
    room = FAMILY_SIZES[0] + len(FAMILY_SIZES) + 1
    keys = levels * room + kinds
    by_key = stable_order(take(keys + tf.minimum(sizes, FAMILY_SIZES[0]), family))
    keys = take(keys, take(family, by_key)) + tf.range(count) // most_rows(count)
    return take(order, by_key), changes(keys)


def _shifted(values: tf.Tensor) -> tf.Tensor:
    return tf.concat([[0], values], 0)[:-1]


def _in_steps(child: tf.Tensor, parent: tf.Tensor, levels: tf.Tensor, is_dag: bool) -> Steps:
    """`levels` rise along each edge from an inner node, and in a tree by just 1."""
    size, (order, new_step) = tf.size(levels), _in_order(parent, levels)
    child, parent = take(child, order), take(parent, order)
    new_parent = changes(parent)
    step, starts, ends = runs(new_step)
    slot, slot_starts, slot_ends = runs(new_step | new_parent)
    parents, first, last = take(parent, slot_starts), take(slot, starts), take(slot, ends - 1)
    # Whether an edge has the parent of the one before it.
    goes_on = tf.concat([1 - tf.cast(new_parent, tf.int32), [0]], 0)
    begun, slot_begun = take(goes_on, starts), take(goes_on, slot_starts)
    final = where_true(tf.equal(take(goes_on, slot_ends), 0))
    after_slot = placed(final + 1, take(parents, final), size)  # 0 at a leaf
    is_leaf = 1 - tf.minimum(after_slot, 1)
    leaves = where_true(tf.cast(is_leaf, tf.bool))
    offset = tf.size(leaves)
    numbers = after_slot + (offset - 1) + is_leaf * (tf.cumsum(is_leaf) - offset)
    level, count = take(levels, take(parents, first)), last + 1 - first

    # A pool holds the slots from the start of the level before.
    rank, level_starts, _ = runs(changes(level))
    oldest = take(first, take(_shifted(level_starts), rank))
    from_leaf = take(is_leaf, child)
    fresh_before = tf.cumsum(tf.concat([[0], from_leaf], 0))
    first_fresh, end_fresh = take(fresh_before, starts), take(fresh_before, ends)
    children = take(after_slot, child) - take(oldest + 1, step)
    children += from_leaf * (fresh_before[1:] + take(first - first_fresh, step))
    until = None
    if is_dag:
        children = take(numbers, child)
        until = levels + segment_max(take(levels, parent) - take(levels, child), child, size)
        until = tf.concat([tf.fill([offset], tf.int32.min), take(until, parents)], 0)

    table = Step(
        *(starts, ends, first, last + 1, count, begun),
        finished=count - take(goes_on, ends),
        roots=count * tf.cast(tf.equal(level, 0), tf.int32),
        level=level,
        first_kept=oldest - _shifted(oldest),
        end_kept=_shifted(first - oldest),
        first_fresh=first_fresh,
        end_fresh=end_fresh,
    )
    family_starts = slot_starts - slot_begun - take(starts - begun, take(step, slot_starts))
    return Steps(
        table=tf.stack(table, 1),
        leaves=leaves,
        parents=parents,
        numbers=numbers,
        edges=order,
        children=children,
        lanes=slot - take(first, step),
        families=tf.stack([family_starts, slot_ends - slot_starts + slot_begun], 1),
        fresh=take(numbers, take(child, where_true(tf.cast(from_leaf, tf.bool)))),
        until=until,
    )
