"""The forward loop over tiles, and the parts that the backward loop shares with it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tf_mtree.engine.loop.buffers import CompiledBuffers, take_all
from tf_mtree.engine.loop.schedule import Plan, Tile, next_tile

Tensors = list[tf.Tensor]


class Equations(Protocol):
    """What the engine needs of a cell. `weights` stand in for the cell's variables."""

    state_shapes: list[tuple[int, ...]]
    variables: list[Any]

    def message(self, weights: Tensors, child: Tensors, parent: Tensors, edge: Tensors) -> Tensors:
        """What each child sends along its edge."""

    def update(self, weights: Tensors, inputs: Tensors, received: Tensors) -> Tensors:
        """Each node's state, from the sum of its messages."""


class Operands(NamedTuple):
    """The floats of a sweep. Every field is a list; the last three hold one tensor or none."""

    inputs: Tensors  # [rows, ...] each
    edges: Tensors  # [edge rows, ...] each
    weights: Tensors
    send: Tensors  # A kernel for each node's first state; the product is appended to the state.
    receive: Tensors  # A kernel for the sum of the first message; the product replaces that sum.
    mask: Tensors  # [capacity, ...] recurrent dropout on the first state, as parents see it

    def shown(self, state: Tensors) -> Tensors:
        """The state, followed by the send kernel's product."""
        return [*state, *(dot(state[0], kernel) for kernel in self.send)]

    def received(self, sums: Tensors) -> Tensors:
        """What `update` takes, from the sums of the messages."""
        return [dot(sums[0], self.receive[0]), *sums[1:]] if self.receive else sums


class Shapes(NamedTuple):
    """One node's, for each part."""

    visible: list[tf.TensorShape]
    sums: list[tf.TensorShape]
    received: list[tf.TensorShape]


def shapes_of(equations: Equations, operands: Operands) -> Shapes:
    """One pass over a single edge gives the shapes that the cell does not declare."""
    first, dtype = tf.zeros([1], tf.int32), operands.inputs[0].dtype
    visible = operands.shown([tf.zeros([1, *shape], dtype) for shape in equations.state_shapes])
    inputs, edges = take_all(operands.inputs, first), take_all(operands.edges, first)
    sums = equations.message(operands.weights, visible, inputs, edges)
    found = (visible, sums, operands.received(sums))
    return Shapes(*([part.shape[1:] for part in parts] for parts in found))


class Trace(NamedTuple):
    """What the backward loop needs from the forward one."""

    visible: Tensors  # [capacity, ...] the state as parents see it
    received: Tensors  # [capacity, ...] what `update` was given
    summed: Tensors  # [capacity, ...] the operand of the receive kernel
    tiles: Tensors  # one [tiles, 4]
    count: tf.Tensor


def dot(values: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A matrix product on the last axis."""
    if values.shape.rank == 2:
        return tf.matmul(values, kernel)
    flat = tf.matmul(tf.reshape(values, [-1, values.shape[-1]]), kernel)
    return tf.reshape(flat, [-1, *values.shape[1:-1], kernel.shape[-1]])


def loop(
    condition: Callable[..., tf.Tensor], body: Callable[..., Any], *initial: Any, overlap: int = 1
) -> Any:
    """`tf.while_loop` over buffers whose first axis is known only when it runs."""

    def loose(value: Any) -> tf.TensorShape:
        if not tf.is_tensor(value):
            return tf.TensorShape(None)
        return tf.TensorShape([None, *value.shape[1:]] if value.shape.rank else [])

    # Overlapping iterations may hold two references to a buffer, so that a write copies it.
    shapes = tf.nest.map_structure(loose, initial)
    return tf.while_loop(condition, body, initial, shapes, parallel_iterations=overlap)


def only(valid: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Zeroes the rows that are not valid."""
    valid = tf.reshape(valid, [-1] + [1] * (values.shape.rank - 1))
    return tf.where(valid, values, tf.zeros([], values.dtype))


class Sweep:
    """Builds the loops for one set of operands and one plan.

    A tile always computes all its lanes. Going forwards, the spare lanes write rows that later
    tiles overwrite; going backwards, their gradients are zero.
    """

    def __init__(
        self, equations: Equations, buffers: CompiledBuffers, operands: Operands, plan: Plan
    ) -> None:
        self.equations, self.buffers, self.operands, self.plan = equations, buffers, operands, plan
        self.width = tf.size(plan.lanes)
        self.capacity = tf.size(plan.rows)
        self.dtype = operands.inputs[0].dtype
        self.visible_shapes, self.sum_shapes, self.received_shapes = shapes_of(equations, operands)

    def forward(self, keep_trace: bool) -> tuple[Tensors, Trace]:
        """Returns every node's state, `[capacity, ...]` each, and the trace if it is wanted."""
        plan, operands, width, window = self.plan, self.operands, self.width, self.buffers.window

        def finish(node: tf.Tensor, inputs: Tensors, received: Tensors, stored: Any) -> Any:
            state = self.equations.update(operands.weights, inputs, received)
            fresh = (state[: len(operands.mask)], self._show(state, node))
            return self.write(stored, node, fresh)

        def leaf_step(node: tf.Tensor, stored: Any) -> Any:
            inputs = take_all(operands.inputs, window(plan.rows, node, width))
            nothing = self.zeros(width, self.received_shapes)
            return node + width, finish(node, inputs, nothing, stored)

        def inner_step(node: Any, edge: Any, count: Any, carry: Any, stored: Any, kept: Any) -> Any:
            tile = next_tile(plan, node, edge, window)
            inputs = take_all(operands.inputs, window(plan.rows, node, width))
            child, lane, edge_rows, valid = self.edges(tile)
            messages = self.equations.message(
                operands.weights,
                take_all(stored[1], child),
                take_all(inputs, lane),
                take_all(operands.edges, edge_rows),
            )
            segments = tf.where(valid, lane, -1)
            sums = [
                tf.math.unsorted_segment_sum(message, segments, width) + self.first_lane(begun)
                for message, begun in zip(messages, carry, strict=True)
            ]
            carry = [only(tf.equal(tile.next_node, node), total[:1]) for total in sums]
            received = operands.received(sums)
            if keep_trace:
                kept = (
                    *self.write(kept[:2], node, (received, sums[: len(operands.receive)])),
                    self.write(kept[2], count, [tf.stack(tile)[None]]),
                )
            stored = finish(node, inputs, received, stored)
            return tile.next_node, tile.next_edge, count + 1, carry, stored, kept

        zero = tf.constant(0)
        undropped = self.zeros(self.capacity, self.equations.state_shapes[: len(operands.mask)])
        stored = (undropped, self.zeros(self.capacity, self.visible_shapes))
        kept: Any = ([], [], [])
        if keep_trace:
            most_tiles = self.capacity + tf.size(plan.child) // (2 * width)
            kept = (
                self.zeros(self.capacity, self.received_shapes),
                self.zeros(self.capacity, self.sum_shapes[: len(operands.receive)]),
                [tf.zeros([most_tiles, 4], tf.int32)],
            )
        _, stored = loop(lambda node, _: node < plan.leaves, leaf_step, zero, stored)
        carry = self.zeros(1, self.sum_shapes)
        _, _, count, _, (undropped, visible), kept = loop(
            lambda node, *_: node < plan.size,
            inner_step,
            *(plan.leaves, zero, zero, carry, stored, kept),
        )
        if not keep_trace:
            visible = visible[: len(self.equations.state_shapes)]
        return undropped, Trace(visible, kept[0], kept[1], kept[2], count)

    def _show(self, state: Tensors, node: tf.Tensor) -> Tensors:
        """The state as parents see it: dropped out, and followed by the send kernel's product."""
        first = state[0]
        if self.operands.mask:
            first *= self.buffers.window(self.operands.mask[0], node, self.width)
        return self.operands.shown([first, *state[1:]])

    def edges(self, tile: Tile) -> tuple[tf.Tensor, ...]:
        """Each edge slot's child, parent's lane and edge row, and whether it is the tile's."""
        plan, slots, window = self.plan, 2 * self.width, self.buffers.window
        valid = tile.edge + tf.range(slots) < tile.next_edge
        lane = tf.where(valid, window(plan.parent, tile.edge, slots) - tile.node, 0)
        child = window(plan.child, tile.edge, slots)
        return child, lane, window(plan.edge_rows, tile.edge, slots), valid

    def first_lane(self, row: tf.Tensor) -> tf.Tensor:
        """A tile that is zero apart from this row."""
        return only(tf.equal(self.plan.lanes, 0), row)

    def zeros(self, rows: Any, shapes: Sequence[Any]) -> Tensors:
        """A buffer for each shape."""
        return [tf.zeros([rows, *shape], self.dtype) for shape in shapes]

    def write(self, buffers: Any, start: tf.Tensor, values: Any) -> Any:
        """Overwrites rows of every buffer in a nest."""
        return tf.nest.map_structure(
            lambda buffer, value: self.buffers.write(buffer, start, value), buffers, values
        )
