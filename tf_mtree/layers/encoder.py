"""Takes a cell over a forest: tables, sharing, schedule and sweep."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.base import Cell
from tf_mtree.engine.buffers import take_all
from tf_mtree.engine.graph import Graph, take
from tf_mtree.engine.levels import edge_positions, lowest_descendants
from tf_mtree.engine.runner import Runner
from tf_mtree.engine.schedule import MIN_CAPACITY, Plan, pad_rows, power_of_two, schedule
from tf_mtree.engine.sharing import share_subtrees
from tf_mtree.engine.sweep import Operands, Tensors, dot
from tf_mtree.layers.forest import Forest, refuse


def _listed(value: Any) -> Tensors:
    return [] if value is None else [tf.convert_to_tensor(x) for x in tf.nest.flatten(value)]


class CellEquations:
    """Presents a cell to the engine as pure functions of lists of tensors."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.state_shapes = [tuple(tf.TensorShape(size)) for size in cell.state_size]
        self.projects_tuple = False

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
        return state

    def variables(self) -> list[keras.Variable]:
        """The cell's weights, in an order that freezing some of them does not change."""
        return sorted(self.cell.weights, key=id)

    def _projected(self, tables: Tensors) -> Any:
        return tuple(tables) if self.projects_tuple else tables[0]

    def _using(self, weights: Tensors) -> keras.StatelessScope:
        mapping = list(zip(self.variables(), weights, strict=True))
        return keras.StatelessScope(mapping, initialize_variables=False)


class Encoder:
    """The part of `Recursive` that talks to the engine. It owns no variable."""

    def __init__(self, cell: Cell, go_backwards: bool, jit_compile: bool) -> None:
        self.cell = cell
        self.go_backwards = go_backwards
        self.equations = CellEquations(cell)
        self.runner = Runner(self.equations, jit_compile)

    def prepare(
        self,
        forest: Forest,
        table: tf.Tensor,
        rows: tf.Tensor | None,
        share: bool,
        make_mask: Callable[[Any], tf.Tensor] | None = None,
    ) -> tuple[Operands, Plan, tf.Tensor]:
        """Returns the runner's arguments, and the row of its results that each node gets.

        Args:
            forest: The batch.
            table: The input vectors.
            rows: Each node's row in `table`; `None` if it has one for each node, in order.
            share: Whether nodes with the same row and the same children are computed once.
            make_mask: Gives recurrent dropout's mask for a shape.
        """
        cell = self.cell
        rows = tf.range(forest.size) if rows is None else rows
        edge_table, own_rows, edge_rows = self._edge_inputs(forest)
        if cell.reads_own_relation:
            assert edge_table is not None
            table, rows = _with_own_relation(table, rows, edge_table, own_rows)
            edge_table, edge_rows = None, tf.zeros_like(edge_rows)

        on_gpu = bool(tf.config.list_logical_devices("GPU"))
        with tf.device("CPU"):  # Many small integer ops, some of which a GPU cannot run.
            graph = Graph(rows, forest.levels, forest.child, forest.parent, edge_rows)
            graph = graph.reversed() if self.go_backwards else graph
            graph, merged = share_subtrees(graph) if share else (graph, None)
            plan, places = schedule(graph, forest.nodes.count, on_gpu)
            places = places if merged is None else take(places, merged)

        projected = cell.project(table)
        self.equations.projects_tuple = isinstance(projected, tuple | list)
        table_capacity = power_of_two(tf.shape(table)[0], MIN_CAPACITY // 2)
        edges = _listed(edge_table)
        if cell.edge_input == "features":
            edges = [pad_rows(part, power_of_two(forest.size)) for part in edges]
        mask_shape = [tf.size(plan.rows), *self.equations.state_shapes[0]]
        operands = Operands(
            inputs=[pad_rows(part, table_capacity) for part in _listed(projected)],
            edges=edges,
            weights=_listed(self.equations.variables()),
            send=_listed(cell.send_kernel()),
            receive=_listed(cell.receive_kernel()),
            mask=[make_mask(mask_shape)] if make_mask else [],
        )
        return operands, plan, places

    def forget_gates(self, forest: Forest, table: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
        """For each node, the mean slope of its parent's c in its own c; 0 at a root.

        That is the forget gate of any cell with the state `(h, c)`, whatever its equations.
        """
        operands, plan, places = self.prepare(forest, table, rows, share=False)
        h, c = self.runner(operands, plan, training=False)
        count = tf.size(forest.child)
        child, parent = plan.child[:count], plan.parent[:count]
        inputs = take_all(operands.inputs, plan.rows)
        h, c = take(h, child), take(c, child)
        with tf.GradientTape() as tape:
            tape.watch(c)
            seen = [h, c, *(dot(h, kernel) for kernel in operands.send)]
            edges = take_all(operands.edges, plan.edge_rows[:count])
            sent = self.equations.message(operands.weights, seen, take_all(inputs, parent), edges)
            sums = [tf.math.unsorted_segment_sum(part, parent, tf.size(plan.rows)) for part in sent]
            sums[: len(operands.receive)] = [dot(sums[0], kernel) for kernel in operands.receive]
            memory = self.equations.update(operands.weights, inputs, sums)[1]
        gates = tf.reduce_mean(tape.gradient(memory, c), list(range(1, c.shape.rank)))
        return take(tf.math.unsorted_segment_mean(gates, child, forest.size), places)

    def _edge_inputs(self, forest: Forest) -> tuple[tf.Tensor | None, tf.Tensor | None, tf.Tensor]:
        """The cell's edge table, and the rows in it of each node's own edge and of every edge."""
        cell = self.cell
        if cell.edge_input is None:
            return None, None, tf.zeros_like(forest.child)
        if cell.edge_input == "features":
            features = tf.cast(forest.field("edge_features"), cell.compute_dtype)
            return cell.edge_table(features), tf.range(forest.size), forest.child
        table = tf.convert_to_tensor(cell.edge_table(None))
        if cell.edge_input == "relation":
            return table, *forest.relations(table.shape[0])
        keys = take(lowest_descendants(forest.parents), forest.child)
        positions = edge_positions(forest.parent, keys, forest.size)
        cause = (
            f"A node has more than {table.shape[0]} children, the cell's `arity`. "
            "Binarise the trees with `tf_mtree.transforms.binarize`."
        )
        trees = take(forest.nodes.tree, forest.child)
        return table, None, refuse(positions >= table.shape[0], trees, cause, positions)


def _with_own_relation(
    table: tf.Tensor, rows: tf.Tensor, edge_table: tf.Tensor, own_rows: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """A table of the distinct (input, own relation) pairs side by side, and each node's row."""
    count = tf.shape(edge_table, tf.int64)[0]
    pairs, rows = tf.unique(tf.cast(rows, tf.int64) * count + tf.cast(own_rows, tf.int64))
    # Reshaping makes the gradient dense: Keras optimizers mis-step on repeated sparse rows.
    relations = take(tf.reshape(edge_table, tf.shape(edge_table)), pairs % count)
    return tf.concat([take(table, pairs // count), relations], -1), rows
