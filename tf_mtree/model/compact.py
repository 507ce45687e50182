"""A padded batch as a few arrays, which a traced step takes apart.

Each argument of a step costs about as much as a small tree's product with a kernel. So NumPy
gathers the numbers into one array, and only the step looks up the strings that they stand for.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.layout import Field, Layout
from tf_mtree.data.packing import Packed
from tf_mtree.engine.graph import on_host, take


class Compact:
    """The arguments for batches of one layout.

    They are the strings; the nodes' single values, `[fields, sides, batch, nodes]`; each other
    field, `[sides, batch, nodes or edges, ...]`; and each count, `[sides, batch]`.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout, self._fields, self._counts = layout, layout.tensors(), layout.counts()
        self._sides = len(layout.prefixes())
        self._single = [
            k for k, f in self._fields.items() if f.counted_by == "length" and not f.inner
        ]
        self._others = {k: f for k, f in self._fields.items() if k not in self._single}

    def specs(self) -> list[tf.TensorSpec]:
        """Returns the shapes and types of the arguments."""

        def spec(field: Field) -> tf.TensorSpec:
            dtype = "int32" if field.dtype == "string" else field.dtype
            return tf.TensorSpec([self._sides, None, None, *field.inner], dtype)

        return [
            tf.TensorSpec([None], "string"),
            tf.TensorSpec([len(self._single), self._sides, None, None], "int32"),
            *map(spec, self._others.values()),
            *(tf.TensorSpec([self._sides, None], "int32") for _ in self._counts),
        ]

    def arguments(self, packed: Packed, indices: np.ndarray) -> list[tf.Tensor]:
        """Returns the arguments for the examples at `indices`."""
        trees = indices * self._sides + np.arange(self._sides)[:, None]
        counts, rows = [packed.counts[name][trees] for name in self._counts], {}
        for name, count in zip(self._counts, counts, strict=True):
            steps, starts = np.arange(count.max()), packed.starts[name][trees]
            rows[name] = np.where(steps < count[..., None], starts[..., None] + steps, -1)
        single = np.array([packed.column(name, rows["length"]) for name in self._single])
        others = [packed.column(name, rows[f.counted_by]) for name, f in self._others.items()]
        return [packed.string_tensor, *map(tf.constant, [single, *others, *counts])]

    def batch(self, arguments: Sequence[tf.Tensor]) -> dict[str, Any]:
        """Makes a padded batch of the arguments. Both sides of its pairs have one width."""
        strings, single, *rest = arguments
        with on_host():
            names = [*self._single, *self._others, *self._counts]
            found = dict(zip(names, [*tf.unstack(single), *rest], strict=True))
            for name, field in self._fields.items():
                found[name] = take(strings, found[name]) if field.dtype == "string" else found[name]
            sides = zip(*map(tf.unstack, found.values()), strict=True)
        return self._layout.nest([dict(zip(found, side, strict=True)) for side in sides])
