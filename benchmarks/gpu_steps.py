"""The training steps that `benchmarks.gpu` times, each as one XLA function of ready schedules."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from benchmarks.ours import AsTrained, Stacked
from benchmarks.workloads import Workload
from tf_mtree.engine.graph import Graph, take
from tf_mtree.engine.loop.cell_loop import CellEquations
from tf_mtree.engine.loop.runner import Runner
from tf_mtree.engine.loop.schedule import Plan, schedule
from tf_mtree.engine.loop.sharing import share_subtrees
from tf_mtree.engine.loop.sweep import Operands


class Step(NamedTuple):
    """A function that gives a loss and its gradients, its arguments, and the peer's weights."""

    function: Callable[..., list[tf.Tensor]]
    arguments: list[tf.Tensor]
    weights: dict[str, np.ndarray]


def _graph(workload: Workload, size: int, rows: np.ndarray) -> Graph:
    """The first batch, whose nodes have these rows in the input table."""
    batch = workload.batches(size)[0]
    levels = np.concatenate([tree.levels for tree in workload.trees(workload.examples[:size])])
    columns = (rows, levels, *batch.edges().T)
    return Graph(*(tf.constant(column, tf.int32) for column in columns))


def _states(cell: Any, x: tf.Tensor, plan: Plan) -> list[tf.Tensor]:
    """The loop's h and c, in the plan's order."""
    runner = Runner(CellEquations(cell, projections=2), xla=True)
    tables = (list(cell.project(x)), [cell.edge_table(None)])
    kernels = ([cell.send_kernel()], [cell.receive_kernel()])
    own = [tf.identity(variable) for variable in runner.equations.variables]
    return runner(Operands(*tables, own, *kernels, []), plan, True)


def _compiled(
    encode: Callable[..., tf.Tensor], given: Sequence[Any], plans: list[Plan], variables: list[Any]
) -> tuple[Callable[..., list[tf.Tensor]], list[tf.Tensor]]:
    """The step on the sum of squares of `encode(*given, *plans)`, and its arguments."""
    # The two counts bound the kernels' gradients, which in one whole program makes them shapes.
    counts = [(int(plan.leaves), int(plan.size)) for plan in plans]
    nested = (list(given), [plan[:-2] for plan in plans], list(map(tf.identity, variables)))

    @tf.function(jit_compile=True, autograph=False)
    def step(*arguments: tf.Tensor) -> list[tf.Tensor]:
        given, arrays, weights = tf.nest.pack_sequence_as(nested, arguments)
        plans = [Plan(*own, *map(tf.constant, n)) for own, n in zip(arrays, counts, strict=True)]
        with tf.GradientTape() as tape:
            tape.watch(weights)
            with keras.StatelessScope(zip(variables, weights, strict=True)):
                loss = tf.reduce_sum(tf.square(encode(*given, *plans)))
        return [loss, *tape.gradient(loss, weights)]

    return step, list(map(tf.convert_to_tensor, tf.nest.flatten(nested)))


def one_pass(workload: Workload, size: int) -> Step:
    """An mTreeLSTM up to each root's c."""
    ours, batch = AsTrained(workload), workload.batches(size)[0]
    cell, (words, rows) = ours.layer.cell, np.unique(batch.words, return_inverse=True)
    with tf.device("CPU"):
        graph, merged = share_subtrees(_graph(workload, size, rows))
        plan, places = schedule(graph, tf.constant(2 * size), on_gpu=True)
        roots = take(places, take(merged, np.flatnonzero(batch.parents < 0)))

    def encode(x: tf.Tensor, roots: tf.Tensor, plan: Plan) -> tf.Tensor:
        return take(_states(cell, x, plan)[1], roots)

    given = (workload.table[words], roots)
    return Step(*_compiled(encode, given, [plan], cell.weights), ours.weights())


def two_rounds(workload: Workload, size: int) -> Step:
    """`Rounds`, and then each tree's maximum and sum."""
    ours, batch = Stacked(workload), workload.batches(size)[0]
    layer, weights = ours.layer, ours.weights()
    with tf.device("CPU"):
        graph = _graph(workload, size, np.arange(len(batch.words)))
        plans, places = zip(
            *(schedule(way, tf.constant(size), on_gpu=True) for way in (graph, graph.reversed())),
            strict=True,
        )

    def encode(x: tf.Tensor, tree: tf.Tensor, places: Any, up: Plan, down: Plan) -> tf.Tensor:
        for number, (mix, norm) in enumerate(zip(layer.mixes, layer.norms, strict=True)):
            cells = [each.cell for each in layer.passes[2 * number :]]
            below = take(_states(cells[0], x, up)[0], places[0])
            above = take(_states(cells[1], tf.concat([x, below], 1), down)[0], places[1])
            x = norm(x + mix(tf.concat([below, above], 1)))
        pools = (tf.math.unsorted_segment_max, tf.math.unsorted_segment_sum)
        return tf.concat([pool(x, tree, size) for pool in pools], 1)

    tree = np.repeat(np.arange(size, dtype="int32"), list(map(len, workload.examples[:size])))
    given = (weights["table"][batch.words], tree, places)
    return Step(*_compiled(encode, given, list(plans), layer.weights), weights)
