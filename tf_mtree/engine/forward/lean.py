"""The sweep of an export: forwards only, in few ops, all of which ONNX Runtime and LiteRT have.

Without XLA a shape costs nothing, but each op and each of a loop's variables does. So all that can
be known beforehand is in `Steps`, and a step is little more than the cell's own equations.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_mtree.engine.forward.steps import Steps, most_rows
from tf_mtree.engine.graph import Graph, on_host, take, unclustered, where_true
from tf_mtree.engine.loop.buffers import take_all
from tf_mtree.engine.loop.sweep import Equations, Operands, Tensors, dot, loop, shapes_of

# The steps in a trip of each of the loops that gather all nodes' states. Appending copies all that
# a loop has so far, so in a single one a chain would take quadratic time.
STRIDES = (1024, 32, 1)


class _Held(NamedTuple):
    """The states that later steps may read, each with the number by which `Steps` knows it."""

    ids: tf.Tensor
    parts: Tensors
    new_ids: tf.Tensor  # Those of the last step.
    new_parts: Tensors
    unfinished: Tensors  # [0 or 1, ...] the sums so far of a parent that has more edges


def _zeros(rows: Any, shapes: list[Any], dtype: tf.DType) -> Tensors:
    return [tf.zeros([rows, *shape], dtype) for shape in shapes]


def _appended(
    step: Callable[..., Any], start: Any, end: Any, state: Any, empty: Tensors, strides: tuple
) -> tuple[Any, Tensors]:
    """Returns the state after the steps from `start` to `end`, and all the rows that they gave."""
    stride, *inner = strides

    @unclustered()
    def trip(at: tf.Tensor, state: Any, rows: Tensors) -> Any:
        with on_host():
            stop = tf.minimum(at + stride, end) if inner else at + stride
        state, more = _appended(step, at, stop, state, empty, (*inner,)) if inner else step(at, state)
        return stop, state, [tf.concat(both, 0) for both in zip(rows, more, strict=True)]

    return loop(lambda at, *_: at < end, trip, tf.convert_to_tensor(start), state, empty)[1:]


def lean_sweep(
    equations: Equations,
    operands: Operands,
    receive: Tensors,
    graph: Graph,
    steps: Steps,
    wanted: Tensors,
    at_end: list[bool],
) -> Tensors:
    """Returns each part of the state, for the nodes that `wanted` has for that part.

    Args:
        receive: The factors of the receive kernel.
        at_end: For each part, whether all its wanted nodes are leaves or of level 0, the last.
    """
    shapes, dtype = shapes_of(equations, operands), operands.inputs[0].dtype
    gathered = [part for part, is_last in enumerate(at_end) if not is_last]
    with on_host():
        # Leaves with the same input are computed once, and go by their number among those inputs.
        leaf_rows, leaf_ids = tf.unique(take(graph.rows, steps.leaves))
        rows = tf.concat([take(graph.rows, steps.leaves), take(graph.rows, steps.parents)], 0)
        ids = tf.concat([leaf_ids, tf.range(tf.size(leaf_ids), tf.size(rows))], 0)
        columns = [take(ids, steps.children), take(graph.edge_rows, steps.edges), steps.lanes]
        edges = tf.stack(columns, 1)
        distinct = tf.size(leaf_rows)
        width = most_rows(distinct)

    def finish(rows: tf.Tensor, received: Tensors) -> Tensors:
        inputs = take_all(operands.inputs, rows)
        return operands.shown(equations.update(operands.weights, inputs, received))

    def leaf_step(start: tf.Tensor, _: Any) -> Any:
        with on_host():
            chosen = take(leaf_rows, tf.range(start, tf.minimum(start + width, distinct)))
        return [], finish(chosen, _zeros(tf.size(chosen), shapes.received, dtype))

    empty = _zeros(0, shapes.visible, dtype)
    _, leaves = _appended(leaf_step, 0, distinct, [], empty, (width,))

    def read(held: _Held, level: Any, asked: tf.Tensor) -> tuple[tf.Tensor, Tensors, tf.Tensor]:
        """The ids and states to hold from now on, and the rows of the `asked` ids among them."""
        with on_host():
            kept = where_true(take(steps.until, held.ids) >= level)
            known = tf.concat([take(held.ids, kept), held.new_ids], 0)
            count = tf.size(known)
            # What is asked for and not held is a leaf.
            pooled, places = tf.unique(tf.concat([known, asked], 0))
            fresh, places = pooled[count:], places[count:]
        each = zip(take_all(held.parts, kept), held.new_parts, take_all(leaves, fresh), strict=True)
        return pooled, [tf.concat(sources, 0) for sources in each], places

    def inner_step(step: tf.Tensor, held: _Held) -> tuple[_Held, Tensors]:
        with on_host():
            level, first_edge, end_edge, start, end, done = tf.unstack(take(steps.bounds, step))
            child, edge_rows, lanes = tf.unstack(take(edges, tf.range(first_edge, end_edge)), 3, 1)
            slots, count = tf.range(start, end), end - start
            own_rows, unfinished = take(rows, slots), tf.range(done, count)
            parent_rows = take(own_rows, lanes)
            spare = count - tf.shape(held.unfinished[0])[0]
        pooled, parts, places = read(held, level, child)
        messages = equations.message(
            operands.weights,
            take_all(parts, places),
            take_all(operands.inputs, parent_rows),
            take_all(operands.edges, edge_rows),
        )
        sums = [
            tf.math.segment_sum(message, lanes)
            + tf.pad(before, [[0, spare]] + [[0, 0]] * (before.shape.rank - 1))
            for message, before in zip(messages, held.unfinished, strict=True)
        ]
        state = finish(own_rows, [functools.reduce(dot, receive, sums[0]), *sums[1:]])
        held = _Held(pooled, parts, slots, state, take_all(sums, unfinished))
        return held, [state[part] for part in gathered]

    none = tf.zeros([0], tf.int32)
    held, inner = _appended(
        inner_step,
        0,
        tf.shape(steps.bounds)[0],
        _Held(none, empty, none, empty, _zeros(0, shapes.sums, dtype)),
        [empty[part] for part in gathered],
        STRIDES if gathered else (1,),
    )

    def found(part: int, nodes: tf.Tensor) -> tf.Tensor:
        with on_host():
            slots = take(steps.slots, nodes)
        if at_end[part]:
            _, parts, places = read(held, 1, take(ids, slots))
            return take(parts[part], places)
        every = [take(leaves[part], leaf_ids), inner[gathered.index(part)]]
        return take(tf.concat(every, 0), slots)

    return [found(part, nodes) for part, nodes in enumerate(wanted)]
