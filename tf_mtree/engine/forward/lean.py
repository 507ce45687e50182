"""The sweep of an export: forwards only, in few ops, all of which ONNX Runtime and LiteRT have.

Without XLA a shape costs nothing, but each op and each of a loop's variables does. So all that can
be known beforehand is in `Steps`, and a step is little more than the cell's own equations.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_mtree.engine import modes
from tf_mtree.engine.batch import Batch
from tf_mtree.engine.forward.steps import Steps, most_rows
from tf_mtree.engine.graph import on_host, take, unclustered, where_true
from tf_mtree.engine.loop.buffers import take_all
from tf_mtree.engine.loop.sweep import Equations, Operands, Tensors, dot, loop, shapes_of

# The steps in a trip of each of the nested loops that collect all nodes' states. Appending copies
# all that a loop has so far, so in a single one a chain would take quadratic time.
STRIDES = (1024, 32, 1)
_OVERLAP = 8  # Steps under way at once, so that a second core can keep the loop's books.

Step = dict[str, tf.Tensor]  # One step's `Steps.bounds`, as vectors of one, which a slice takes.


class _Carried(NamedTuple):
    """What a step leaves to the next. The last three are empty where the steps need none."""

    state: Tensors  # That of the step's parents.
    pool: Tensors
    numbers: Tensors  # In a DAG, those of the pool's rows and of the step's parents.
    open_sums: Tensors  # [0 or 1, ...] the sums so far of a parent that has more edges


def _span(values: tf.Tensor, step: Step, name: str) -> tf.Tensor:
    return tf.strided_slice(values, step[f"first_{name}"], step[f"end_{name}"], [1])


def _joined(*sources: Tensors) -> Tensors:
    return [tf.concat(part, 0) for part in zip(*filter(None, sources), strict=True)]


def _appended(
    step: Callable[..., Any], start: Any, end: Any, state: Any, empty: Any, strides: Sequence[Any]
) -> tuple[Any, Tensors]:
    """Returns the state after the steps from `start` to `end`, and all the rows that they gave."""
    stride, *inner = strides

    @unclustered()
    def trip(at: tf.Tensor, state: Any, rows: Tensors) -> Any:
        with on_host():
            stop = tf.minimum(at + stride, end) if inner else at + stride
        state, more = _appended(step, at, stop, state, empty, inner) if inner else step(at, state)
        return stop, state, _joined(rows, more)

    initial = (tf.convert_to_tensor(start), state, empty)
    return loop(lambda at, *_: at < end, trip, *initial, overlap=_OVERLAP)[1:]


class LeanSweep:
    """Runs a cell over one batch, by its `steps`. `receive` has the receive kernel's factors."""

    def __init__(
        self, equations: Equations, operands: Operands, receive: Tensors, batch: Batch, steps: Steps
    ) -> None:
        self.equations, self.operands, self.receive = equations, operands, receive
        self.batch, self.steps, self.shapes = batch, steps, shapes_of(equations, operands)
        self.is_limited, graph = "begun" in steps.bounds, batch.graph
        with on_host():
            # Leaves with the same input are computed once.
            distinct, self.leaf_places = tf.unique(take(graph.rows, steps.leaves))
            self.fresh = take(self.leaf_places, steps.fresh)
            self.slot_rows = take(graph.rows, steps.parents)
            columns = [steps.children, steps.lanes, take(graph.edge_rows, steps.edges)]
            self.edges = tf.stack(columns, 1)
        self.leaves = self._leaves(distinct)

    def __call__(self, wanted: Tensors) -> Tensors:
        """Returns each part of the state, for the nodes that `wanted` has for that part."""
        parts = [part for part, nodes in enumerate(wanted) if nodes.shape != [0]]
        forest, found = self.batch.forest, self._zeros(0, self.equations.state_shapes)
        at_roots = not self.batch.backwards and all(wanted[x] is forest.roots for x in parts)
        for part, inner in zip(parts, self._last_slots(parts, at_roots), strict=True):
            every = tf.concat([self.leaves[part], inner], 0)
            with on_host():
                end = tf.shape(every)[0]
                of_slots = tf.range(end - tf.size(self.slot_rows), end)
                rows = tf.concat([self.leaf_places, of_slots], 0)
                rows = take(rows, take(self.steps.numbers, wanted[part]))
            found[part] = take(every, rows)
        return found

    def _last_slots(self, parts: list[int], at_roots: bool) -> Tensors:
        """These parts of the state, for all slots or for those of the roots, which come last."""
        bounds, is_dag = self.steps.bounds, self.steps.until is not None
        in_last_step = at_roots and "roots" not in bounds
        collected = [] if in_last_step else parts
        with on_host():
            table = tf.stack(list(bounds.values()), 1)

        def advance(number: tf.Tensor, carried: _Carried) -> tuple[_Carried, Tensors]:
            with on_host():
                step = dict(zip(bounds, tf.split(take(table, number), len(bounds)), strict=True))
            carried = self._step(step, carried)
            given = [carried.state[part] for part in collected]
            if at_roots:
                given = [tf.strided_slice(x, [0], step["roots"], [1]) for x in given]
            return carried, given

        start = _Carried(
            state=self._zeros(0, self.equations.state_shapes),
            pool=self._zeros(0, self.shapes.visible) if is_dag or "end_kept" in bounds else [],
            numbers=[tf.zeros([0], tf.int32)] * 2 if is_dag else [],
            open_sums=self._zeros(0, self.shapes.sums) if self.is_limited else [],
        )
        empty, strides = [start.state[part] for part in collected], (1,) if at_roots else STRIDES
        last, rows = _appended(advance, 0, tf.shape(table)[0], start, empty, strides)
        return [last.state[part] for part in parts] if in_last_step else rows

    def _zeros(self, rows: Any, shapes: Sequence[Any]) -> Tensors:
        return [tf.zeros([rows, *shape], self.operands.inputs[0].dtype) for shape in shapes]

    def _leaves(self, rows: tf.Tensor) -> Tensors:
        """What leaves with these inputs show their parents."""
        operands = self.operands

        def shown(rows: tf.Tensor) -> Tensors:
            nothing = self._zeros(tf.size(rows), self.shapes.received)
            inputs = take_all(operands.inputs, rows)
            return operands.shown(self.equations.update(operands.weights, inputs, nothing))

        if not self.is_limited:
            return shown(rows)
        with on_host():
            count = tf.size(rows)
            width = most_rows(count)

        def advance(start: tf.Tensor, _: Any) -> tuple[Any, Tensors]:
            with on_host():
                chosen = rows[start : start + width]
            return [], shown(chosen)

        return _appended(advance, 0, count, [], self._zeros(0, self.shapes.visible), [width])[1]

    def _step(self, step: Step, carried: _Carried) -> _Carried:
        operands, weights = self.operands, self.operands.weights
        with on_host():
            children, lanes, edge_rows = tf.unstack(_span(self.edges, step, "edge"), 3, 1)
            rows = _span(self.slot_rows, step, "slot")
        if carried.numbers:
            with on_host():
                staying, fresh, children, numbers = self._look_up(step, children, *carried.numbers)
            kept = take_all(carried.pool, staying)
        else:
            kept, numbers = [_span(part, step, "kept") for part in carried.pool], []
            with on_host():
                fresh = _span(self.fresh, step, "fresh")
        # Only the integers run ahead. Vectors would take memory, and cores from the products.
        with tf.control_dependencies(carried.state[-1:]), on_host():
            fresh, rows, edge_rows = tf.identity_n([fresh, rows, edge_rows])
            parent_rows = take(rows, lanes)
        pool = _joined(kept, operands.shown(carried.state), take_all(self.leaves, fresh))
        messages = self.equations.message(
            weights,
            take_all(pool, children),
            take_all(operands.inputs, parent_rows),
            take_all(operands.edges, edge_rows),
        )
        sums = self._sums(step, lanes, messages, carried.open_sums)
        received = [functools.reduce(dot, self.receive, sums[0]), *sums[1:]]
        return _Carried(
            state=self.equations.update(weights, take_all(operands.inputs, rows), received),
            pool=pool if carried.pool else [],
            numbers=numbers,
            open_sums=[_span(part, step, "open") for part in sums] if self.is_limited else [],
        )

    def _look_up(self, step: Step, children: tf.Tensor, pooled: tf.Tensor, last: tf.Tensor) -> Any:
        """A DAG's pool: the rows that stay, the leaves, the children's rows, and the next numbers.

        An edge may span many levels there, so this cannot be planned in linear memory.
        """
        staying = where_true(take(self.steps.until, pooled) >= step["level"])
        known = tf.concat([take(pooled, staying), last], 0)
        pooled, rows = tf.unique(tf.concat([known, children], 0))
        count, offset = tf.size(known), tf.size(self.leaf_places)
        slots = tf.range(step["first_slot"][0] + offset, step["end_slot"][0] + offset)
        return staying, take(self.leaf_places, pooled[count:]), rows[count:], [pooled, slots]

    def _sums(self, step: Step, lanes: tf.Tensor, messages: Tensors, begun: Tensors) -> Tensors:
        """Sums each part of the messages by parent. The first parent's sums may have `begun`."""
        if modes.may_be_converted():
            # ONNX has no segment sum, so the families are padded with a row of zeros, put in front.
            with on_host():
                starts, sizes = tf.split(_span(self.steps.families, step, "slot"), 2, 1)
                ranks = tf.range(1, tf.reduce_max(sizes) + 1)
                grid = (starts + ranks) * tf.cast(sizes >= ranks, tf.int32)
            rows = _joined(self._zeros(1, self.shapes.sums), begun, messages)
            return [tf.reduce_sum(part, 1) for part in take_all(rows, grid)]
        sums = [tf.math.segment_sum(part, lanes) for part in messages]
        if not begun:
            return sums
        with on_host():
            first = tf.strided_slice(tf.constant([[0]]), [0], step["begun"], [1])
        return [tf.tensor_scatter_nd_add(x, first, y) for x, y in zip(sums, begun, strict=True)]
