"""Takes any cell over a batch in the engine's `while_loop`. This defines what a layer computes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine import modes
from tf_mtree.engine.batch import Batch
from tf_mtree.engine.cell import Cell, declared, replaced_equations, state_shapes
from tf_mtree.engine.forward.lean import LeanSweep
from tf_mtree.engine.forward.steps import steps_of
from tf_mtree.engine.graph import on_host, take
from tf_mtree.engine.loop.buffers import take_all
from tf_mtree.engine.loop.gradients import custom_gradient
from tf_mtree.engine.loop.runner import Runner, dense
from tf_mtree.engine.loop.schedule import (
    MIN_CAPACITY,
    PackedPlan,
    Plan,
    pad_rows,
    power_of_two,
    schedule,
)
from tf_mtree.engine.loop.sharing import share_subtrees
from tf_mtree.engine.loop.sweep import Operands, Tensors, dot, only


def _listed(value: Any) -> Tensors:
    return [] if value is None else [tf.convert_to_tensor(x) for x in tf.nest.flatten(value)]


def _shares(batch: Batch) -> bool:
    return batch.share and not batch.own_rows


def _scheduled(batch: Batch) -> tuple[Plan, tf.Tensor]:
    """Returns the loop's plan, and each node's place in it."""
    # An export may well be served on a CPU, wherever it is made.
    on_gpu = modes.has_gpu() and not modes.is_exporting()

    def scheduled() -> tuple[Plan, tf.Tensor]:
        graph, merged = share_subtrees(batch.graph) if _shares(batch) else (batch.graph, None)
        plan, places = schedule(graph, batch.forest.nodes.count, on_gpu)
        return plan, places if merged is None else take(places, merged)

    with on_host():
        return batch.planned("tiles", scheduled)


def _dense_gradients(states: Tensors) -> Tensors:
    """Reshaping makes the gradient dense, the only kind that a reloaded custom gradient takes."""
    return [tf.reshape(x, [-1, *x.shape[1:]]) for x in states]


def _cut_as(padded: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return padded if like.shape.is_fully_defined() else padded[: tf.shape(like)[0]]


def _is_light(cell: Cell) -> bool:
    """Whether a cell is known to need only a few vectors of memory for each edge and node."""
    return bool(declared(cell, "fused_equations")) and not replaced_equations(cell)


def _receive_factors(cell: Cell, kernels: Tensors) -> Tensors:
    """Matrices whose product is the cell's `receive_kernel`, which `kernels` holds if it has one.

    Few requests have the nodes to repay multiplying them out, but a converter does that once.
    """
    is_plain = modes.is_exporting() and not replaced_equations(cell)
    factors = is_plain and declared(cell, "receive_factors")
    return _listed(factors()) if factors else kernels


@dataclass
class CellEquations:
    """Presents a cell to the engine as pure functions of lists of tensors.

    Attributes:
        cell: A built cell.
        projections: How many tensors `cell.project` returns in a tuple; 0 for a bare one. Any
            further inputs are a flag, and the state that a node is given where that is 1.
    """

    cell: Cell
    projections: int
    state_shapes: list[tuple[int, ...]] = field(init=False)
    variables: list[keras.Variable] = field(init=False)

    def __post_init__(self) -> None:
        # Kept, because freezing a weight changes the order of `cell.weights`.
        self.state_shapes, self.variables = state_shapes(self.cell), list(self.cell.weights)

    def message(self, weights: Tensors, child: Tensors, parent: Tensors, edge: Tensors) -> Tensors:
        with self._using(weights):
            row = edge[0] if edge else None
            return _listed(self.cell.message(tuple(child), self._projected(parent), row))

    def update(self, weights: Tensors, inputs: Tensors, received: Tensors) -> Tensors:
        with self._using(weights):
            state = _listed(self.cell.update(self._projected(inputs), tuple(received)))
        shapes = [tuple(part.shape[1:]) for part in state]
        if shapes != self.state_shapes:
            raise ValueError(
                f"{type(self.cell).__name__}.update() returned parts of the shapes {shapes}, "
                f"but its `state_size` is {self.cell.state_size}. Make the two agree."
            )
        if given := inputs[max(self.projections, 1) :]:
            computed = tf.equal(given[0], 0)
            return [
                only(computed, own) + other for own, other in zip(state, given[1:], strict=True)
            ]
        return state

    def _projected(self, tables: Tensors) -> Any:
        return tuple(tables[: self.projections]) if self.projections else tables[0]

    def _using(self, weights: Tensors) -> keras.StatelessScope:
        mapping = list(zip(self.variables, weights, strict=True))
        return keras.StatelessScope(mapping, initialize_variables=False)


class Loop:
    """Owns no variable, only the functions that it has traced."""

    def __init__(self, cell: Cell, jit_compile: bool) -> None:
        self.cell, self.jit_compile = cell, jit_compile
        self._runners: dict[bool, Runner] = {}

    def __call__(self, batch: Batch, wanted: Tensors, training: bool) -> Tensors:
        """Returns each part of the state, for the nodes that `wanted` has for that part."""
        if modes.is_forward_only(training) and batch.mask is None:
            return self._lean(batch, wanted)
        runner, operands, plan, places = self.prepare(batch)
        with on_host():
            rows = [take(places, nodes) for nodes in wanted]
        return list(map(take, _dense_gradients(runner(operands, plan, training)), rows))

    def prepare(self, batch: Batch) -> tuple[Runner, Operands, Plan, tf.Tensor]:
        """Returns the runner, its arguments, and the row of its results that each node gets."""
        runner, operands = self._operands(batch)
        plan, places = _scheduled(batch)
        masks = _listed(batch.mask)
        if batch.initial is not None:
            masks = [pad_rows(mask, tf.size(places), 1) for mask in masks]
        masks = [tf.math.unsorted_segment_sum(mask, places, tf.size(plan.rows)) for mask in masks]
        return runner, self._padded(operands)._replace(mask=masks), plan, places

    def _lean(self, batch: Batch, wanted: Tensors) -> Tensors:
        """Answers by the forward-only sweep. The tiles run only if a gradient is asked for."""
        graph, steps = steps_of(batch, limited=not _is_light(self.cell))
        runner, operands = self._operands(batch)
        factors = list(map(tf.stop_gradient, _receive_factors(self.cell, operands.receive)))

        @custom_gradient
        def run(*flat: tf.Tensor) -> tuple[Tensors, Callable[..., Any]]:
            given = tf.nest.pack_sequence_as(operands, [tf.stop_gradient(x) for x in flat])
            states = LeanSweep(
                runner.equations, given, factors, batch._replace(graph=graph), steps
            )(wanted)
            states = list(map(tf.stop_gradient, states))

            def gradient(*of_result: tf.Tensor) -> list[tf.Tensor | None]:
                plan, places = _scheduled(batch)
                of_states = [
                    tf.math.unsorted_segment_sum(part, take(places, nodes), tf.size(plan.rows))
                    for part, nodes in zip(dense(states, of_result), wanted, strict=True)
                ]
                found = runner.gradients(self._padded(given), plan, of_states, PackedPlan.of(plan))
                pairs = zip(found, tf.nest.flatten(given), strict=True)
                return [g if g is None else _cut_as(g, x) for g, x in pairs]

            return states, gradient

        return _dense_gradients(run(*tf.nest.flatten(operands)))

    def _operands(self, batch: Batch) -> tuple[Runner, Operands]:
        """The runner and what it reads, but for padding and dropout."""
        cell, projected = self.cell, self.cell.project(batch.table)
        xla = modes.current() is modes.Mode.XLA_EXPORT if modes.is_exporting() else self.jit_compile
        if xla not in self._runners:
            count = len(projected) if isinstance(projected, tuple | list) else 0
            self._runners[xla] = Runner(CellEquations(cell, count), xla)
        runner, inputs = self._runners[xla], _listed(projected)
        if batch.initial is not None:
            rows, trees = tf.shape(batch.table)[0], batch.forest.nodes.count
            flags = tf.ones([trees], inputs[0].dtype)
            inputs = [pad_rows(part, rows + trees) for part in inputs]
            for part in (flags, *batch.initial):
                inputs.append(tf.pad(part, [[rows, 0]] + [[0, 0]] * (part.shape.rank - 1)))
        return runner, Operands(
            inputs=inputs,
            edges=_listed(batch.edge_table),
            weights=_listed(runner.equations.variables),
            send=_listed(cell.send_kernel()),
            receive=_listed(cell.receive_kernel()),
            mask=[],
        )

    def _padded(self, operands: Operands) -> Operands:
        """The tables that grow with the batch get one of a few sizes, for XLA."""
        edges = operands.edges
        if self.cell.edge_input == "features":
            edges = [pad_rows(part, power_of_two(tf.shape(part)[0])) for part in edges]
        capacity = power_of_two(tf.shape(operands.inputs[0])[0], MIN_CAPACITY // 2)
        inputs = [pad_rows(part, capacity) for part in operands.inputs]
        return operands._replace(inputs=inputs, edges=edges)

    def forget_gates(self, batch: Batch) -> tf.Tensor:
        """For each node, the mean slope of its parent's c in its own c; 0 at a root.

        That is the forget gate of any cell with the state `(h, c)`, whatever its equations.
        """
        runner, operands, plan, places = self.prepare(batch)
        h, c = runner(operands, plan, training=False)
        count, equations = tf.size(batch.graph.child), runner.equations
        child, parent = plan.child[:count], plan.parent[:count]
        inputs = take_all(operands.inputs, plan.rows)
        h, c = take(h, child), take(c, child)
        with tf.GradientTape() as tape:
            tape.watch(c)
            seen = [h, c, *(dot(h, kernel) for kernel in operands.send)]
            edges = take_all(operands.edges, plan.edge_rows[:count])
            sent = equations.message(operands.weights, seen, take_all(inputs, parent), edges)
            sums = [tf.math.unsorted_segment_sum(part, parent, tf.size(plan.rows)) for part in sent]
            sums[: len(operands.receive)] = [dot(sums[0], kernel) for kernel in operands.receive]
            memory = equations.update(operands.weights, inputs, sums)[1]
        gates = tf.reduce_mean(tape.gradient(memory, c), list(range(1, c.shape.rank)))
        return take(tf.math.unsorted_segment_mean(gates, child, tf.size(places)), places)
