"""Holds a corpus as a few flat arrays, from which any batch is a handful of gathers."""

import copy
import functools
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.layout import FOLD, GROUPS, WORDLESS_TAGS, Field, Layout, tag_token, tree_columns
from tf_mtree.errors import InputError
from tf_mtree.heads.target import Target
from tf_mtree.trees.tree import Example, place_of, require_example, trees_of


class Packed:
    """Examples packed end to end. Each column ends with one row of padding.

    Attributes:
        layout: The tensors of a batch.
        target: What the labels are, if they were packed.
        size: The number of examples.
        longest: The nodes of each example's larger tree.
        strings: What the numbers in the columns of text stand for.
        columns: A flat array for each field of the layout.
        counts: `length` and `extra_length` of each tree; a pair's are side by side.
        starts: Each tree's first row, for each of `counts`.
        numbers: The encoded labels of the examples or the nodes.
        weights: 0 for a node without a label, and else 1.
        inputs: Further arrays with a row for each example.
        targets: The same, in place of the labels.
        sample_weight: A weight for each example.
        wordless_tags: The column of tokens as `reading_tags` has it, if batches carry that too.
        groups: A number for each example's group, if batches carry that too.
        folds: Each example's fold, likewise.
    """

    inputs: dict[str, Any] | None = None
    targets: Any = None
    sample_weight: np.ndarray | None = None
    wordless_tags: np.ndarray | None = None
    groups: np.ndarray | None = None
    folds: np.ndarray | None = None

    def __init__(
        self,
        examples: Iterable[Example],
        target: Target | None,
        layout: Layout | None = None,
        tags: bool = False,
    ) -> None:
        strings: dict[str, int] = defaultdict(count().__next__)
        columns: dict[str, array[Any]] = {}
        counts = {"length": array("i"), "extra_length": array("i")}
        numbers, weights = array("d"), array("f")
        fields: dict[str, Field] = {}
        widen, inner = layout is None, None  # The shape of one label.
        self._tagged: dict[str, array[int]] = defaultdict(lambda: array("i"))  # Wordless nodes.

        def append(name: str, values: Iterable[Any]) -> None:
            text = fields[name].dtype == "string"
            columns[name].extend(map(strings.__getitem__, values) if text else values)

        self.size = 0
        for position, example in enumerate(examples):
            require_example(example, position)
            layout = layout or replace(Layout.of(example), tags=tags)
            if not fields:
                fields = replace(layout, extra_edges=True).tensors()
                columns = {
                    k: array("f" if f.dtype == "float32" else "i") for k, f in fields.items()
                }
            place = place_of(example, position)
            layout.check(example, place)
            if widen and not layout.fields and any(tree.fields for tree in trees_of(example)):
                layout = replace(layout, fields=True)
                fields = replace(layout, extra_edges=True).tensors()
                columns["fields"] = array("i", [strings[""]]) * len(columns["tokens"])
            for tree in trees_of(example):
                for node, tag in enumerate(tree.tags or () if "" in tree.tokens else ()):
                    if tag and not tree.tokens[node]:
                        self._tagged[tag].append(len(columns["tokens"]) + node)
                for name, values in tree_columns(tree, layout.tags, layout.fields).items():
                    append(name, values)
                counts["length"].append(len(tree))
                counts["extra_length"].append(len(tree.extra_edges))
            if target:
                new_numbers, new_weights = target.encode(example, place)
                inner = np.shape(new_numbers[0]) if inner is None else inner
                numbers.extend(np.ravel(new_numbers) if inner else new_numbers)
                weights.extend(new_weights)
            self.size += 1
        if layout is None or not self.size:
            raise InputError("there are no examples. Give at least one tree.")

        self.layout = replace(layout, extra_edges=any(counts["extra_length"])) if widen else layout
        for name, field in fields.items():
            append(name, [field.padding] * math.prod(field.inner))
        self.target, self.strings = target, list(strings)
        self.columns = {
            name: np.asarray(columns[name]).reshape(-1, *field.inner)
            for name, field in self.layout.tensors().items()
        }
        self.counts = {name: np.asarray(values) for name, values in counts.items()}
        self.starts = {name: c.cumsum(dtype="int32") - c for name, c in self.counts.items()}
        self.longest = self.counts["length"].reshape(self.size, -1).max(axis=1)
        rows = np.append(numbers, np.zeros(inner or ())).reshape(-1, *inner or ())
        self.numbers = rows.astype(target.head.dtype if target else "int32")
        self.weights = np.append(weights, 0).astype("float32")

    def changed(self, **attributes: Any) -> "Packed":
        """Returns a copy with these attributes, which shares all other arrays."""
        other = copy.copy(self)
        vars(other).pop("_tensors", None)
        vars(other).pop("string_tensor", None)
        vars(other).update(attributes)
        return other

    def reading_tags(self) -> "Packed":
        """Returns a copy in which each node without a word has its tag as its token."""
        if not self._tagged:
            return self
        tokens = self.columns["tokens"].copy()
        for number, nodes in enumerate(self._tagged.values(), len(self.strings)):
            tokens[np.asarray(nodes)] = number
        strings = self.strings + list(map(tag_token, self._tagged))
        return self.changed(columns=self.columns | {"tokens": tokens}, strings=strings, _tagged={})

    def carrying_tags(self) -> "Packed":
        """Returns a copy whose batches have those tokens as `wordless_tags`, beside their own."""
        if not self._tagged or self.layout.tags:
            return self
        read = self.reading_tags()
        return self.changed(strings=read.strings, wordless_tags=read.columns["tokens"])

    def counted(self, *names: str) -> Counter[str]:
        """How often each string is in these columns."""
        found: Counter[str] = Counter()
        for name in self.columns.keys() & set(names):
            times = np.bincount(self.columns[name][:-1])
            for number in np.flatnonzero(times):
                found[self.strings[number]] += int(times[number])
        return found

    def column(self, name: str, rows: Any = slice(None)) -> np.ndarray:
        """A column's values in memory: all, or those at `rows`."""
        return self.columns[name][rows]

    def feature_sample(self) -> np.ndarray:
        """The `features` of enough nodes to tell their scales."""
        return self.columns["features"][:-1]

    def arrays(self) -> list[np.ndarray]:
        """Returns all of the content as arrays of numbers, for a checksum."""
        text = np.frombuffer("\0".join(self.strings).encode(), np.uint8)
        labels = [self.numbers, self.weights] if self.target else []
        groups = [x for x in (self.groups, self.folds) if x is not None]
        return [text, *self.columns.values(), *self.counts.values(), *labels, *groups]

    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the labels end to end, and which of them are given."""
        return self.numbers[:-1], self.weights[:-1] > 0

    def trees(self, indices: tf.Tensor, padded: bool = True) -> dict[str, Any]:
        """Returns the trees or pairs at `indices` as a batch, without labels."""
        sides = len(self.layout.prefixes())
        return self.layout.nest([self._side(indices * sides + i, padded) for i in range(sides)])

    def batch(self, indices: tf.Tensor, padded: bool = True) -> Any:
        """Returns the examples at `indices` as `fit` takes them, with any labels and weights."""
        held, x = self._tensors, self.trees(indices, padded)
        inputs, y, weights = tf.nest.map_structure(
            lambda rows: None if rows is None else tf.gather(rows, indices), held["given"]
        )
        if inputs:
            x = {"trees": x, **inputs}
        elif self.wordless_tags is not None:
            sides = len(self.layout.prefixes())
            places = [self._rows("length", indices * sides + i, padded) for i in range(sides)]
            tags = [
                tf.gather(held["strings"], tf.gather(held["wordless_tags"], at)) for at in places
            ]
            x[WORDLESS_TAGS] = self.layout.nest(tags)
        if self.groups is not None:
            x[GROUPS] = tf.gather(held["groups"], indices)
        if self.folds is not None:
            x[FOLD] = tf.gather(self.folds, indices)
        if self.target and self.target.per_node:
            # Keras losses take no ragged labels.
            rows = self._rows("length", indices, padded=True)
            y, given = tf.gather(held["numbers"], rows), tf.gather(held["weights"], rows)
            return x, y, given if weights is None else given * weights[:, None]
        y = tf.gather(held["numbers"], indices) if self.target else y
        return x if y is None else (x, y) if weights is None else (x, y, weights)

    @functools.cached_property
    def string_tensor(self) -> tf.Tensor:
        """`strings` as a tensor."""
        with tf.init_scope(), tf.device("CPU"):
            return tf.constant(self.strings)

    @functools.cached_property
    def _tensors(self) -> dict[str, Any]:
        names = ("columns", "counts", "starts", "numbers", "weights")
        held = {name: getattr(self, name) for name in names}
        held["wordless_tags"], held["groups"] = self.wordless_tags, self.groups
        held["given"] = (self.inputs, self.targets, self.sample_weight)
        with tf.init_scope(), tf.device("CPU"):
            held = tf.nest.map_structure(lambda x: None if x is None else tf.constant(x), held)
            return held | {"strings": self.string_tensor}

    def _side(self, trees: tf.Tensor, padded: bool) -> dict[str, Any]:
        held = self._tensors
        rows = {name: self._rows(name, trees, padded) for name in self.layout.counts()}
        side = {name: tf.gather(held["counts"][name], trees) for name in rows}
        for name, field in self.layout.tensors().items():
            values = tf.gather(held["columns"][name], rows[field.counted_by])
            side[name] = tf.gather(held["strings"], values) if field.dtype == "string" else values
        return side

    def _rows(self, counted_by: str, trees: tf.Tensor, padded: bool) -> Any:
        starts = tf.gather(self._tensors["starts"][counted_by], trees)
        counts = tf.gather(self._tensors["counts"][counted_by], trees)
        if not padded:
            return tf.ragged.range(starts, starts + counts)
        steps, padding_row = tf.range(tf.reduce_max(counts)), int(self.counts[counted_by].sum())
        return tf.where(steps < counts[:, None], starts[:, None] + steps, padding_row)
