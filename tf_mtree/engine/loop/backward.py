"""The backward loop over tiles.

It replays each tile's elementwise work under a tape, so no cell needs gradient code. The two
recurrent products are not replayed: the forward loop keeps their operands, and their kernels'
gradients are one large product each after the loop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_mtree.engine.loop.buffers import take_all
from tf_mtree.engine.loop.schedule import Tile
from tf_mtree.engine.loop.sweep import Sweep, Tensors, Trace, dot, loop, only


class Gradients(NamedTuple):
    """The backward loop's running sums."""

    inputs: list[Any]
    edges: list[Any]
    weights: Tensors
    visible: list[Any]
    product: Tensors  # of the receive kernel's product


def backward(sweep: Sweep, trace: Trace, of_states: Tensors) -> Gradients:
    """Returns the gradients, given those of the states. Unused operands get `None`."""
    return _Backward(sweep, trace, of_states).run()


def _pull_back(function: Callable[..., Tensors], arguments: Any, gradients: Tensors) -> Any:
    """The gradients of `function`'s arguments; `None` for those that it does not use."""
    arguments = tf.nest.map_structure(tf.identity, arguments)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(arguments)
        results = function(*arguments)
    found = tape.gradient(results, arguments, gradients)
    return tf.nest.map_structure(lambda g: g if g is None else tf.convert_to_tensor(g), found)


class _Backward:
    def __init__(self, sweep: Sweep, trace: Trace, of_states: Tensors) -> None:
        self.sweep, self.trace, self.of_states = sweep, trace, of_states
        self.plan, self.operands, self.buffers = sweep.plan, sweep.operands, sweep.buffers
        self.send_back = [tf.transpose(kernel) for kernel in self.operands.send]
        self.receive_back = [tf.transpose(kernel) for kernel in self.operands.receive]
        self.used: set[tuple[str, int]] = set()

    def run(self) -> Gradients:
        sweep, operands, buffers, states = self.sweep, self.operands, self.buffers, self.of_states
        # Under dropout the first state's own gradient skips the mask, so `_undo_update` adds it.
        of_visible = sweep.zeros(sweep.capacity, sweep.visible_shapes)
        of_visible[len(operands.mask) : len(states)] = states[len(operands.mask) :]
        sums = Gradients(
            inputs=[buffers.open_sum(tf.zeros_like(table)) for table in operands.inputs],
            edges=[buffers.open_sum(tf.zeros_like(table)) for table in operands.edges],
            weights=[tf.zeros_like(weight) for weight in operands.weights],
            visible=[buffers.open_sum(gradient) for gradient in of_visible],
            product=sweep.zeros(sweep.capacity, sweep.received_shapes[: len(operands.receive)]),
        )
        count, carry = self.trace.count, sweep.zeros(1, sweep.sum_shapes)
        seen = self._seen(self._tile(count - 1).node, sums)
        *_, sums = loop(lambda count, *_: count > 0, self._inner_step, count, carry, seen, sums)
        _, sums = loop(
            lambda node, _: node < self.plan.leaves, self._leaf_step, tf.constant(0), sums
        )

        def closed(field: str, close: Callable[[Any], tf.Tensor]) -> list[Any]:
            totals = enumerate(getattr(sums, field))
            return [close(total) if (field, i) in self.used else None for i, total in totals]

        return Gradients(
            inputs=closed("inputs", buffers.close_sum),
            edges=closed("edges", buffers.close_sum),
            weights=closed("weights", tf.identity),
            visible=[buffers.close_sum(total) for total in sums.visible[len(states) :]],
            product=sums.product,
        )

    def _inner_step(self, count: tf.Tensor, carry: Tensors, seen: Tensors, sums: Gradients) -> Any:
        tile = self._tile(count - 1)
        rows = self._window(self.plan.rows, tile.node)
        inputs = take_all(self.operands.inputs, rows)
        received = [self._window(part, tile.node) for part in self.trace.received]
        of_weights, of_inputs, of_sums = self._undo_update(
            tile.node, tile.next_node, inputs, received, seen
        )
        of_sums = [
            tf.zeros_like(part) if gradient is None else gradient
            for part, gradient in zip(received, of_sums, strict=True)
        ]
        for kernel in self.receive_back:
            total = self._window(sums.product[0], tile.node) + of_sums[0]
            sums = sums._replace(product=self.sweep.write(sums.product, tile.node, [total]))
            of_sums[0] = dot(of_sums[0], kernel)
        unfinished = tf.equal(tile.next_node, tile.node)
        of_sums = [
            gradient + self.sweep.first_lane(only(unfinished, begun))
            for gradient, begun in zip(of_sums, carry, strict=True)
        ]
        sums = self._add(self._add(sums, "inputs", rows, of_inputs), "weights", None, of_weights)
        sums = self._undo_messages(tile, rows, inputs, of_sums, sums)
        # Reading ahead, after the additions, leaves XLA no reason to copy the buffers.
        seen = self._seen(self._tile(count - 2).node, sums)
        return count - 1, [gradient[:1] for gradient in of_sums], seen, sums

    def _leaf_step(self, node: tf.Tensor, sums: Gradients) -> Any:
        sweep, rows = self.sweep, self._window(self.plan.rows, node)
        inputs = take_all(self.operands.inputs, rows)
        nothing, seen = sweep.zeros(sweep.width, sweep.received_shapes), self._seen(node, sums)
        of_weights, of_inputs, _ = self._undo_update(node, self.plan.leaves, inputs, nothing, seen)
        sums = self._add(sums, "weights", None, of_weights)
        return node + sweep.width, self._add(sums, "inputs", rows, of_inputs)

    def _undo_update(self, node: Any, end: Any, inputs: Any, received: Any, seen: Tensors) -> Any:
        """From the gradient of what parents saw to those of `update`'s arguments."""
        states = len(self.of_states)
        for kernel in self.send_back:
            seen = [seen[0] + dot(seen[states], kernel), *seen[1:states]]
        for mask in self.operands.mask:
            seen[0] = seen[0] * self._window(mask, node) + self._window(self.of_states[0], node)
        of_state = [only(node + self.plan.lanes < end, gradient) for gradient in seen]
        arguments = (self.operands.weights, inputs, received)
        return _pull_back(self.sweep.equations.update, arguments, of_state)

    def _undo_messages(
        self, tile: Tile, rows: tf.Tensor, inputs: Tensors, of_sums: Tensors, sums: Gradients
    ) -> Gradients:
        child, lane, edge_rows, valid = self.sweep.edges(tile)

        def message(weights: Tensors, child: Tensors, inputs: Tensors, edge: Tensors) -> Tensors:
            return self.sweep.equations.message(weights, child, take_all(inputs, lane), edge)

        seen, edges = take_all(self.trace.visible, child), take_all(self.operands.edges, edge_rows)
        of_messages = [only(valid, gradient) for gradient in take_all(of_sums, lane)]
        found = _pull_back(message, (self.operands.weights, seen, inputs, edges), of_messages)
        places = {"weights": None, "visible": child, "inputs": rows, "edges": edge_rows}
        for (field, indices), gradients in zip(places.items(), found, strict=True):
            sums = self._add(sums, field, indices, gradients)
        return sums

    def _add(self, sums: Gradients, field: str, indices: Any, gradients: Any) -> Gradients:
        """Adds to these rows of a field's sums; with no `indices`, to all."""
        totals = list(getattr(sums, field))
        for i, gradient in enumerate(gradients):
            if gradient is not None:
                self.used.add((field, i))
                if indices is None:
                    totals[i] += gradient
                else:
                    totals[i] = self.buffers.add(totals[i], indices, gradient)
        return sums._replace(**{field: totals})

    def _tile(self, index: tf.Tensor) -> Tile:
        row = self.buffers.window(self.trace.tiles[0], tf.maximum(index, 0), 1)[0]
        return Tile(*tf.unstack(row, 4))

    def _seen(self, node: tf.Tensor, sums: Gradients) -> Tensors:
        return [self.buffers.read(total, node, self.sweep.width) for total in sums.visible]

    def _window(self, buffer: tf.Tensor, node: tf.Tensor) -> tf.Tensor:
        return self.buffers.window(buffer, node, self.sweep.width)
