"""Trees as `tf.Example`s: written in Python, and parsed in the graph."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_mtree.data.layout import Field, Layout


def serialize(columns: Mapping[str, Sequence[Any]]) -> bytes:
    """A `tf.Example` with a flat list under each key."""
    example = tf.train.Example()
    for key, values in columns.items():
        feature = example.features.feature[key]
        if not values:
            continue
        if isinstance(values[0], str | bytes):
            feature.bytes_list.value.extend(v.encode() if isinstance(v, str) else v for v in values)
        elif isinstance(values[0], float):
            feature.float_list.value.extend(values)
        else:
            feature.int64_list.value.extend(map(int, values))
    return example.SerializeToString(deterministic=True)


def parse_fields(serialized: tf.Tensor, fields: Mapping[str, Field]) -> dict[str, tf.RaggedTensor]:
    """Each field of a batch of `tf.Example`s, as `[batch, (entries), *inner]`."""
    stored = {"string": tf.string, "float32": tf.float32, "int32": tf.int64}
    specs = {key: tf.io.RaggedFeature(stored[field.dtype]) for key, field in fields.items()}
    parsed = tf.io.parse_example(serialized, specs)

    def shaped(key: str, field: Field) -> tf.RaggedTensor:
        values, lengths, size = (
            parsed[key].values,
            parsed[key].row_lengths(),
            math.prod(field.inner),
        )
        if field.dtype == "int32":
            values = tf.saturate_cast(values, tf.int32)
        if field.inner:
            message = f"`{key}` must hold {size} numbers for each entry."
            with tf.control_dependencies(
                [tf.Assert(tf.reduce_all(lengths % size == 0), [message])]
            ):
                values = tf.reshape(values, [-1, *field.inner])
        return tf.RaggedTensor.from_row_lengths(values, lengths // size, validate=False)

    return {key: shaped(key, field) for key, field in fields.items()}


def parse_trees(serialized: tf.Tensor, layout: Layout, padded: bool) -> dict[str, Any]:
    """A batch of trees or pairs, as `dataset` gives it."""
    fields = layout.tensors()

    def side(prefix: str) -> dict[str, Any]:
        parsed = parse_fields(serialized, {prefix + name: field for name, field in fields.items()})
        tensors = {}
        for name, field in fields.items():
            values = parsed[prefix + name]
            if name == "fields":  # A tree without any has no such column.
                tokens = parsed[prefix + "tokens"]
                values = values.to_tensor("", shape=tokens.bounding_shape())
                values = tf.ensure_shape(values, [None, None])
                values = tf.RaggedTensor.from_tensor(values, tokens.row_lengths())
            tensors[name] = values.to_tensor(field.padding) if padded else values
            tensors[field.counted_by] = tf.cast(values.row_lengths(), tf.int32)
        return tensors

    return layout.nest([side(prefix) for prefix in layout.prefixes()])
