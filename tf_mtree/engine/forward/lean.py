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
from tf_mtree.engine.forward.steps import Step, Steps, most_rows
from tf_mtree.engine.graph import on_host, take, unclustered, where_true
from tf_mtree.engine.loop.buffers import take_all
from tf_mtree.engine.loop.sweep import Equations, Operands, Tensors, dot, loop, shapes_of

# The steps in a trip of each of the nested loops that collect all nodes' states. Appending copies
# all that a loop has so far, so in a single one a chain would take quadratic time.
STRIDES = (1024, 32, 1)


class _Carried(NamedTuple):
    """What a step leaves to the next."""

    pool: Tensors
    numbers: Tensors  # In a DAG, those of the pool's rows and of the step's parents.
    state: Tensors  # That of the step's parents.
    unfinished: Tensors  # [0 or 1, ...] the sums so far of a parent that has more edges


def _rows(values: tf.Tensor, start: Any, end: tf.Tensor) -> tf.Tensor:
    return tf.strided_slice(values, start, end, [1])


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
        return stop, state, [tf.concat(both, 0) for both in zip(rows, more, strict=True)]

    return loop(lambda at, *_: at < end, trip, tf.convert_to_tensor(start), state, empty)[1:]


def _sums(steps: Steps, step: Step, messages: Tensors, unfinished: Tensors) -> Tensors:
    """Sums each part of the messages by parent."""
    both = zip(messages, unfinished, strict=True)
    if not modes.may_be_converted():
        with on_host():
            lanes = _rows(steps.lanes, step.first_edge, step.end_edge)
            first = _rows(tf.constant([[0]]), [0], step.begun)
        return [tf.tensor_scatter_nd_add(tf.math.segment_sum(x, lanes), first, y) for x, y in both]
    # ONNX has no segment sum, so the families are padded, with a row of zeros that stands in front.
    with on_host():
        starts, sizes = tf.split(_rows(steps.families, step.first_slot, step.end_slot), 2, 1)
        ranks = tf.range(1, tf.reduce_max(sizes) + 1)
        grid = (starts + ranks) * tf.cast(sizes >= ranks, tf.int32)
    padded = (tf.concat([tf.zeros([1, *x.shape[1:]], x.dtype), y, x], 0) for x, y in both)
    return [tf.reduce_sum(take(rows, grid), 1) for rows in padded]


class LeanSweep:
    """Runs a cell over one batch.

    Args:
        receive: The factors of the receive kernel.
        steps: Those of the batch.
    """

    def __init__(
        self, equations: Equations, operands: Operands, receive: Tensors, batch: Batch, steps: Steps
    ) -> None:
        self.equations, self.operands, self.receive = equations, operands, receive
        self.batch, self.steps, self.shapes = batch, steps, shapes_of(equations, operands)
        with on_host():
            # Leaves with the same input are computed once.
            distinct, self.leaf_places = tf.unique(take(batch.graph.rows, steps.leaves))
            self.fresh = take(self.leaf_places, steps.fresh)
            self.slot_rows = take(batch.graph.rows, steps.parents)
            parent_rows = take(batch.graph.rows, take(batch.graph.parent, steps.edges))
            edge_rows = take(batch.graph.edge_rows, steps.edges)
            self.edges = tf.stack([steps.children, parent_rows, edge_rows], 1)
        self.leaves = self._leaves(distinct)

    def __call__(self, wanted: Tensors) -> Tensors:
        """Returns each part of the state, for the nodes that `wanted` has for that part."""
        steps, shapes = self.steps, self.shapes
        parts = [part for part, nodes in enumerate(wanted) if nodes.shape != [0]]
        # Going up, the roots come last, so they can be collected in a single loop.
        at_roots = not self.batch.backwards and all(
            wanted[part] is self.batch.forest.roots for part in parts
        )

        def advance(number: tf.Tensor, carried: _Carried) -> tuple[_Carried, Tensors]:
            with on_host():
                step = Step(*tf.split(take(steps.table, number), len(Step._fields)))
            carried = self._step(step, carried)
            given = [carried.state[part] for part in parts]
            return carried, [_rows(x, [0], step.roots) for x in given] if at_roots else given

        found = self._zeros(0, self.equations.state_shapes)
        numbers = [] if steps.until is None else [tf.zeros([0], tf.int32)] * 2
        start = _Carried(self._zeros(0, shapes.visible), numbers, found, self._zeros(0, shapes.sums))
        count, empty = tf.shape(steps.table)[0], [found[part] for part in parts]
        _, collected = _appended(advance, 0, count, start, empty, (1,) if at_roots else STRIDES)
        for part, inner in zip(parts, collected, strict=True):
            every = tf.concat([self.leaves[part], inner], 0)
            with on_host():
                end = tf.shape(every)[0]
                rows = tf.concat([self.leaf_places, tf.range(end - tf.size(steps.parents), end)], 0)
                rows = take(rows, take(steps.numbers, wanted[part]))
            found = [*found[:part], take(every, rows), *found[part + 1 :]]
        return found

    def _zeros(self, rows: Any, shapes: Sequence[Any]) -> Tensors:
        return [tf.zeros([rows, *shape], self.operands.inputs[0].dtype) for shape in shapes]

    def _update(self, rows: tf.Tensor, received: Tensors) -> Tensors:
        inputs = take_all(self.operands.inputs, rows)
        return self.equations.update(self.operands.weights, inputs, received)

    def _leaves(self, rows: tf.Tensor) -> Tensors:
        """The states that leaves with these inputs show their parents."""
        with on_host():
            count = tf.size(rows)
            width = most_rows(count)

        def advance(start: tf.Tensor, _: Any) -> Any:
            with on_host():
                chosen = rows[start : start + width]
            nothing = self._zeros(tf.size(chosen), self.shapes.received)
            return [], self.operands.shown(self._update(chosen, nothing))

        return _appended(advance, 0, count, [], self._zeros(0, self.shapes.visible), [width])[1]

    def _step(self, step: Step, carried: _Carried) -> _Carried:
        operands, steps = self.operands, self.steps
        with on_host():
            edges = _rows(self.edges, step.first_edge, step.end_edge)
            children, parent_rows, edge_rows = tf.unstack(edges, 3, 1)
            own_rows = _rows(self.slot_rows, step.first_slot, step.end_slot)
        if steps.until is None:
            kept, numbers = [_rows(x, step.first_kept, step.end_kept) for x in carried.pool], []
            with on_host():
                fresh = _rows(self.fresh, step.first_fresh, step.end_fresh)
        else:
            with on_host():
                staying, fresh, children, numbers = self._look_up(step, children, *carried.numbers)
            kept = take_all(carried.pool, staying)
        sources = (kept, operands.shown(carried.state), take_all(self.leaves, fresh))
        pool = [tf.concat(part, 0) for part in zip(*sources, strict=True)]
        messages = self.equations.message(
            operands.weights,
            take_all(pool, children),
            take_all(operands.inputs, parent_rows),
            take_all(operands.edges, edge_rows),
        )
        sums = _sums(steps, step, messages, carried.unfinished)
        state = self._update(own_rows, [functools.reduce(dot, self.receive, sums[0]), *sums[1:]])
        return _Carried(pool, numbers, state, [_rows(x, step.finished, step.count) for x in sums])

    def _look_up(self, step: Step, children: tf.Tensor, pooled: tf.Tensor, last: tf.Tensor) -> Any:
        """A DAG's pool: the rows that stay, the leaves, the children's rows, and the next numbers.

        An edge may span many levels there, so this cannot be planned in linear memory.
        """
        staying = where_true(take(self.steps.until, pooled) >= step.level)
        known = tf.concat([take(pooled, staying), last], 0)
        pooled, rows = tf.unique(tf.concat([known, children], 0))
        count, offset = tf.size(known), tf.size(self.leaf_places)
        slots = tf.range(step.first_slot[0] + offset, step.end_slot[0] + offset)
        return staying, take(self.leaf_places, pooled[count:]), rows[count:], [pooled, slots]
