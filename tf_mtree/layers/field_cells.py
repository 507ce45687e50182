"""Takes a batch's `fields` apart in the graph, each distinct string once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tf_mtree.data.field_text import BETWEEN_WORDS, LONGEST_NUMBER, NUMBER
from tf_mtree.engine.graph import on_host, once, stable_order, take, where_true


class Cells(NamedTuple):
    """A cell is one field's name and value. A record is all the cells of a node."""

    record: tf.Tensor  # [batch, nodes] each node's record; that of padding has no cells
    records: tf.Tensor  # [] how many there are
    members: tf.RaggedTensor  # [records, (cells)]
    lines: tf.Tensor  # [cells] `name<TAB>value`
    names: tf.Tensor  # [cells]
    values: tf.Tensor  # [cells]

    @classmethod
    def of(cls, trees: Mapping[str, Any]) -> "Cells":
        """Takes a ragged or padded batch of single trees apart, once for all layers."""
        if (texts := trees.get("fields")) is None:
            raise ValueError(
                "The batch has no `fields`. Give trees that have some, and build the model on "
                "`mt.Input(fields=True)`. For pairs, pass one side, or both through `JoinPair`."
            )
        length = trees.get("length")
        with on_host():
            return once("cells", lambda: cls._split(texts, length), texts, length)

    @classmethod
    def _split(cls, texts: Any, length: tf.Tensor | None) -> "Cells":
        texts = texts.to_tensor() if isinstance(texts, tf.RaggedTensor) else texts
        if length is not None:  # Padding may hold anything.
            texts = tf.where(tf.sequence_mask(length, tf.shape(texts)[1]), texts, "")
        records, record = tf.unique(tf.reshape(texts, [-1]))
        split = tf.raw_ops.StringSplit(input=records, delimiter="\n", skip_empty=True)
        lines, line = tf.unique(split.values)
        parts = tf.raw_ops.StringSplitV2(input=lines + "\t", sep="\t", maxsplit=2)
        first = where_true(tf.equal(parts.indices[:, 1], 0))
        names, values = take(parts.values, first), take(parts.values, first + 1)
        count, owner = tf.size(records), tf.cast(split.indices[:, 0], tf.int32)
        members = tf.RaggedTensor.from_value_rowids(line, owner, count, validate=False)
        return cls(tf.reshape(record, tf.shape(texts)), count, members, lines, names, values)

    def in_records(self, cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Given each item's cell: the items of all records end to end, and the record of each."""
        order, count = stable_order(cell), tf.size(self.lines)
        items = tf.RaggedTensor.from_value_rowids(order, take(cell, order), count, validate=False)
        items = tf.gather(items, self.members.values)
        return items.values, take(self.members.value_rowids(), items.value_rowids())

    def numbers(self, chosen: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Those of the cells that `chosen` marks which hold a number, and their numbers."""
        cells = where_true(chosen)
        values = take(self.values, cells)
        fits = tf.strings.regex_full_match(values, NUMBER)
        fits &= tf.strings.length(values) <= LONGEST_NUMBER
        numbers = tf.strings.to_number(tf.boolean_mask(values, fits), tf.float64)
        return tf.boolean_mask(cells, fits), numbers

    def words(self, chosen: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For each word in the cells that `chosen` marks: its cell, and `name<TAB><TAB>word`."""
        cells = where_true(chosen)
        texts = tf.strings.unicode_transcode(take(self.values, cells), "UTF-8", "UTF-8")
        texts = tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), BETWEEN_WORDS, r"\1 ")
        split = tf.raw_ops.StringSplit(input=texts, delimiter=" ", skip_empty=True)
        cell = take(cells, split.indices[:, 0])
        return cell, tf.strings.join([take(self.names, cell), split.values], "\t\t")
