"""Keeps code as it was parsed from a model that was trained on `abstract_code`."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.graph import on_host
from tf_mtree.layers.forest import refuse
from tf_mtree.trees.abstract_code import OPERATOR_EDGES

_CAUSE = (
    "This model reads abstract code. Make its batches with `model.dataset` or `Client`, or first "
    "give each tree to `mt.transforms.abstract_code`."
)


@keras.saving.register_keras_serializable("tf_mtree")
class RefuseRawCode(keras.layers.Layer):
    """Passes a batch on, unless it has an edge that `abstract_code` would have removed."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_jit = False

    def call(self, trees: Mapping[str, Any]) -> dict[str, Any]:
        with on_host():
            edges = trees["relations"]
            edges = edges.to_tensor() if isinstance(edges, tf.RaggedTensor) else edges
            is_raw = tf.reduce_any([tf.reduce_any(edges == name, 1) for name in OPERATOR_EDGES], 0)
            return {**trees, "length": refuse(is_raw, None, _CAUSE, trees["length"])}

    def compute_output_spec(self, trees: Mapping[str, Any]) -> dict[str, Any]:
        return {name: keras.KerasTensor(spec.shape, spec.dtype) for name, spec in trees.items()}
