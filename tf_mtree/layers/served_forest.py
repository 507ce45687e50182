"""The `Forest` of an export: the same checks in one assertion, made once for all who read it."""

import contextlib
import contextvars
import copy
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tf_mtree.engine.graph import on_host, take, where_true
from tf_mtree.engine.levels import tree_levels
from tf_mtree.layers.forest import CYCLE, OUT_OF_RANGE, POSITION, ROOTS, Forest, Rows

# Rounds that cover trees of up to 8 levels; in a loop, each takes four times the ops.
_UNROLLED = 3
_known: contextvars.ContextVar[tuple["ServedForest", ...]] = contextvars.ContextVar(
    "forests", default=()
)


class _ServedRows(Rows):
    def __init__(self, lengths: tf.Tensor) -> None:
        self.name, self.lengths, self.count = "length", lengths, tf.size(lengths)
        self.starts = tf.cumsum(lengths, exclusive=True)
        real = tf.range(tf.reduce_max(lengths)) < tf.expand_dims(lengths, 1)
        self._places = tf.cast(tf.where(real), tf.int32)
        self.tree, self.index = tf.unstack(self._places, 2, axis=1)

    def flatten(self, values: Any, name: str) -> tf.Tensor:
        if isinstance(values, tf.RaggedTensor) or values.dtype.is_floating:
            return super().flatten(values, name)
        with on_host():  # There the op checks its own indices.
            return tf.gather_nd(values, self._places)

    def within(self, ids: tf.Tensor, count: int, cause: str) -> tf.Tensor:
        # Assertions run in order. As the ids do not wait for this one, the words are projected
        # while the trees are still being checked.
        safe = tf.clip_by_value(ids, 0, count - 1)
        tf.raw_ops.Assert(condition=tf.reduce_all(tf.equal(safe, ids)), data=[tf.constant(cause)])
        return safe


class ServedForest(Forest):
    """Padded trees without extra edges, whose lengths have been checked.

    Args:
        trees: Their `parents` and `length`.
        examples: How many rows the request has. Both trees of a pair go by their row.
    """

    def __init__(self, trees: Mapping[str, Any], examples: tf.Tensor) -> None:
        self._examples = examples
        super().__init__(trees)

    def _read(self, trees: Mapping[str, Any]) -> None:
        self.nodes = nodes = _ServedRows(trees["length"])
        local = self.field("parents")
        outside = (local < -1) | (local >= take(nodes.lengths, nodes.tree))
        is_root = (local < 0) | outside
        parents = tf.where(is_root, -1, local + take(nodes.starts, nodes.tree))
        levels, stuck = tree_levels(parents, unrolled=_UNROLLED)
        roots = tf.math.unsorted_segment_sum(tf.cast(is_root, tf.int32), nodes.tree, nodes.count)
        faults = tf.where(tf.stack([outside, tf.not_equal(take(roots, nodes.tree), 1), stuck]))
        kind, node = tf.unstack(faults[:1], 2, axis=1)
        causes = tf.constant([f"{cause} {POSITION}" for cause in (OUT_OF_RANGE, ROOTS, CYCLE)])
        data = [take(causes, kind), take(nodes.tree, node) % self._examples]
        self.checked = tf.raw_ops.Assert(condition=tf.equal(tf.size(kind), 0), data=data)
        with tf.control_dependencies([self.checked]):
            self.parents, self.levels = tf.identity(parents), tf.identity(levels)
            self.roots = where_true(is_root)
        self.size, self._extra = tf.size(local), None
        self.child = self._below_root = where_true(~is_root)
        self.parent = take(self.parents, self.child)

    def holds(self, trees: Mapping[str, Any]) -> bool:
        """Whether these trees are certain to have its shapes."""
        return trees.get("extra_edges") is None and all(
            _alike(trees.get(name), self._trees[name]) for name in ("parents", "length")
        )

    def with_fields(self, trees: Mapping[str, Any]) -> Forest:
        """The same forest, reading its relations and features from trees that it `holds`."""
        forest = copy.copy(self)
        forest._trees = trees
        return forest


def _alike(one: Any, other: Any) -> bool:
    """Whether the same ops compute both from the same tensors, as two `JoinPair`s do."""
    if not (tf.is_symbolic_tensor(one) and tf.is_symbolic_tensor(other)):
        return False
    for a, b in ((one, other), (other, one)):
        if a.op.type == "Identity":
            return _alike(a.op.inputs[0], b)
    if one.op is other.op:
        return one is other
    a, b = one.op, other.op
    return (
        (a.type, one.value_index, len(a.inputs)) == (b.type, other.value_index, len(b.inputs))
        and a.type != "Placeholder"
        and not a.op_def.is_stateful
        and a.node_def.attr == b.node_def.attr
        and all(map(_alike, a.inputs, b.inputs))
    )


@contextlib.contextmanager
def knowing(forests: list[ServedForest]) -> Iterator[None]:
    """Lets the layers that are traced inside use these forests, and not check them again."""
    token = _known.set(tuple(forests))
    try:
        yield
    finally:
        _known.reset(token)


def forest_of(trees: Mapping[str, Any]) -> Forest:
    """The known forest of these trees, or else a new one."""
    known = (forest.with_fields(trees) for forest in _known.get() if forest.holds(trees))
    return next(known, None) or Forest(trees)
