"""Large batches for prediction, where a batch's size changes nothing but the speed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.layout import SIDES
from tf_mtree.data.sizes import NODE_BUDGET


def _stacked(*parts: Any) -> tf.Tensor:
    """Pads and joins tensors in few ops, since an op takes as long as the model does for a tree."""
    if isinstance(parts[0], tf.RaggedTensor):
        lengths = np.concatenate([np.diff(x.row_splits.numpy()) for x in parts])
        values = tf.concat([x.values for x in parts], 0)
        return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False).to_tensor()
    if parts[0].shape.rank == 1:
        return tf.concat(parts, 0)
    widths, rest = [x.shape[1] for x in parts], [[0, 0]] * (parts[0].shape.rank - 2)
    amounts = {w: tf.constant([[0, 0], [0, max(widths) - w], *rest]) for w in set(widths)}
    blank = tf.zeros([], parts[0].dtype)
    padded = [
        tf.raw_ops.PadV2(input=x, paddings=amounts[width], constant_values=blank)
        for x, width in zip(parts, widths, strict=True)
    ]
    return tf.concat(padded, 0)


def joined(batches: tf.data.Dataset, budget: int = NODE_BUDGET) -> Iterator[Any]:
    """Yields consecutive batches of trees or pairs as one padded batch, up to the budget."""
    waiting: list[Any] = []
    rows = widest = 0
    for batch in batches:
        trees = batch[0] if isinstance(batch, tuple) else batch
        sides = [trees] if "length" in trees else [trees[side] for side in SIDES]
        lengths = np.max([side["length"].numpy() for side in sides], 0)
        if waiting and (rows + len(lengths)) * max(widest, lengths.max()) > budget:
            yield tf.nest.map_structure(_stacked, *waiting)
            waiting, rows, widest = [], 0, 0
        waiting.append(batch)
        rows, widest = rows + len(lengths), max(widest, lengths.max())
    if waiting:
        yield tf.nest.map_structure(_stacked, *waiting)


def padded_spec(batches: tf.data.Dataset) -> Any:
    """Returns the shapes and types of what `joined` yields."""
    return tf.nest.map_structure(
        lambda spec: tf.TensorSpec([None, *spec.shape[1:]], spec.dtype), batches.element_spec
    )
