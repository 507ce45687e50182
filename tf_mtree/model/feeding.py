"""Turns what `fit`, `evaluate` and `predict` are given into examples and labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.packing import Packed
from tf_mtree.data.pipeline import rows_of
from tf_mtree.tasks.description import Description
from tf_mtree.trees.tree import Example


def is_listed(x: Any) -> bool:
    """Whether `x` is examples, and not batches that Keras takes itself."""
    return isinstance(x, list | tuple) and not (x and isinstance(x[0], Mapping))


def listed(x: Any) -> Any:
    """Returns an example, or an array or iterator of them, as a list, and all else as it is."""
    if isinstance(x, Example):
        return [x]
    if getattr(x, "dtype", None) == np.dtype(object):
        return list(np.ravel(x))
    if not hasattr(x, "__next__") or isinstance(x, tf.data.Iterator):
        return x
    first = next(x, None)
    if isinstance(first, Example | None):
        return [] if first is None else [first, *x]
    return (item for part in ([first], x) for item in part)


def packed(
    description: Description, x: Sequence[Any], y: Any, weights: Any, training: bool = False
) -> Packed:
    """Packs examples with their own labels, or with `y` in any form that Keras knows."""
    weights = rows_of("sample_weight", weights, len(x), "float32")
    if y is None:
        return description.pack(x, training=training).changed(sample_weight=weights)
    if len(y := y.numpy() if tf.is_tensor(y) else y) != len(x):
        raise ValueError(f"`y` has {len(y):,} labels for {len(x):,} examples.")
    if description.target.per_node:
        x = [tree.replace(node_labels=row) for tree, row in zip(x, y, strict=True)]
    elif (rows := _rows(y, description.target.labels)) is None:
        x = [e.replace(label=label) for e, label in zip(x, _labels(y, description), strict=True)]
    elif description.settings.supervise_nodes:  # The nodes' own labels are needed too.
        return packed(description, x, rows.argmax(1), weights, training)
    else:
        return description.pack(x, labelled=False).changed(targets=rows, sample_weight=weights)
    return packed(description, x, None, weights, training)


def packed_validation(description: Description, data: Any) -> Packed:
    """Packs `validation_data`: examples, or a tuple of them with their labels and weights."""
    parts = (data,) if not data or isinstance(data[0], Example) else (listed(data[0]), *data[1:])
    return packed(description, *keras.utils.unpack_x_y_sample_weight(parts))


def split_off(arrays: Sequence[Any], share: float) -> tuple[list[Any], tuple[Any, ...]]:
    """Cuts each array as Keras' `validation_split` does, and returns the starts and the ends."""
    if not 0 < (cut := int(len(arrays[0]) * (1 - share))) < len(arrays[0]):
        raise ValueError(f"validation_split={share} leaves a side empty.")
    starts = [None if array is None else array[:cut] for array in arrays]
    return starts, tuple(None if array is None else array[cut:] for array in arrays)


def _rows(y: Any, classes: Sequence[Any] | None) -> np.ndarray | None:
    """Returns `y` if it has a number for each column, as one-hot labels do, and else `None`."""
    try:
        rows = np.asarray(y)
    except ValueError:  # Lists of classes, of unlike lengths.
        return None
    if rows.ndim != 2 or rows.shape[1] < 2 or rows.dtype.kind not in "biuf":
        return None
    fits = classes is None or (rows.shape[1] == len(classes) and 0 <= rows.min() <= rows.max() <= 1)
    return rows.astype("float32") if fits else None


def _labels(y: Any, description: Description) -> list[Any]:
    """Returns a label for each example. If every class is a word, a number names a column."""
    classes, y = (
        description.target.labels,
        np.asarray(y).tolist() if hasattr(y, "shape") else list(y),
    )
    y = [
        one[0] if isinstance(one, list | tuple | np.ndarray) and len(one) == 1 else one for one in y
    ]
    if not classes or any(not isinstance(x, str) or x[:1].isdigit() for x in classes):
        return y
    by_column: dict[Any, Any] = dict(enumerate(classes))
    return [
        by_column.get(one, one) if isinstance(one, int | float | np.number) else one for one in y
    ]
