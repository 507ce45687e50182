"""The schedule of the forward-only sweep: a depth at a time, with no padding.

In a tree, the nodes of one depth read only those of the next. So the sweep needs no buffer of all
states, which ONNX Runtime and LiteRT would copy at every step.
"""

from typing import NamedTuple

import tensorflow as tf

from tf_mtree.engine import modes
from tf_mtree.engine.batch import Batch
from tf_mtree.engine.forest import refuse
from tf_mtree.engine.forward.merging import merged_by_depth
from tf_mtree.engine.graph import Graph, on_host, once, stable_order, take, where_true
from tf_mtree.engine.segments import placed, runs, segment_max

# A cell may need a matrix of memory for each edge or leaf. Then a step has at most this many,
MOST_ROWS = 1024
# or else this share of them all, since each step of a depth copies what those before it gave.
SHARE = 32
# ONNX pads a step's families to the largest, so those on either side of these sizes run apart.
FAMILY_SIZES = (16, 256, 4096, 65536)
_EXACT = 2**24  # ONNX sorts integers as float32.


class Steps(NamedTuple):
    """A graph in running order. Each parent of each step has a slot, in that order.

    A parent whose edges take several steps has a slot in each, and the last one counts. A step
    reads its children from a pool: the rows that stay of the last step's pool, then the last step's
    parents, and then leaves. A node's number is its place among the leaves and then the slots.

    Attributes:
        bounds: These vectors, which have an entry for each step.
            `first_edge`, `end_edge`, `first_slot`, `end_slot`: Its edges and its slots.
            `first_fresh`, `end_fresh`: In a tree, its part of `fresh`.
            `level`: In a DAG, its level.
            `roots`: If a depth may take several steps, how many of its parents are roots.
            `first_kept`, `end_kept`: In a tree, then, the rows that stay of the last step's pool.
            `begun`: If steps have a limit, 1 where the first parent had edges in the step before.
            `first_open`, `end_open`: Then, the last parent's place if it has edges in the next.
    """

    bounds: dict[str, tf.Tensor]
    leaves: tf.Tensor  # [leaves] the nodes that read no other
    parents: tf.Tensor  # [slots] the node in each
    numbers: tf.Tensor  # [nodes]
    edges: tf.Tensor  # [edges] their order
    children: tf.Tensor  # [edges] in a tree the child's row in the pool, and in a DAG its number
    lanes: tf.Tensor  # [edges] the parent's place in its step
    # [slots, 2] where its messages start and how many there are, with any sum from the step before
    families: tf.Tensor
    fresh: tf.Tensor  # In a tree, the numbers of the leaves that the pools take in.
    until: tf.Tensor | None  # In a DAG, the last level at which each number stays in the pool.


def most_rows(count: tf.Tensor) -> tf.Tensor:
    """How many of `count` edges or leaves a step with a limit may take."""
    return tf.maximum(count // SHARE, MOST_ROWS)


def steps_of(batch: Batch, limited: bool) -> tuple[Graph, Steps]:
    """Returns the graph to compute, and its steps.

    All layers of one trace that go the same way share those, unless subtrees are merged.
    """
    graph, forest = batch.graph, batch.forest
    is_tree_up = not (batch.backwards or forest.is_dag) and batch.initial is None
    merges = batch.share and not batch.own_rows and is_tree_up and modes.is_exporting()

    def by_depth() -> Graph:
        levels = forest.depths() if batch.backwards else -forest.depths()
        if batch.initial is not None:  # Its nodes are leaves, whose level nothing reads.
            levels = tf.pad(levels, [[0, forest.nodes.count]])
        return graph._replace(levels=levels)

    def plan() -> Steps:
        return _in_steps(by_depth(), forest.is_dag, limited)

    with on_host():
        if not merges:
            return graph, once(f"steps, limited={limited}", plan, graph.child, graph.parent)
        distinct, merged = merged_by_depth(by_depth(), forest.parents)
        steps = _in_steps(distinct, False, limited)
        return distinct, steps._replace(numbers=take(steps.numbers, merged))


def _in_order(parent: tf.Tensor, levels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Orders edges by level and parent. Also returns keys that rise where a step has to begin."""
    order = stable_order(parent)
    parent = take(parent, order)
    keys = take(levels, parent)
    if modes.may_be_converted():
        family, starts, ends = runs(parent)
        larger = tf.cast(tf.expand_dims(ends - starts, 1) > FAMILY_SIZES, tf.int32)
        keys = keys * (len(FAMILY_SIZES) + 1) + take(tf.reduce_sum(larger, 1), family)
        is_inexact = [tf.reduce_max(tf.concat([[tf.size(levels)], tf.abs(keys)], 0)) > _EXACT]
        cause = "Too many nodes: send at most 16 million at once, in trees under 3 million deep."
        keys = refuse(is_inexact, None, cause, keys)
    by_key = stable_order(keys)
    return take(order, by_key), take(keys, by_key)


def _shifted(values: tf.Tensor) -> tf.Tensor:
    return tf.concat([[0], values], 0)[:-1]


def _in_steps(graph: Graph, is_dag: bool, limited: bool) -> Steps:
    """The graph's levels rise along each edge from an inner node, and in a tree by just 1."""
    child, parent, levels = graph.child, graph.parent, graph.levels
    size, count, (order, keys) = tf.size(levels), tf.size(parent), _in_order(parent, levels)
    child, parent = take(child, order), take(parent, order)
    step, starts, ends = runs(keys + tf.range(count) // most_rows(count) if limited else keys)
    family, *_ = in_families = runs(parent)
    slot, slot_starts, slot_ends = runs(step + family) if limited else in_families
    parents, first, end = take(parent, slot_starts), take(slot, starts), take(slot, ends - 1) + 1
    bounds = {"first_edge": starts, "end_edge": ends, "first_slot": first, "end_slot": end}
    level, final = take(levels, take(parents, first)), tf.range(tf.size(parents))
    base = starts
    if limited:
        # Whether an edge has the parent of the one before it.
        fenced = tf.concat([[-1], parent, [-1]], 0)
        goes_on = tf.cast(tf.equal(fenced[1:], fenced[:-1]), tf.int32)
        bounds["begun"], bounds["end_open"] = take(goes_on, starts), end - first
        bounds["first_open"] = bounds["end_open"] - take(goes_on, ends)
        final = where_true(tf.equal(take(goes_on, slot_ends), 0))
        base, slot_starts = starts - bounds["begun"], slot_starts - take(goes_on, slot_starts)
    families = [slot_starts - take(base, take(step, slot_ends - 1)), slot_ends - slot_starts]

    after_slot = placed(final + 1, take(parents, final), size)  # 0 at a leaf
    is_leaf = 1 - tf.minimum(after_slot, 1)
    leaves = where_true(tf.cast(is_leaf, tf.bool))
    offset = tf.size(leaves)
    numbers = after_slot + (offset - 1) + is_leaf * (tf.cumsum(is_leaf) - offset)

    # A tree's pool holds the slots from the start of the level before.
    oldest = _shifted(first)
    if limited or modes.may_be_converted():
        rank, level_starts, _ = runs(level)
        oldest = take(first, take(_shifted(level_starts), rank))
        bounds["roots"] = (end - first) * tf.cast(tf.equal(level, 0), tf.int32)
        if not is_dag:
            bounds["first_kept"] = oldest - _shifted(oldest)
            bounds["end_kept"] = _shifted(first - oldest)
    from_leaf, until = take(is_leaf, child), None
    if is_dag:
        children, bounds["level"] = take(numbers, child), level
        until = levels + segment_max(take(levels, parent) - take(levels, child), child, size)
        until = tf.concat([tf.fill([offset], tf.int32.min), take(until, parents)], 0)
    else:
        before = tf.cumsum(tf.concat([[0], from_leaf], 0))
        bounds["first_fresh"], bounds["end_fresh"] = take(before, starts), take(before, ends)
        children = take(after_slot, child) - take(oldest + 1, step)
        children += from_leaf * (before[1:] + take(first - bounds["first_fresh"], step))
    return Steps(
        bounds=bounds,
        leaves=leaves,
        parents=parents,
        numbers=numbers,
        edges=order,
        children=children,
        lanes=slot - take(first, step),
        families=tf.stack(families, 1),
        fresh=take(numbers, take(child, where_true(tf.cast(from_leaf, tf.bool)))),
        until=until,
    )
