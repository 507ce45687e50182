"""A forest as one cell reads it, which the loop, the kernel and the forward-only sweep take."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_mtree.engine.cell import Cell
from tf_mtree.engine.forest import Forest, refuse
from tf_mtree.engine.graph import Graph, on_host, once, take
from tf_mtree.engine.levels import edge_positions, lowest_descendants
from tf_mtree.engine.segments import childless, segment_max


class Batch(NamedTuple):
    """A forest, the tables that a cell reads, and the rows of them that it points to."""

    forest: Forest
    graph: Graph  # The forest in the direction of the pass.
    table: tf.Tensor  # The inputs of `cell.project`.
    edge_table: tf.Tensor | None
    edge_features: tf.Tensor | None  # What `edge_table` was made from.
    backwards: bool  # Whether the pass is top-down.
    share: bool = False  # Whether nodes with the same row and children are computed once.
    own_rows: bool = False  # Whether `table` has a row for each node, equal or not.
    mask: tf.Tensor | None = None  # [nodes, ...] recurrent dropout
    # The parts of each tree's initial state. The graph's last nodes, one a tree, stand for them.
    initial: list[tf.Tensor] | None = None

    def planned(self, name: str, plan: Callable[[], Any]) -> Any:
        """What `plan` gives for `graph`. Stacked layers that go the same way share it."""
        if not self.own_rows:  # The plan then depends on the words.
            return plan()
        return once(name, plan, self.graph.child, self.graph.parent, self.graph.edge_rows)


def make_batch(
    cell: Cell,
    forest: Forest,
    table: tf.Tensor,
    rows: tf.Tensor,
    go_backwards: bool = False,
    initial: list[tf.Tensor] | None = None,
) -> Batch:
    """`rows` gives each node's input in `table`."""
    edge_table = features = None
    if cell.edge_input == "features":
        features = tf.cast(forest.field("edge_features"), cell.compute_dtype)
    if cell.edge_input is not None:
        edge_table = tf.convert_to_tensor(cell.edge_table(features))
    with on_host():
        own_rows, edge_rows = _edge_rows(cell, forest, edge_table)
    if cell.reads_own_relation:
        table, rows = _with_own_relation(table, rows, edge_table, own_rows)
        edge_table = None
    with on_host():
        if cell.reads_own_relation:
            own_rows, edge_rows = tf.zeros_like(own_rows), tf.zeros_like(edge_rows)
        graph = Graph(rows, forest.levels, forest.child, forest.parent, edge_rows)
        graph, nodes = graph.reversed() if go_backwards else graph, forest.nodes
        if initial is not None:
            graph = _with_sources(graph, nodes.tree, nodes.count, own_rows, tf.shape(table)[0])
    return Batch(forest, graph, table, edge_table, features, go_backwards, initial=initial)


def _edge_rows(cell: Cell, forest: Forest, table: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The rows in the edge table of each node's own edge, and of every edge."""
    if cell.edge_input is None:
        edges = (forest.parents, forest.child)
        return once("no rows", lambda: tuple(map(tf.zeros_like, edges)), *edges)
    if cell.edge_input == "features":
        return tf.range(forest.size), forest.child
    if cell.edge_input == "relation":
        return forest.relations(table.shape[0])
    keys = take(lowest_descendants(forest.parents), forest.child)
    positions = edge_positions(forest.parent, keys)
    cause = (
        f"A node has more than {table.shape[0]} children, the cell's `arity`. "
        "Binarise the trees with `tf_mtree.transforms.binarize`."
    )
    trees = take(forest.nodes.position, forest.child)
    return tf.zeros_like(forest.parents), refuse(
        positions >= table.shape[0], trees, cause, positions
    )


def _with_own_relation(
    table: tf.Tensor, rows: tf.Tensor, edge_table: tf.Tensor, own_rows: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """A table of the distinct (input, own relation) pairs side by side, and each node's row."""
    count = tf.shape(edge_table, tf.int64)[0]
    with on_host():
        pairs, places = tf.unique(tf.cast(rows, tf.int64) * count + tf.cast(own_rows, tf.int64))
        # Not by a division, which LiteRT lacks for int64.
        of_input, of_relation = segment_max(rows, places, tf.size(pairs)), pairs % count
    # Reshaping makes the gradient dense: Keras optimizers mis-step on repeated sparse rows.
    relations = take(tf.reshape(edge_table, tf.shape(edge_table)), of_relation)
    return tf.concat([take(table, of_input), relations], -1), places


def _with_sources(
    graph: Graph, tree: tf.Tensor, trees: tf.Tensor, own_rows: tf.Tensor, first_row: tf.Tensor
) -> Graph:
    """Adds a node for each tree, as the one child of each of its nodes that has none."""
    size = tf.size(graph.rows)
    first = childless(graph.parent, size)
    more = Graph(
        rows=first_row + tf.range(trees),
        levels=tf.zeros([trees], tf.int32),
        child=size + take(tree, first),
        parent=first,
        edge_rows=take(own_rows, first),
    )
    raised = graph._replace(levels=graph.levels + 1)
    return Graph(*(tf.concat(both, 0) for both in zip(raised, more, strict=True)))
