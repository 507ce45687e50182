"""Numbers a graph's nodes in the order they run, and cuts that order into tiles.

A tile is up to `width` consecutive nodes whose children all come before it, with up to
`2 * width` edges. A node with more edges than that takes several tiles, of which only the last
finishes it. Arrays are padded to a few capacities, because XLA compiles once per shape.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_mtree.engine.graph import Graph, on_host, stable_order, take

MIN_CAPACITY = 512
MIN_WIDTH = 16
_NEVER = 2**30


class Plan(NamedTuple):
    """A graph in running order, padded. Leaves come first; edges are sorted by parent."""

    rows: tf.Tensor  # [capacity] each node's input row
    ends: tf.Tensor  # [capacity] where each node's edges end
    latest: tf.Tensor  # [capacity] each node's last child; padding is never ready
    child: tf.Tensor  # [edge capacity]
    parent: tf.Tensor  # [edge capacity]
    edge_rows: tf.Tensor  # [edge capacity]
    lanes: tf.Tensor  # [width] 0, 1, 2...; a shape, so that XLA knows the width
    leaves: tf.Tensor  # []
    size: tf.Tensor  # []


class PackedPlan(NamedTuple):
    """A plan as one vector, so that it goes from the host to a GPU in one copy."""

    numbers: tf.Tensor
    # These two are empty. Their shapes give the capacity and the width, which XLA has to know.
    nodes: tf.Tensor
    lanes: tf.Tensor

    @classmethod
    def of(cls, plan: Plan) -> "PackedPlan":
        """Packs a plan."""
        with on_host():
            numbers = tf.concat([[plan.leaves, plan.size], *plan[:6]], 0)
            return cls(numbers, *(tf.zeros([tf.size(x), 0]) for x in (plan.rows, plan.lanes)))

    def plan(self) -> Plan:
        """Unpacks it."""
        capacity, width = tf.shape(self.nodes)[0], tf.shape(self.lanes)[0]
        edges = (tf.size(self.numbers) - 2 - 3 * capacity) // 3
        counts, *arrays = tf.split(self.numbers, [2, *[capacity] * 3, *[edges] * 3])
        return Plan._make([*arrays, tf.range(width), counts[0], counts[1]])


class Tile(NamedTuple):
    """Nodes `node` up to `next_node`, and edges `edge` up to `next_edge`."""

    node: tf.Tensor
    edge: tf.Tensor
    next_node: tf.Tensor
    next_edge: tf.Tensor


def power_of_two(needed: tf.Tensor, least: int = MIN_CAPACITY) -> tf.Tensor:
    """The first of `least`, `2 * least`, `4 * least`... that holds `needed`."""
    with on_host():
        ladder = tf.constant([least << shift for shift in range(31 - least.bit_length())])
        return tf.reduce_min(tf.where(ladder >= needed, ladder, _NEVER))


def pad_rows(values: tf.Tensor, capacity: tf.Tensor, fill: int = 0) -> tf.Tensor:
    """Lengthens the first axis to `capacity`."""
    shape = tf.concat([[capacity - tf.shape(values)[0]], tf.shape(values)[1:]], 0)
    padded = tf.concat([values, tf.fill(shape, tf.constant(fill, values.dtype))], 0)
    return tf.ensure_shape(padded, [None, *values.shape[1:]])


def _tile_width(size: tf.Tensor, per_level: tf.Tensor, on_gpu: bool) -> tf.Tensor:
    """Wide tiles make efficient products, but near the roots their lanes run empty."""
    # A GPU pays for each tile and hardly for its lanes, so there a tile can hold a level.
    share, widest = (2, 4096) if on_gpu else (32, 128)
    by_size = tf.clip_by_value(power_of_two(size) // share, MIN_WIDTH, widest)
    return tf.minimum(by_size, power_of_two(per_level, MIN_WIDTH))


def schedule(graph: Graph, trees: tf.Tensor, on_gpu: bool) -> tuple[Plan, tf.Tensor]:
    """Returns the plan for a batch of `trees` trees, and each node's place in it."""
    size, edges = tf.size(graph.rows), tf.size(graph.child)
    degrees = tf.math.unsorted_segment_sum(tf.ones_like(graph.parent), graph.parent, size)
    inner = tf.minimum(degrees, 1)
    order = stable_order(graph.levels * inner)
    places = tf.math.invert_permutation(order)
    child, parent = take(places, graph.child), take(places, graph.parent)
    by_parent = stable_order(parent)

    per_level = tf.maximum(trees, size // (tf.reduce_max(graph.levels) + 1))
    width = _tile_width(size, per_level, on_gpu)
    capacity = power_of_two(size + width)
    # Edges are only integers here, so ample room for them is cheap and adds no compiled size.
    edge_capacity = tf.maximum(8 * capacity, power_of_two(edges + 2 * width))
    latest = tf.math.unsorted_segment_max(child, parent, size)
    plan = Plan(
        rows=pad_rows(take(graph.rows, order), capacity),
        ends=pad_rows(tf.cumsum(take(degrees, order)), capacity),
        latest=pad_rows(latest, capacity, _NEVER),
        child=pad_rows(take(child, by_parent), edge_capacity),
        parent=pad_rows(take(parent, by_parent), edge_capacity),
        edge_rows=pad_rows(take(graph.edge_rows, by_parent), edge_capacity),
        lanes=tf.range(width),
        leaves=size - tf.reduce_sum(inner),
        size=size,
    )
    return plan, places


def next_tile(plan: Plan, node: tf.Tensor, edge: tf.Tensor, window: Callable[..., Any]) -> Tile:
    """The largest tile that starts at this node and edge. `window` slices a vector."""
    width = tf.size(plan.lanes)
    ends = window(plan.ends, node, width)
    fits = (window(plan.latest, node, width) < node) & (ends <= edge + 2 * width)
    count = tf.reduce_min(tf.where(fits, width, plan.lanes))
    last_end = tf.reduce_max(tf.where(plan.lanes < count, ends, 0))
    return Tile(node, edge, node + count, tf.where(count > 0, last_end, edge + 2 * width))
