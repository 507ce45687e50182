"""A checked, flat view of a ragged or padded batch of trees.

XLA clamps a bad index without a word, so every index is checked here, before it gets there.
"""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_mtree.engine.graph import on_host, take, where_true
from tf_mtree.engine.levels import dag_levels, tree_levels

OUT_OF_RANGE = "A parent is out of range: use 0 to length - 1, or -1 for the root."
ROOTS = "A tree has no root or several roots: give exactly one node the parent -1."
CYCLE = "A tree has a cycle: a node is its own ancestor."
POSITION = "Position of the tree in its batch:"


def refuse(faulty: tf.Tensor, trees: tf.Tensor | None, cause: str, value: Any) -> Any:
    """Returns `value`, once sure that nothing is `faulty`. `trees` maps a fault to its tree."""
    with tf.name_scope("check"), on_host():
        first = tf.reshape(tf.where(faulty), [-1])[:1]
        tree = first if trees is None else take(trees, first)
        check = tf.raw_ops.Assert(
            condition=tf.equal(tf.size(first), 0),
            data=[tf.constant(f"{cause} {POSITION}"), tree],
        )
    with tf.control_dependencies([check]):
        return tf.nest.map_structure(tf.identity, value)


class Rows:
    """Which entries of `[batch, entries, ...]` tensors are real."""

    def __init__(self, model: Any, lengths: tf.Tensor | None, name: str, least: int) -> None:
        if isinstance(model, tf.RaggedTensor):
            room = tf.cast(model.row_lengths(), tf.int32)
        elif lengths is None:
            raise ValueError(f"Padded trees need `{name}`, a count for each tree.")
        else:
            room = tf.fill(tf.shape(model)[:1], tf.shape(model)[1])
        lengths = room if lengths is None else tf.cast(lengths, tf.int32)
        lengths = refuse(
            [tf.not_equal(tf.size(lengths), tf.size(room))],
            None,
            f"`{name}` must have one entry for each tree.",
            lengths,
        )
        self.name = name
        self.lengths = refuse(
            (lengths < least) | (lengths > room),
            None,
            f"Bad `{name}`: it must be at least {least}, and no more than the entries given.",
            lengths,
        )
        self.count = tf.size(self.lengths)
        self.starts = tf.cumsum(self.lengths, exclusive=True)
        if isinstance(model, tf.RaggedTensor):
            # Not through a mask, which one huge tree among many would make huge too.
            index = tf.ragged.range(self.lengths, row_splits_dtype=tf.int32)
            self.tree, self.index = index.value_rowids(), index.values
            self._places = tf.stack([self.tree, self.index], 1)
        else:
            self._places = tf.cast(tf.where(tf.sequence_mask(self.lengths)), tf.int32)
            self.tree, self.index = tf.unstack(self._places, 2, axis=1)

    def flatten(self, values: Any, name: str) -> tf.Tensor:
        """The real entries of all trees, end to end."""
        cause = f"`{name}` must have an entry for each that `{self.name}` counts."
        if isinstance(values, tf.RaggedTensor):
            with on_host():
                given = tf.cast(values.row_lengths(), tf.int32)
                given = refuse([tf.not_equal(tf.size(given), self.count)], None, cause, given)
                faulty = tf.not_equal(given, self.lengths)
            return refuse(faulty, None, cause, values.values)
        shape = tf.shape(values)  # Where the values are, which for vectors may be a GPU.
        with on_host():
            batch, width, *_ = tf.unstack(shape, values.shape.rank)
            faulty = (self.lengths > width) | tf.not_equal(batch, self.count)
            rows = self.tree * refuse(faulty, None, cause, width) + self.index
        return take(tf.reshape(values, [-1, *values.shape[2:]]), rows)

    def within(self, ids: tf.Tensor, count: int, cause: str) -> tf.Tensor:
        """Returns flat ids, once sure that they are rows of a table that has `count`."""
        return refuse((ids < 0) | (ids >= count), self.tree, cause, ids)

    def unflatten(self, flat: tf.Tensor, like: Any) -> Any:
        """The reverse of `flatten`: ragged if `like` is, and else padded with zeros."""
        if isinstance(like, tf.RaggedTensor):
            return like.with_values(flat)
        shape = [self.count, tf.shape(like)[1], *flat.shape[1:]]
        return tf.scatter_nd(self._places, flat, shape)


class Forest:
    """All nodes of a batch in one numbering, with their edges and levels."""

    def __init__(self, trees: Mapping[str, Any]) -> None:
        self._trees = trees
        with on_host():
            self._read(trees)

    def _read(self, trees: Mapping[str, Any]) -> None:
        self.nodes = nodes = Rows(trees["parents"], trees.get("length"), "length", least=1)
        local = tf.cast(self.field("parents"), tf.int32)
        local = refuse(
            (local < -1) | (local >= take(nodes.lengths, nodes.tree)),
            nodes.tree,
            OUT_OF_RANGE,
            local,
        )
        is_root = local < 0
        roots = tf.math.unsorted_segment_sum(tf.cast(is_root, tf.int32), nodes.tree, nodes.count)
        is_root = refuse(tf.not_equal(roots, 1), None, ROOTS, is_root)
        self.size = tf.size(local)
        self.roots = where_true(is_root)
        self.parents = tf.where(is_root, -1, local + take(nodes.starts, nodes.tree))
        self._below_root = where_true(~is_root)
        self.child, self.parent = self._below_root, take(self.parents, self._below_root)
        self._extra: Rows | None = None
        extra = self._extra_edges() if trees.get("extra_edges") is not None else None
        if extra:
            self.child = tf.concat([self.child, extra[0]], 0)
            self.parent = tf.concat([self.parent, extra[1]], 0)
        self.levels = self._levels(extra)

    def field(self, name: str) -> tf.Tensor:
        """One of the trees' per-node tensors, flattened."""
        if self._trees.get(name) is None:
            raise ValueError(f"The cell needs `{name}`, but the trees have {sorted(self._trees)}.")
        return self.nodes.flatten(self._trees[name], name)

    def relations(self, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The relation ids of the nodes, and of the edges."""

        def checked(ids: tf.Tensor, rows: Rows) -> tf.Tensor:
            if ids.dtype == tf.string:
                raise ValueError(
                    "The cell needs relation ids, not strings. Pass the trees through "
                    "`TreeVectorization`, and give its output to this layer."
                )
            cause = f"A relation id is out of range: the cell has num_relations={count}."
            return rows.within(tf.cast(ids, tf.int32), count, cause)

        own = checked(self.field("relations"), self.nodes)
        edges = take(own, self._below_root)
        if self._extra:
            extra = self._extra.flatten(self._trees["extra_relations"], "extra_relations")
            edges = tf.concat([edges, checked(extra, self._extra)], 0)
        return own, edges

    def _extra_edges(self) -> list[tf.Tensor]:
        given = self._trees["extra_edges"]
        self._extra = rows = Rows(given, self._trees.get("extra_length"), "extra_length", least=0)
        cause = "`extra_edges` must have a row for each tree."
        tree = refuse([tf.not_equal(rows.count, self.nodes.count)], None, cause, rows.tree)
        ends = tf.cast(rows.flatten(given, "extra_edges"), tf.int32)
        outside = (ends < 0) | (ends >= take(self.nodes.lengths, tree)[:, None])
        cause = "An extra edge is out of range: use 0 to length - 1."
        ends = refuse(tf.reduce_any(outside, 1), tree, cause, ends)
        return tf.unstack(ends + take(self.nodes.starts, tree)[:, None], 2, axis=1)

    def _levels(self, extra: list[tf.Tensor] | None) -> tf.Tensor:
        tree = self.nodes.tree
        if self._trees.get("levels") is None:
            levels, stuck = dag_levels(self.parents, *extra) if extra else tree_levels(self.parents)
            return refuse(stuck, tree, CYCLE, levels)
        levels = tf.maximum(tf.cast(self.field("levels"), tf.int32), 0)
        return refuse(
            take(levels, self.parent) <= take(levels, self.child),
            take(tree, self.child),
            "A tree has a cycle, or its `levels` do not rise from each child to its parent.",
            levels,
        )
