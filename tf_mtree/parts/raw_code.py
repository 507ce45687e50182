"""Keeps code as it was parsed from a model that was trained on `abstract_code`."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.forest import refuse
from tf_mtree.engine.graph import on_host
from tf_mtree.trees.abstract_code import BODIES, OPERATOR_EDGES

_CAUSE = (
    "This model reads abstract code. Make its batches with `model.dataset` or `Client`, or first "
    "give each tree to `mt.transforms.abstract_code`{}."
)


@keras.saving.register_keras_serializable("tf_mtree")
class RefuseRawCode(keras.layers.Layer):
    """Passes a batch on, unless it has an edge that `abstract_code` would have removed.

    Args:
        bodies: Whether to refuse a tree that was abstracted without `bodies=True` as well.
    """

    def __init__(self, bodies: bool = False, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.bodies, self.supports_jit = bodies, False

    def call(self, trees: Mapping[str, Any]) -> dict[str, Any]:
        def padded(name: str) -> tf.Tensor:
            rows = trees[name]
            return rows.to_tensor() if isinstance(rows, tf.RaggedTensor) else rows

        def has(name: str, *values: str) -> tf.Tensor:
            rows = padded(name)
            return tf.reduce_any([tf.reduce_any(rows == value, 1) for value in values], 0)

        with on_host():
            is_raw = has("relations", *OPERATOR_EDGES)
            if self.bodies:  # An export's warm-up request has no words.
                is_raw |= ~has("tokens", BODIES) & tf.reduce_any(padded("tokens") != "", 1)
            cause = _CAUSE.format(" with `bodies=True`" * self.bodies)
            return {**trees, "length": refuse(is_raw, None, cause, trees["length"])}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bodies": self.bodies}

    def compute_output_spec(self, trees: Mapping[str, Any]) -> dict[str, Any]:
        return {name: keras.KerasTensor(spec.shape, spec.dtype) for name, spec in trees.items()}
