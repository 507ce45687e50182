"""A checked, flat view of a ragged or padded batch of trees.

XLA clamps a bad index without a word, so every index is checked here, before it gets there.
"""

import copy
import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tf_mtree.engine import modes
from tf_mtree.engine.graph import on_host, once, take, where_true
from tf_mtree.engine.levels import depths, heights

# The tensors that decide the trees' shapes.
STRUCTURE = ("parents", "length", "extra_edges", "extra_length")
# A name for string ops. XLA cannot compile them, and its error quotes the first one's name.
_NO_XLA = "Trees_cannot_be_compiled_whole.Give_model.compile_jit_compile_False"

_OUT_OF_RANGE = "A parent is out of range: use 0 to length - 1, or -1 for the root."
_EXTRA_OUT_OF_RANGE = "An extra edge is out of range: use 0 to length - 1."
_ROOTS = "A tree has no root or several roots: give exactly one node the parent -1."
_CYCLE = "A tree has a cycle: a node is its own ancestor."
_BAD_LEVELS = "A tree has a cycle, or its `levels` do not rise from each child to its parent."
_NO_TREE = tf.int32.max


class Fault(NamedTuple):
    """One thing that may be wrong with a batch."""

    faulty: Any  # A vector of flags.
    trees: tf.Tensor | None  # The tree of each flag; `None` if there is a flag for each tree.
    cause: str


def _checked(faults: list[Fault], value: Any) -> Any:
    """Returns `value` after assertions, of which that for the first of `faults` fails first."""
    before: list[Any] = []
    with tf.name_scope("check"), on_host():
        for faulty, trees, cause in faults:
            trees = tf.range(tf.size(faulty)) if trees is None else trees
            tree = tf.reduce_min(tf.where(faulty, trees, _NO_TREE))
            position = tree if modes.is_exporting() else tf.strings.as_string(tree, name=_NO_XLA)
            data = [f"{cause} Position of the tree in its batch:", position]
            is_fine = tf.equal(tree, _NO_TREE)
            with tf.control_dependencies(before):
                before = [tf.raw_ops.Assert(condition=is_fine, data=data)]
    with tf.control_dependencies(before):
        if not modes.may_be_converted():
            return tf.nest.map_structure(tf.identity, value)
        with on_host():
            zero = functools.reduce(_zero_unless, faults, 0)
        return tf.nest.map_structure(lambda x: _after(zero, x), value)


def _zero_unless(zero: Any, fault: Fault) -> tf.Tensor:
    """0, by a read that is out of range if there is the fault. Converters drop assertions.

    ONNX Runtime's error quotes the op's name, which is the cause.
    """
    count = tf.reduce_sum(tf.cast(fault.faulty, tf.int32))
    name = "_".join(re.findall(r"[A-Za-z0-9]+", fault.cause.partition(":")[0]))
    return tf.raw_ops.Gather(params=[0], indices=zero + count, name=name)


def _after(zero: tf.Tensor, value: Any) -> tf.Tensor:
    value = tf.convert_to_tensor(value)
    is_number = value.dtype.is_integer or value.dtype.is_floating
    return value + tf.cast(zero, value.dtype) if is_number else tf.identity(value)


def refuse(faulty: Any, trees: tf.Tensor | None, cause: str, value: Any) -> Any:
    """Returns `value`, once sure that nothing is `faulty`. `trees` maps a fault to its tree."""
    return _checked([Fault(faulty, trees, cause)], value)


def row_lengths(values: Any, name: str) -> tf.Tensor:
    """The count `name` of trees that came without it. Only ragged tensors show it."""
    if not isinstance(values, tf.RaggedTensor):
        raise ValueError(
            f"Padded trees need `{name}`, a count for each tree. Add it, or batch the trees with "
            "`ragged_batch`."
        )
    return tf.cast(values.row_lengths(), tf.int32)


class Rows:
    """Which entries of `[batch, entries, ...]` tensors are real.

    Args:
        model: One of those tensors.
        lengths: How many entries each tree has. A ragged `model` needs none.
        name: What errors call `lengths`.
        least: The fewest entries that a tree may have.
        positions: The number by which errors name each tree; by default its row.

    Attributes:
        tree: Each real entry's row.
        index: Its column.
        position: The number by which errors name its tree.
    """

    def __init__(
        self,
        model: Any,
        lengths: tf.Tensor | None,
        name: str,
        least: int,
        positions: tf.Tensor | None = None,
    ) -> None:
        self._model, self.name = model, name
        if (is_ragged := isinstance(model, tf.RaggedTensor)) or lengths is None:
            room = row_lengths(model, name)
        else:
            batch, room = tf.unstack(tf.shape(model)[:2], 2)
        uneven = f"`{name}` must have one entry for each tree."
        faults = []
        if lengths is None:
            lengths = room
        elif is_ragged:
            lengths = refuse([tf.not_equal(tf.size(lengths), tf.size(room))], None, uneven, lengths)
        else:
            faults.append(Fault([tf.not_equal(tf.size(lengths), batch)], None, uneven))
        lengths = tf.cast(lengths, tf.int32)
        cause = f"Bad `{name}`: it must be at least {least}, and no more than the entries given."
        faults.append(Fault((lengths < least) | (lengths > room), positions, cause))
        self.lengths = _checked(faults, lengths)
        self.count = tf.size(self.lengths)
        self.starts = tf.cumsum(self.lengths, exclusive=True)
        if is_ragged:
            # Not through a mask, which one huge tree among many would make huge too.
            index = tf.ragged.range(self.lengths, row_splits_dtype=tf.int32)
            self.tree, self.index = index.value_rowids(), index.values
            self._places = tf.stack([self.tree, self.index], 1)
        else:
            real = tf.range(room) < tf.expand_dims(self.lengths, 1)
            self._places = tf.cast(tf.where(real), tf.int32)
            # LiteRT cannot unstack an empty tensor, as that of a batch without extra edges is.
            self.tree, self.index = self._places[:, 0], self._places[:, 1]
        self.position = self.tree if positions is None else take(positions, self.tree)

    def flatten(self, values: Any, name: str) -> tf.Tensor:
        """The real entries of all trees, end to end."""
        cause = f"`{name}` must have an entry for each that `{self.name}` counts."
        if isinstance(values, tf.RaggedTensor):
            with on_host():
                given = tf.cast(values.row_lengths(), tf.int32)
                given = refuse([tf.not_equal(tf.size(given), self.count)], None, cause, given)
                given = refuse(tf.not_equal(given, self.lengths), None, cause, given)
            with tf.control_dependencies([given]):
                return tf.identity(values.values)
        if values is self._model:
            return tf.gather_nd(values, self._places)
        shape = tf.shape(values)  # Where the values are, which for vectors may be a GPU.
        with on_host():
            batch, width, *_ = tf.unstack(shape, values.shape.rank)
            faulty = (self.lengths > width) | tf.not_equal(batch, self.count)
            rows = self.tree * refuse(faulty, None, cause, width) + self.index
        return take(tf.reshape(values, [-1, *values.shape[2:]]), rows)

    def within(self, ids: tf.Tensor, count: int, cause: str) -> tf.Tensor:
        """Returns flat ids, once sure that they are rows of a table that has `count`."""
        return refuse((ids < 0) | (ids >= count), self.position, cause, ids)

    def unflatten(self, flat: tf.Tensor, like: Any) -> Any:
        """The reverse of `flatten`: ragged if `like` is, and else padded with zeros."""
        if isinstance(like, tf.RaggedTensor):
            return like.with_values(flat)
        shape = [self.count, tf.shape(like)[1], *flat.shape[1:]]
        return tf.scatter_nd(self._places, flat, shape)


class Forest:
    """All nodes of a batch in one numbering, with their edges and levels.

    Every attribute but `nodes` and `size` waits for the check that these are trees or DAGs.

    Args:
        trees: A batch, as a layer takes it.
        positions: The number by which errors name each tree; by default its row.

    Attributes:
        nodes: Which entries of the batch's tensors are nodes.
        size: How many there are.
        parents: Each node's, or -1.
        roots: Each tree's.
        child: The lower node of each edge. Extra edges come last.
        parent: The upper node.
        levels: The schedule: a node can run once the nodes of all lower levels have.
    """

    def __init__(self, trees: Mapping[str, Any], positions: tf.Tensor | None = None) -> None:
        self._trees = trees
        self._extra: Rows | None = None
        self._depths: tf.Tensor | None = None
        with on_host():
            self.nodes = Rows(trees["parents"], trees.get("length"), "length", 1, positions)
            self._read(positions)

    @classmethod
    def of(cls, trees: Mapping[str, Any]) -> "Forest":
        """The forest of a batch. All layers of one graph that get the same tensors share it."""
        forest = copy.copy(once("forest", lambda: cls(trees), *map(trees.get, STRUCTURE)))
        forest._trees = trees
        return forest

    def stand_for(self, trees: Mapping[str, Any]) -> None:
        """Has `of` give this forest for `trees`, which are copies of its own."""
        once("forest", lambda: self, *map(trees.get, STRUCTURE))

    def _read(self, positions: tf.Tensor | None) -> None:
        nodes, local = self.nodes, tf.cast(self.field("parents"), tf.int32)
        self.size = tf.size(local)
        # Until the check, a node whose parent is out of range counts as a root.
        outside = (local < -1) | (local >= take(nodes.lengths, nodes.tree))
        is_root = (local < 0) | outside
        parents = tf.where(is_root, -1, local + take(nodes.starts, nodes.tree))
        # Up to the first tree that is wrong, this is how many roots each has.
        so_far = tf.cumsum(tf.cast(is_root, tf.int32))
        roots = take(so_far, nodes.starts + nodes.lengths - 1) - tf.range(nodes.count)
        faults = [
            Fault(outside, nodes.position, _OUT_OF_RANGE),
            Fault(tf.not_equal(roots, 1), positions, _ROOTS),
        ]
        child = below_root = where_true(~is_root)
        parent, extra = take(parents, child), list[tf.Tensor]()
        if self._trees.get("extra_edges") is not None:
            extra, fault = self._extra_edges(positions)
            child, parent = tf.concat([child, extra[0]], 0), tf.concat([parent, extra[1]], 0)
            faults.append(fault)
        if self._trees.get("levels") is None:
            levels, stuck = heights(parents, *extra)
            if modes.is_forward_only():  # It reads no heights, so they are then pruned.
                self._depths, stuck = depths(parents, *extra)
            faults.append(Fault(stuck, nodes.position, _CYCLE))
        else:
            levels = tf.maximum(tf.cast(self.field("levels"), tf.int32), 0)
            sinking = take(levels, parent) <= take(levels, child)
            faults.append(Fault(sinking, take(nodes.position, child), _BAD_LEVELS))
        found = (parents, where_true(is_root), child, parent, levels, below_root)
        self.parents, self.roots, self.child, self.parent, self.levels, self._below_root = _checked(
            faults, found
        )

    @property
    def is_dag(self) -> bool:
        """Whether the batch has room for extra edges."""
        return self._extra is not None

    def depths(self) -> tf.Tensor:
        """The length of the longest path from each node's root down to it."""

        def find() -> tf.Tensor:
            count = tf.size(self._below_root)
            extra = (self.child[count:], self.parent[count:]) if self.is_dag else ()
            return depths(self.parents, *extra)[0]

        return once("depths", find, self.parents) if self._depths is None else self._depths

    def _extra_edges(self, positions: tf.Tensor | None) -> tuple[list[tf.Tensor], Fault]:
        """Their children and their parents, and the flags of those that are out of range."""
        given, lengths = self._trees["extra_edges"], self._trees.get("extra_length")
        self._extra = rows = Rows(given, lengths, "extra_length", 0, positions)
        cause = "`extra_edges` must have a row for each tree."
        tree = refuse([tf.not_equal(rows.count, self.nodes.count)], None, cause, rows.tree)
        ends = tf.cast(rows.flatten(given, "extra_edges"), tf.int32)
        outside = (ends < 0) | (ends >= take(self.nodes.lengths, tree)[:, None])
        ends = tf.where(outside, 0, ends) + take(self.nodes.starts, tree)[:, None]
        fault = Fault(tf.reduce_any(outside, 1), rows.position, _EXTRA_OUT_OF_RANGE)
        return [ends[:, 0], ends[:, 1]], fault  # LiteRT cannot unstack an empty tensor.

    def field(self, name: str) -> tf.Tensor:
        """One of the trees' per-node tensors, flattened."""
        if self._trees.get(name) is None:
            raise ValueError(f"The cell needs `{name}`, but the trees have {sorted(self._trees)}.")
        return self.nodes.flatten(self._trees[name], name)

    def relations(self, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The relation ids of the nodes and of the edges, checked once for all layers."""
        given = map(self._trees.get, ("relations", "extra_relations"))
        return once(f"relations below {count}", lambda: self._relations(count), self.child, *given)

    def _relations(self, count: int) -> tuple[tf.Tensor, tf.Tensor]:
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
