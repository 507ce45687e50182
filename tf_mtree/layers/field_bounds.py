"""Holds the numbers of a batch's fields within the ranges that they had in training."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tf_mtree.data.domain.traits import ANY, LARGEST
from tf_mtree.data.field_kinds import FieldKind
from tf_mtree.engine.graph import take
from tf_mtree.layers.field_cells import Cells
from tf_mtree.layers.vectorization import lookup_table


def bounds_table(
    fields: Sequence[Mapping[str, Sequence[float]]],
) -> tuple[tf.lookup.StaticHashTable, np.ndarray]:
    """Numbers the types of nodes in the fields' `bounds`, and gives those as `[types, fields, 2]`.

    Type 0 is any other, which has the bounds of all nodes.
    """
    types = sorted({own for bounds in fields for own in bounds} - {ANY})
    ends = [[b.get(own) or b.get(ANY, (-np.inf, np.inf)) for b in fields] for own in (ANY, *types)]
    return lookup_table(types, 0), np.array(ends, "float64")


def clipped(
    numbers: tf.Tensor,
    places: tuple[tf.Tensor, tf.Tensor],
    cells: Cells,
    types: tf.lookup.StaticHashTable,
    ends: np.ndarray,
) -> tf.Tensor:
    """Clips numbers by a `bounds_table`. `places` has each one's record, and its field's number."""
    (record, field), members = places, cells.members
    own = take(types.lookup(cells.lines), members.values)
    own = take(tf.math.unsorted_segment_max(own, members.value_rowids(), cells.records), record)
    low, high = tf.unstack(
        take(tf.constant(ends.reshape(-1, 2)), own * ends.shape[1] + field), 2, 1
    )
    return tf.maximum(tf.minimum(numbers, high), low)


class NodeNumbers(tf.Module):  # So that an export finds its tables.
    """Reads some number fields of each node, as they are and within their bounds."""

    def __init__(self, fields: Sequence[FieldKind]) -> None:
        super().__init__()
        self._names, self._count = lookup_table([field.name for field in fields], 0), len(fields)
        self._types, self._ends = bounds_table([field.bounds for field in fields])

    def __call__(self, cells: Cells) -> tf.Tensor:
        """`[trees, nodes, fields, 3]`: a number, that within its bounds, and 1; or else zeros."""
        field, count = self._names.lookup(cells.names), self._count
        cell, numbers = cells.numbers(field > 0)
        entry, record = cells.in_records(cell)
        numbers = take(tf.clip_by_value(numbers, -LARGEST, LARGEST), entry)
        field = take(field, take(cell, entry)) - 1
        held = clipped(numbers, (record, field), cells, self._types, self._ends)
        rows = tf.stack([numbers, held, tf.ones_like(numbers)], 1)
        rows = tf.math.unsorted_segment_sum(rows, record * count + field, cells.records * count)
        return take(tf.reshape(rows, [-1, count, 3]), cells.record)
