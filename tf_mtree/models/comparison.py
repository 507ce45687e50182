"""Layers that compare the two vectors of a pair."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.tree_rntn import bilinear


@keras.saving.register_keras_serializable("tf_mtree")
class Matching(keras.layers.Layer):
    """`[a, b, a ⊙ b, |a − b|]`, or only the last two if `symmetric`."""

    def __init__(self, symmetric: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.symmetric = symmetric

    def call(self, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return tf.concat([*([] if self.symmetric else [a, b]), a * b, tf.abs(a - b)], -1)

    def compute_output_shape(self, a_shape: tuple[Any, ...], b_shape: Any) -> tuple[Any, ...]:
        return (*a_shape[:-1], a_shape[-1] * (2 if self.symmetric else 4))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "symmetric": self.symmetric}


@keras.saving.register_keras_serializable("tf_mtree")
class TensorComparison(keras.layers.Layer):
    """The neural tensor layer of the logic study: tanh(M [a; b] + bias) + tanh(aᵀ T b)."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, a_shape: tuple[Any, ...], b_shape: tuple[Any, ...]) -> None:
        left, right = a_shape[-1], b_shape[-1]
        self.kernel = self.add_weight(name="kernel", shape=(left + right, self.units))
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros")
        self.tensor = self.add_weight(name="tensor", shape=(left * right, self.units))

    def call(self, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        plain = tf.matmul(tf.concat([a, b], 1), self.kernel) + self.bias
        return tf.tanh(plain) + tf.tanh(bilinear(a, self.tensor, b))

    def compute_output_shape(self, a_shape: tuple[Any, ...], b_shape: Any) -> tuple[Any, ...]:
        return (a_shape[0], self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
