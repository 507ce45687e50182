"""Holds a corpus as a few flat tensors, from which any batch is a handful of gathers."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.layout import Field, Layout, tree_columns
from tf_mtree.data.targets import Targets
from tf_mtree.errors import InputError
from tf_mtree.trees.tree import Example, place_of, trees_of


class Packed:
    """Examples packed end to end. Each column ends with one row of padding."""

    def __init__(
        self, examples: Iterable[Example], targets: Targets | None, layout: Layout | None = None
    ) -> None:
        strings: dict[str, int] = defaultdict(count().__next__)
        columns: dict[str, array[Any]] = {}
        counts = {"length": array("i"), "extra_length": array("i")}
        numbers, weights = array("d"), array("f")
        fields: dict[str, Field] = {}
        widen = layout is None

        def append(name: str, values: Iterable[Any]) -> None:
            text = fields[name].dtype == "string"
            columns[name].extend(map(strings.__getitem__, values) if text else values)

        self.size = 0
        for position, example in enumerate(examples):
            if not isinstance(example, Example):
                cause = f"expected a Tree or a Pair, not {type(example).__name__}."
                raise InputError(cause, f"example {position}")
            layout = layout or Layout.of(example)
            if not fields:
                fields = replace(layout, extra_edges=True).fields()
                columns = {
                    k: array("f" if f.dtype == "float32" else "i") for k, f in fields.items()
                }
            place = place_of(example, position)
            layout.check(example, place)
            for tree in trees_of(example):
                for name, values in tree_columns(tree).items():
                    append(name, values)
                counts["length"].append(len(tree))
                counts["extra_length"].append(len(tree.extra_edges))
            if targets:
                new_numbers, new_weights = targets.encode(example, place)
                numbers.extend(new_numbers)
                weights.extend(new_weights)
            self.size += 1
        if layout is None or not self.size:
            raise InputError("there are no examples. Give at least one tree.")

        self.layout = replace(layout, extra_edges=any(counts["extra_length"])) if widen else layout
        self.targets = targets
        for name, field in fields.items():
            append(name, [field.padding] * int(np.prod(field.inner)))
        sides = len(layout.prefixes())
        self.longest = np.reshape(counts["length"], [-1, sides]).max(axis=1)
        with tf.device("CPU"):
            self._strings = tf.constant(list(strings))
            self._columns = {
                name: tf.constant(np.reshape(columns[name], [-1, *field.inner]))
                for name, field in self.layout.fields().items()
            }
            self._counts = {name: tf.constant(np.asarray(counts[name])) for name in counts}
            self._starts = {name: tf.cumsum(c, exclusive=True) for name, c in self._counts.items()}
            if targets:
                self._numbers = tf.constant(np.append(numbers, 0).astype(targets.dtype))
                self._weights = tf.constant(np.append(weights, 0).astype("float32"))

    def arrays(self) -> list[np.ndarray]:
        """All the content, as numbers."""
        text = np.frombuffer(b"\0".join(self._strings.numpy()), np.uint8)
        tensors = [*self._columns.values(), *self._counts.values()]
        tensors += [self._numbers, self._weights] if self.targets else []
        return [text, *(tensor.numpy() for tensor in tensors)]

    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The targets end to end, and which of them are given."""
        return self._numbers.numpy()[:-1], self._weights.numpy()[:-1] > 0

    def batch(self, indices: tf.Tensor, padded: bool) -> Any:
        """Returns the examples at `indices`, with their targets if there are any."""
        sides = len(self.layout.prefixes())
        inputs = self.layout.nest([self._side(indices * sides + i, padded) for i in range(sides)])
        if not self.targets:
            return inputs
        if not self.targets.per_node:
            return inputs, tf.gather(self._numbers, indices)
        # Keras losses take no ragged labels.
        rows = self._rows("length", indices, padded=True)
        return inputs, tf.gather(self._numbers, rows), tf.gather(self._weights, rows)

    def _side(self, trees: tf.Tensor, padded: bool) -> dict[str, Any]:
        rows = {name: self._rows(name, trees, padded) for name in self.layout.counts()}
        side = {name: tf.gather(self._counts[name], trees) for name in rows}
        for name, field in self.layout.fields().items():
            values = tf.gather(self._columns[name], rows[field.counted_by])
            side[name] = tf.gather(self._strings, values) if field.dtype == "string" else values
        return side

    def _rows(self, counted_by: str, trees: tf.Tensor, padded: bool) -> Any:
        starts = tf.gather(self._starts[counted_by], trees)
        counts = tf.gather(self._counts[counted_by], trees)
        if not padded:
            return tf.ragged.range(starts, starts + counts)
        steps = tf.range(tf.reduce_max(counts))
        padding_row = self._starts[counted_by][-1] + self._counts[counted_by][-1]
        return tf.where(steps < counts[:, None], starts[:, None] + steps, padding_row)
