"""The sweep of an export: forwards only and a level at a time, with no padding and few ops.

Without XLA a shape costs nothing, but each op and each of a loop's variables does. So all that can
be known beforehand is in `Steps`, and a step is little more than the cell's own equations.
"""

import functools
from typing import Any

import tensorflow as tf

from tf_mtree.engine.forward.steps import MOST_ROWS, Steps
from tf_mtree.engine.graph import on_host, take, unclustered
from tf_mtree.engine.loop.buffers import PlainBuffers, take_all
from tf_mtree.engine.loop.sweep import Equations, Operands, Tensors, dot, loop, shapes_of


def lean_sweep(equations: Equations, operands: Operands, receive: Tensors, steps: Steps) -> Tensors:
    """Returns each part of every node's state, in the order of the steps.

    `receive` has the factors of the receive kernel. A node whose edges go on in the next step is
    computed from those so far, and then again.
    """
    shapes, dtype = shapes_of(equations, operands), operands.inputs[0].dtype
    tables, write = take_all(operands.edges, steps.edge_rows), PlainBuffers().write

    def zeros(rows: Any, each: list[tf.TensorShape]) -> Tensors:
        return [tf.zeros([rows, *shape], dtype) for shape in each]

    def finish(start: tf.Tensor, rows: tf.Tensor, received: Tensors, stored: Tensors) -> Tensors:
        state = equations.update(operands.weights, take_all(operands.inputs, rows), received)
        both = zip(stored, operands.shown(state), strict=True)
        return [write(buffer, start, part) for buffer, part in both]

    @unclustered()
    def leaf_step(start: tf.Tensor, stored: Tensors) -> Any:
        with on_host():
            end = tf.minimum(start + MOST_ROWS, steps.leaves)
            rows = steps.rows[start:end]
        return end, finish(start, rows, zeros(end - start, shapes.received), stored)

    @unclustered()
    def inner_step(step: tf.Tensor, carry: Tensors, stored: Tensors) -> Any:
        with on_host():
            first_edge, end_edge, start, begun, kept, count = tf.unstack(take(steps.bounds, step))
            edges = take(steps.edges, tf.range(first_edge, end_edge))
            child, parent_rows, edge_rows, lanes = tf.unstack(edges, 4, axis=1)
            rows = tf.math.segment_max(parent_rows, lanes)
            first, last = tf.fill([begun, 1], 0), tf.range(kept, count)
        messages = equations.message(
            operands.weights,
            take_all(stored, child),
            take_all(operands.inputs, parent_rows),
            take_all(tables, edge_rows),
        )
        sums = [
            tf.tensor_scatter_nd_add(tf.math.segment_sum(message, lanes), first, before)
            for message, before in zip(messages, carry, strict=True)
        ]
        received = [functools.reduce(dot, receive, sums[0]), *sums[1:]]
        return step + 1, take_all(sums, last), finish(start, rows, received, stored)

    size, zero = tf.size(steps.rows), tf.constant(0)
    _, stored = loop(lambda at, _: at < steps.leaves, leaf_step, zero, zeros(size, shapes.visible))
    count, carry = tf.shape(steps.bounds)[0], zeros(0, shapes.sums)

    def run(start: tf.Tensor, end: tf.Tensor) -> Tensors:
        return loop(lambda step, *_: step < end, inner_step, start, carry, stored)[-1]

    # A step is too small to keep two cores busy, so the halves run side by side, each on a copy.
    halves = zip(run(zero, steps.second_step), run(steps.second_step, count), strict=True)
    joined = [
        tf.concat([one[: steps.second_node], other[steps.second_node :]], 0)
        for one, other in halves
    ]
    return joined[: len(equations.state_shapes)]
