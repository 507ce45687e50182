"""The loop over tiles, forwards and backwards.

The backward loop replays each tile's elementwise work under a tape, so no cell needs gradient
code. The two recurrent products are not replayed: the forward loop keeps their operands, and
their kernels' gradients are one large product each after the loop.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tf_mtree.engine.buffers import CompiledBuffers, take_all
from tf_mtree.engine.schedule import Plan, Tile, next_tile

Tensors = list[tf.Tensor]


class Equations(Protocol):
    """What the engine needs of a cell. `weights` stand in for the cell's variables."""

    state_shapes: list[tuple[int, ...]]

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


class Trace(NamedTuple):
    """What the backward loop needs from the forward one."""

    visible: Tensors  # [capacity, ...] the state as parents see it
    received: Tensors  # [capacity, ...] what `update` was given
    summed: Tensors  # [capacity, ...] the operand of the receive kernel
    tiles: Tensors  # one [tiles, 4]
    count: tf.Tensor


class Gradients(NamedTuple):
    """The backward loop's running sums."""

    inputs: list[Any]
    edges: list[Any]
    weights: Tensors
    visible: list[Any]
    product: Tensors  # of the receive kernel's product


def dot(values: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A matrix product on the last axis."""
    if values.shape.rank == 2:
        return tf.matmul(values, kernel)
    flat = tf.matmul(tf.reshape(values, [-1, values.shape[-1]]), kernel)
    return tf.reshape(flat, [-1, *values.shape[1:-1], kernel.shape[-1]])


def _loop(condition: Callable[..., tf.Tensor], body: Callable[..., Any], *initial: Any) -> Any:
    def loose(value: Any) -> tf.TensorShape:
        if not tf.is_tensor(value):
            return tf.TensorShape(None)
        return tf.TensorShape([None, *value.shape[1:]] if value.shape.rank else [])

    # Overlapping iterations would hold two references to a buffer and force a copy.
    shapes = tf.nest.map_structure(loose, initial)
    return tf.while_loop(condition, body, initial, shapes, parallel_iterations=1)


def _pull_back(function: Callable[..., Tensors], arguments: Any, gradients: Tensors) -> Any:
    """The gradients of `function`'s arguments; `None` for those that it does not use."""
    arguments = tf.nest.map_structure(tf.identity, arguments)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(arguments)
        results = function(*arguments)
    found = tape.gradient(results, arguments, gradients)
    return tf.nest.map_structure(lambda g: g if g is None else tf.convert_to_tensor(g), found)


def _only(valid: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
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
        # One pass over a single edge gives the shapes that the cell does not declare.
        first = tf.zeros([1], tf.int32)
        visible = self._show(self._zeros(1, equations.state_shapes), None)
        sums = equations.message(
            operands.weights,
            visible,
            take_all(operands.inputs, first),
            take_all(operands.edges, first),
        )
        self.visible_shapes = [part.shape[1:] for part in visible]
        self.sum_shapes = [part.shape[1:] for part in sums]
        self.received_shapes = [part.shape[1:] for part in self._receive(sums)]

    def forward(self, keep_trace: bool) -> tuple[Tensors, Trace]:
        """Returns every node's state, `[capacity, ...]` each, and the trace if it is wanted."""
        plan, operands, width, window = self.plan, self.operands, self.width, self.buffers.window

        def finish(node: tf.Tensor, inputs: Tensors, received: Tensors, stored: Any) -> Any:
            state = self.equations.update(operands.weights, inputs, received)
            fresh = (state[: len(operands.mask)], self._show(state, node))
            return self._write(stored, node, fresh)

        def leaf_step(node: tf.Tensor, stored: Any) -> Any:
            inputs = take_all(operands.inputs, window(plan.rows, node, width))
            nothing = self._zeros(width, self.received_shapes)
            return node + width, finish(node, inputs, nothing, stored)

        def inner_step(node: Any, edge: Any, count: Any, carry: Any, stored: Any, kept: Any) -> Any:
            tile = next_tile(plan, node, edge, window)
            inputs = take_all(operands.inputs, window(plan.rows, node, width))
            child, lane, edge_rows, valid = self._edges(tile)
            messages = self.equations.message(
                operands.weights,
                take_all(stored[1], child),
                take_all(inputs, lane),
                take_all(operands.edges, edge_rows),
            )
            segments = tf.where(valid, lane, -1)
            sums = [
                tf.math.unsorted_segment_sum(message, segments, width) + self._first_lane(begun)
                for message, begun in zip(messages, carry, strict=True)
            ]
            carry = [_only(tf.equal(tile.next_node, node), total[:1]) for total in sums]
            received = self._receive(sums)
            if keep_trace:
                kept = (
                    *self._write(kept[:2], node, (received, sums[: len(operands.receive)])),
                    self._write(kept[2], count, [tf.stack(tile)[None]]),
                )
            stored = finish(node, inputs, received, stored)
            return tile.next_node, tile.next_edge, count + 1, carry, stored, kept

        zero = tf.constant(0)
        undropped = self._zeros(self.capacity, self.equations.state_shapes[: len(operands.mask)])
        stored = (undropped, self._zeros(self.capacity, self.visible_shapes))
        kept: Any = ([], [], [])
        if keep_trace:
            most_tiles = self.capacity + tf.size(plan.child) // (2 * width)
            kept = (
                self._zeros(self.capacity, self.received_shapes),
                self._zeros(self.capacity, self.sum_shapes[: len(operands.receive)]),
                [tf.zeros([most_tiles, 4], tf.int32)],
            )
        _, stored = _loop(lambda node, _: node < plan.leaves, leaf_step, zero, stored)
        carry = self._zeros(1, self.sum_shapes)
        _, _, count, _, (undropped, visible), kept = _loop(
            lambda node, *_: node < plan.size,
            inner_step,
            *(plan.leaves, zero, zero, carry, stored, kept),
        )
        if not keep_trace:
            visible = visible[: len(self.equations.state_shapes)]
        return undropped, Trace(visible, kept[0], kept[1], kept[2], count)

    def backward(self, trace: Trace, of_states: Tensors) -> Gradients:
        """Returns the gradients, given those of the states. Unused operands get `None`."""
        plan, operands, width, buffers = self.plan, self.operands, self.width, self.buffers
        window = buffers.window
        send_back = [tf.transpose(kernel) for kernel in operands.send]
        receive_back = [tf.transpose(kernel) for kernel in operands.receive]
        states = len(of_states)
        used: set[tuple[str, int]] = set()

        def gather_into(sums: Gradients, field: str, indices: Any, gradients: Any) -> Gradients:
            totals = list(getattr(sums, field))
            for i, gradient in enumerate(gradients):
                if gradient is not None:
                    used.add((field, i))
                    whole = indices is None
                    totals[i] = (
                        totals[i] + gradient if whole else buffers.add(totals[i], indices, gradient)
                    )
            return sums._replace(**{field: totals})

        def tile_at(index: tf.Tensor) -> Tile:
            return Tile(*tf.unstack(window(trace.tiles[0], tf.maximum(index, 0), 1)[0], 4))

        def seen_from(node: tf.Tensor, sums: Gradients) -> Tensors:
            return [buffers.read(total, node, width) for total in sums.visible]

        def unfinish(node: Any, end: Any, inputs: Any, received: Any, seen: Tensors) -> Any:
            for kernel in send_back:
                seen = [seen[0] + dot(seen[states], kernel), *seen[1:states]]
            for mask in operands.mask:
                seen[0] = seen[0] * window(mask, node, width) + window(of_states[0], node, width)
            of_state = [_only(node + plan.lanes < end, gradient) for gradient in seen]
            arguments = (operands.weights, inputs, received)
            return _pull_back(self.equations.update, arguments, of_state)

        def inner_step(count: tf.Tensor, carry: Tensors, seen: Tensors, sums: Gradients) -> Any:
            tile = tile_at(count - 1)
            rows = window(plan.rows, tile.node, width)
            inputs = take_all(operands.inputs, rows)
            received = [window(part, tile.node, width) for part in trace.received]
            of_weights, of_inputs, of_sums = unfinish(
                tile.node, tile.next_node, inputs, received, seen
            )
            of_sums = [
                tf.zeros_like(part) if gradient is None else gradient
                for part, gradient in zip(received, of_sums, strict=True)
            ]
            for kernel in receive_back:
                later = window(sums.product[0], tile.node, width)
                sums = sums._replace(
                    product=self._write(sums.product, tile.node, [later + of_sums[0]])
                )
                of_sums[0] = dot(of_sums[0], kernel)
            unfinished = tf.equal(tile.next_node, tile.node)
            of_sums = [
                gradient + self._first_lane(_only(unfinished, begun))
                for gradient, begun in zip(of_sums, carry, strict=True)
            ]

            child, lane, edge_rows, valid = self._edges(tile)
            more_weights, of_child, more_inputs, of_edge = _pull_back(
                lambda weights, child, inputs, edge: self.equations.message(
                    weights, child, take_all(inputs, lane), edge
                ),
                (
                    operands.weights,
                    take_all(trace.visible, child),
                    inputs,
                    take_all(operands.edges, edge_rows),
                ),
                [_only(valid, gradient) for gradient in take_all(of_sums, lane)],
            )
            sums = gather_into(sums, "visible", child, of_child)
            sums = gather_into(sums, "edges", edge_rows, of_edge)
            for gradients in (of_inputs, more_inputs):
                sums = gather_into(sums, "inputs", rows, gradients)
            for gradients in (of_weights, more_weights):
                sums = gather_into(sums, "weights", None, gradients)
            # Reading ahead, after the additions, leaves XLA no reason to copy the buffers.
            seen = seen_from(tile_at(count - 2).node, sums)
            return count - 1, [gradient[:1] for gradient in of_sums], seen, sums

        def leaf_step(node: tf.Tensor, sums: Gradients) -> Any:
            rows = window(plan.rows, node, width)
            inputs = take_all(operands.inputs, rows)
            nothing = self._zeros(width, self.received_shapes)
            seen = seen_from(node, sums)
            of_weights, of_inputs, _ = unfinish(node, plan.leaves, inputs, nothing, seen)
            sums = gather_into(sums, "weights", None, of_weights)
            return node + width, gather_into(sums, "inputs", rows, of_inputs)

        # Under dropout the first state's own gradient skips the mask, so `unfinish` adds it.
        of_visible = self._zeros(self.capacity, self.visible_shapes)
        of_visible[len(operands.mask) : states] = of_states[len(operands.mask) :]
        sums = Gradients(
            inputs=[buffers.open_sum(tf.zeros_like(table)) for table in operands.inputs],
            edges=[buffers.open_sum(tf.zeros_like(table)) for table in operands.edges],
            weights=[tf.zeros_like(weight) for weight in operands.weights],
            visible=[buffers.open_sum(gradient) for gradient in of_visible],
            product=self._zeros(self.capacity, self.received_shapes[: len(operands.receive)]),
        )
        carry = self._zeros(1, self.sum_shapes)
        seen = seen_from(tile_at(trace.count - 1).node, sums)
        *_, sums = _loop(lambda count, *_: count > 0, inner_step, trace.count, carry, seen, sums)
        _, sums = _loop(lambda node, _: node < plan.leaves, leaf_step, tf.constant(0), sums)

        def closed(field: str, close: Callable[[Any], tf.Tensor]) -> list[Any]:
            totals = enumerate(getattr(sums, field))
            return [close(total) if (field, i) in used else None for i, total in totals]

        return Gradients(
            inputs=closed("inputs", buffers.close_sum),
            edges=closed("edges", buffers.close_sum),
            weights=closed("weights", tf.identity),
            visible=[buffers.close_sum(total) for total in sums.visible[states:]],
            product=sums.product,
        )

    def _show(self, state: Tensors, node: tf.Tensor | None) -> Tensors:
        """The state as parents see it: dropped out, and followed by the send kernel's product."""
        first = state[0]
        if self.operands.mask and node is not None:
            first *= self.buffers.window(self.operands.mask[0], node, self.width)
        return [first, *state[1:], *(dot(first, kernel) for kernel in self.operands.send)]

    def _receive(self, sums: Tensors) -> Tensors:
        kernels = self.operands.receive
        return [dot(sums[0], kernels[0]), *sums[1:]] if kernels else sums

    def _edges(self, tile: Tile) -> tuple[tf.Tensor, ...]:
        """Each edge slot's child, parent's lane and edge row, and whether it is the tile's."""
        plan, slots, window = self.plan, 2 * self.width, self.buffers.window
        valid = tile.edge + tf.range(slots) < tile.next_edge
        lane = tf.where(valid, window(plan.parent, tile.edge, slots) - tile.node, 0)
        child = window(plan.child, tile.edge, slots)
        return child, lane, window(plan.edge_rows, tile.edge, slots), valid

    def _first_lane(self, row: tf.Tensor) -> tf.Tensor:
        return _only(tf.equal(self.plan.lanes, 0), row)

    def _zeros(self, rows: Any, shapes: Sequence[Any]) -> Tensors:
        return [tf.zeros([rows, *shape], self.dtype) for shape in shapes]

    def _write(self, buffers: Any, start: tf.Tensor, values: Any) -> Any:
        return tf.nest.map_structure(
            lambda buffer, value: self.buffers.write(buffer, start, value), buffers, values
        )
