"""Masks for Keras' own sequence layers."""

from collections.abc import Mapping
from typing import Any

import keras

from tf_mtree.layers.vectorization import PADDING_ID


def real_nodes(ids: Mapping[str, Any]) -> Any:
    """Returns a mask of `[trees, nodes]` that is false for padding."""
    return keras.ops.not_equal(ids["tokens"], PADDING_ID)


def ending_mask(layer: Any) -> Any:
    """Makes a recurrent layer honour its mask and pass none on, without Keras 3.16's warning."""
    if isinstance(layer, keras.layers.Bidirectional | keras.layers.RNN):
        ways = (getattr(layer, f"{way}_layer", layer) for way in ("forward", "backward"))
        for each in (layer, *ways):
            each.supports_masking, each.compute_mask = True, lambda *_: None
    return layer
