"""A vector for each node, from its named fields."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data import field_kinds
from tf_mtree.data.field_kinds import BINS, FieldKind
from tf_mtree.data.field_text import fields_in
from tf_mtree.data.layout import SIDES
from tf_mtree.engine.graph import on_host, take, where_true
from tf_mtree.formats.options import ID, NUMBER, TEXT, ReadingOptions
from tf_mtree.layers.embedding import Embedding
from tf_mtree.layers.field_bounds import bounds_table, clipped
from tf_mtree.layers.field_cells import Cells
from tf_mtree.layers.vectorization import lookup_table
from tf_mtree.trees.fields import Names, listed_names
from tf_mtree.trees.tree import Example

_FURTHEST = 6.0  # In deviations. A wild value must not decide a node's whole vector.
_TERM_DEVIATION = 0.1


@keras.saving.register_keras_serializable("tf_mtree")
class FieldEmbedding(keras.layers.Layer):
    """Reads each node's `fields` as `adapt` found them, and gives `[batch, nodes, size]`.

    A number is read on a logarithmic scale, and by its place among the training data's quantiles.
    A category has a vector, and a text has those of its words. A value that is missing adds
    nothing, nor does a field that `adapt` did not see. The layer takes the whole batch, before or
    after `TreeVectorization`, and its output is padded.

    >>> import tf_mtree as mt
    >>> trees = [mt.Tree(parents=[-1, 0], fields={"op": ["Sort", "Scan"], "rows": [10, None]})]
    >>> embed = FieldEmbedding(8)
    >>> embed.adapt(trees)
    >>> embed.get_kinds(), embed(next(iter(mt.dataset(trees)))).shape
    ({'op': 'category', 'rows': 'number'}, TensorShape([1, 2, 8]))

    Args:
        size: Of a node's vector.
        activation: Applied to it.
        dropout: In training, the share of the numbers' codes and of the strings to drop.
        kinds: What `adapt` finds, as `get_config` has it.
        seed: For dropout.
        number_dropout: Another share for the numbers' codes. By default it is `dropout`.
    """

    def __init__(
        self,
        size: int = 128,
        activation: Any = "gelu",
        dropout: float = 0.0,
        *,
        kinds: Sequence[Mapping[str, Any]] | None = None,
        seed: int | None = None,
        number_dropout: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.size, self.activation, self.dropout = size, keras.activations.get(activation), dropout
        self.number_dropout = dropout if number_dropout is None else number_dropout
        self.seed, self.seed_generator = seed, keras.random.SeedGenerator(seed)
        self.supports_jit = False
        self._found = ""  # As JSON, since Keras would walk a list entry by entry.
        if kinds is not None:
            self._set([FieldKind(**kind) for kind in kinds])

    def adapt(
        self,
        data: tf.data.Dataset | Iterable[Example],
        keep: Names = (),
        kinds: Mapping[str, str] | None = None,
    ) -> None:
        """Finds how to read each field, from trees or pairs, or from a `dataset` of them.

        Args:
            data: The training data.
            keep: The fields to read even if they look like ids, as names or patterns.
            kinds: `"number"`, `"category"` or `"text"` for some fields, by name or pattern.
        """
        if self.built:
            raise ValueError(
                "FieldEmbedding has its weights already. Call `adapt` before using it."
            )
        is_batched = isinstance(data, tf.data.Dataset)
        samples = _samples_in(data) if is_batched else field_kinds.samples_of(data)
        trees, kind_of = list(samples), ReadingOptions(kinds=kinds or {}).kind_of
        names = {name for fields, _ in trees for name in fields}
        chosen = {name: kind for name in names if (kind := kind_of(name))}
        self._set(field_kinds.find_kinds(trees, listed_names(keep), chosen))

    @property
    def kinds(self) -> list[FieldKind]:
        if not self._found:
            raise ValueError("FieldEmbedding knows no fields yet. Call `adapt(trees)` first.")
        return [FieldKind(**kind) for kind in json.loads(self._found)]

    def get_kinds(self) -> dict[str, str]:
        """By field: `"number"`, `"category"`, `"text"`, or `"id"` for one that is left out."""
        return {field.name: field.kind for field in self.kinds}

    def _set(self, kinds: Sequence[FieldKind]) -> None:
        # Term 0 is unknown. The names follow, those of numbers first and those of texts last.
        order = {NUMBER: 0, TEXT: 2}
        read = sorted((f for f in kinds if f.kind != ID), key=lambda f: order.get(f.kind, 1))
        if not read:
            raise ValueError("The trees have no fields to read, other than ids. Give them some.")
        terms = [field.name for field in read]
        terms += [f"{field.name}\t{value}" for field in read for value in field.values]
        terms += [f"{field.name}\t\t{word}" for field in read for word in field.words]
        self._table, self._terms = lookup_table(terms, 0), len(terms) + 1
        self._first_text = 1 + sum(field.kind != TEXT for field in read)
        self._has_text = self._first_text <= len(read)
        self._scales = np.array([_scale_row(field) for field in read if field.kind == NUMBER])
        self._types, self._ends = bounds_table([f.bounds for f in read if f.kind == NUMBER])
        self._found = json.dumps(list(map(vars, kinds)))

    def build(self, input_shape: Any) -> None:
        self.get_kinds()
        start = keras.initializers.RandomNormal(stddev=_TERM_DEVIATION)
        options = {"dtype": self.dtype_policy, "trainable": self.trainable}
        self.terms = Embedding(self._terms, self.size, start, name="terms", **options)
        self.terms.build((None,))
        if count := len(self._scales):
            self.kernel = self.add_weight((count * (BINS + 1), self.size), name="kernel")

    def call(self, trees: Mapping[str, Any], training: bool = False) -> tf.Tensor:
        with on_host():
            cells = Cells.of(trees)
            field = self._table.lookup(cells.names)
        vectors = self._strings(cells, field, self.dropout if training else 0.0)
        if len(self._scales):
            codes = self._codes(cells, field)
            if training and self.number_dropout:
                codes = keras.random.dropout(codes, self.number_dropout, seed=self.seed_generator)
            vectors += tf.matmul(codes, tf.cast(self.kernel, self.compute_dtype))
        found = take(self.activation(vectors), cells.record)
        return tf.ensure_shape(found, [None, None, self.size])

    def _strings(self, cells: Cells, field: tf.Tensor, rate: float) -> tf.Tensor:
        """For each record, the sum of the vectors of its fields' names, values and words."""
        with on_host():
            count = tf.size(field)
            terms = tf.concat([field, self._table.lookup(cells.lines)], 0)
            cell, lengths = tf.tile(tf.range(count), [2]), tf.ones([2 * count], tf.int32)
            if self._has_text:
                own, words = cells.words(field >= self._first_text)
                terms = tf.concat([terms, self._table.lookup(words)], 0)
                cell = tf.concat([cell, own], 0)
                lengths = tf.concat([lengths, take(tf.math.bincount(own), own)], 0)
            known = where_true(terms > 0)
            terms, cell, lengths = (take(x, known) for x in (terms, cell, lengths))
            # A word weighs less in a longer text, so a row is a term together with that length.
            keys, row = tf.unique(
                tf.cast(lengths, tf.int64) * self._terms + tf.cast(terms, tf.int64)
            )
            weights = 2 * tf.math.rsqrt(tf.cast(keys // self._terms + 3, tf.float32))
            entry, record = cells.in_records(cell)
            if rate:
                draws = keras.random.uniform(
                    tf.shape(entry), dtype="float32", seed=self.seed_generator
                )
                kept = where_true(draws >= rate)
                entry, record, weights = take(entry, kept), take(record, kept), weights / (1 - rate)
        rows = tf.cast(self.terms(keys % self._terms), tf.float32) * weights[:, None]
        sums = tf.sparse.segment_sum(rows, take(row, entry), record, num_segments=cells.records)
        return tf.cast(tf.reshape(sums, [-1, self.size]), self.compute_dtype)

    def _codes(self, cells: Cells, field: tf.Tensor) -> tf.Tensor:
        """For each record and number field: the number, and how far it is through each bin."""
        with on_host():
            count = len(self._scales)
            cell, numbers = cells.numbers((field > 0) & (field <= count))
            entry, record = cells.in_records(cell)
            numbers, field = take(numbers, entry), take(field, take(cell, entry)) - 1
            if np.isfinite(self._ends).any():
                numbers = clipped(numbers, (record, field), cells, self._types, self._ends)
            # In float64, where the differences between timestamps are not lost.
            scales = take(tf.constant(self._scales), field)
            unit, starts, slopes = tf.split(scales, [1, BINS + 1, BINS + 1], 1)
            read = tf.asinh(tf.clip_by_value(numbers[:, None] / unit, -1e300, 1e300))
            limits = np.array([_FURTHEST] + [0.5] * BINS)
            codes = tf.clip_by_value((read - starts) * slopes, -limits, limits)
            codes = tf.cast(codes, self.compute_dtype)
        codes = tf.math.unsorted_segment_sum(codes, record * count + field, cells.records * count)
        return tf.reshape(codes, [-1, count * (BINS + 1)])

    def compute_output_spec(self, trees: Mapping[str, Any], training: bool = False) -> Any:
        if "fields" not in trees:
            Cells.of(trees)  # It has the advice.
        return keras.KerasTensor((None, None, self.size), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("size", "dropout", "number_dropout", "seed")}
        own["activation"] = keras.activations.serialize(self.activation)
        return super().get_config() | own | {"kinds": json.loads(self._found or "null")}


def _scale_row(field: FieldKind) -> np.ndarray:
    """The unit; the middles of all numbers and of each bin; and the inverses of their widths."""
    edges, unused = np.array(field.edges), (0, BINS + 1 - len(field.edges))
    middles = np.pad([field.mean, *(edges[1:] + edges[:-1]) / 2], unused)
    widths = np.pad([field.deviation, *np.diff(edges)], unused)
    slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-300)
    return np.concatenate([[field.unit], middles, slopes])


def _samples_in(batches: tf.data.Dataset) -> Iterator[field_kinds.Sample]:
    keys = itertools.count()
    for batch in batches:
        trees = batch[0] if isinstance(batch, tuple) else batch
        trees = trees.get("trees", trees)
        for side in [trees] if "parents" in trees else [trees[name] for name in SIDES]:
            for texts in side["fields"].numpy() if "fields" in side else ():
                yield fields_in([text.decode() for text in texts]), next(keys)
