"""The sweep of an export: forwards only and a level at a time, with no padding and few ops.

Without XLA a shape costs nothing, but each op and each of a loop's variables does. So all that can
be known beforehand is in `Steps`, and a step is little more than the cell's own equations.
"""

import functools
from typing import Any

import tensorflow as tf

from tf_mtree.engine.forward.steps import MOST_ROWS, Steps
from tf_mtree.engine.graph import on_host, take
from tf_mtree.engine.loop.buffers import take_all
from tf_mtree.engine.loop.sweep import Equations, Operands, Tensors, dot, loop, shapes_of

# Later steps gather their rows while a step still runs, up to this many steps and numbers.
_MOST_STEPS, _MOST_NUMBERS = 10, 2**24


def _factors(kernel: tf.Tensor) -> Tensors:
    """A matrix as it is or, if it is a product, its two factors.

    A cell multiplies weights once for a whole batch, but few requests have the nodes to repay that.
    """
    op = kernel.op
    while op.type in ("Identity", "StopGradient"):
        op = op.inputs[0].op
    if op.type != "MatMul" or op.get_attr("transpose_a") or op.get_attr("transpose_b"):
        return [kernel]
    return [tf.stop_gradient(factor) for factor in op.inputs]


def lean_sweep(equations: Equations, operands: Operands, steps: Steps) -> Tensors:
    """Returns each part of every node's state, in the order of the steps.

    A node whose edges go on in the next step is computed from those so far, and then again.
    """
    shapes, dtype = shapes_of(equations, operands), operands.inputs[0].dtype
    receive = [factor for kernel in operands.receive for factor in _factors(kernel)]
    tables = [
        functools.reduce(dot, rest, take(first, steps.edge_rows))
        for first, *rest in map(_factors, operands.edges)
    ]

    def zeros(rows: Any, each: list[tf.TensorShape]) -> Tensors:
        return [tf.zeros([rows, *shape], dtype) for shape in each]

    def finish(nodes: tf.Tensor, rows: tf.Tensor, received: Tensors, stored: Tensors) -> Tensors:
        state = equations.update(operands.weights, take_all(operands.inputs, rows), received)
        both = zip(stored, operands.shown(state), strict=True)
        return [tf.raw_ops.InplaceUpdate(x=buffer, i=nodes, v=part) for buffer, part in both]

    def leaf_step(start: tf.Tensor, stored: Tensors) -> Any:
        with on_host():
            end = tf.minimum(start + MOST_ROWS, steps.leaves)
            nodes = tf.range(start, end)
            rows = take(steps.rows, nodes)
        return end, finish(nodes, rows, zeros(end - start, shapes.received), stored)

    def inner_step(step: tf.Tensor, carry: Tensors, stored: Tensors) -> Any:
        with on_host():
            first_edge, end_edge, start, end, begun, kept, count = tf.unstack(
                take(steps.bounds, step)
            )
            edges = take(steps.edges, tf.range(first_edge, end_edge))
            child, parent_rows, edge_rows, lanes = tf.unstack(edges, 4, axis=1)
            nodes, rows = tf.range(start, end), tf.math.segment_max(parent_rows, lanes)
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
        return step + 1, take_all(sums, last), finish(nodes, rows, received, stored)

    # `InplaceUpdate` is several times as fast as a strided write, but it overwrites its input for
    # all who hold it. So each buffer comes from `Empty`, which is never merged, folded or kept.
    size, zero = tf.size(steps.rows), tf.constant(0)
    stored = [tf.raw_ops.Empty(shape=[size, *shape], dtype=dtype) for shape in shapes.visible]
    _, stored = loop(lambda start, _: start < steps.leaves, leaf_step, zero, stored, at_once=2)
    count, carry = tf.shape(steps.bounds)[0], zeros(0, shapes.sums)
    an_edge = sum(table.shape[1:].num_elements() for table in (*operands.inputs, *tables))
    at_once = min(1 + _MOST_NUMBERS // (MOST_ROWS * an_edge), _MOST_STEPS)

    def run(start: tf.Tensor, end: tf.Tensor) -> Tensors:
        state = (start, carry, stored)
        return loop(lambda step, *_: step < end, inner_step, *state, at_once=at_once)[-1]

    # A step is too small to keep two cores busy, so the halves run side by side, on their own rows.
    halves = zip(run(zero, steps.second_step), run(steps.second_step, count), strict=True)
    with on_host():
        rest = tf.range(steps.second_node, size)
    joined = [tf.raw_ops.InplaceUpdate(x=one, i=rest, v=take(other, rest)) for one, other in halves]
    return joined[: len(equations.state_shapes)]
