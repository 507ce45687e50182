"""The ways from the two vectors of a pair to the one that a head reads."""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.tree_rntn import bilinear

_WORLD_UNITS = 16


def through(layers: Iterable[keras.layers.Layer], x: Any) -> Any:
    """Passes `x` through each of the layers in turn."""
    for layer in layers:
        x = layer(x)
    return x


def hidden_layers(units: int, activation: str = "relu") -> list[keras.layers.Layer]:
    """One dense layer, or none for 0 units."""
    return [keras.layers.Dense(units, activation, name="hidden")] if units else []


def matching(a: Any, b: Any, hidden: int) -> Any:
    """Compares two vectors for a relation that has a direction, such as entailment."""
    return through(hidden_layers(hidden), Matching()(a, b))


def similarity(a: Any, b: Any, hidden: int) -> Any:
    """Compares two vectors alike in either order, after Tai et al. (2015)."""
    return through(hidden_layers(hidden, "sigmoid"), Matching(symmetric=True)(a, b))


def tensor(a: Any, b: Any, hidden: int) -> Any:
    """Compares two vectors by a neural tensor layer, after Bowman et al. (2015)."""
    x = TensorComparison(hidden)(a, b)
    return through([keras.layers.Dense(hidden, "tanh") for _ in range(2)], x)


def by_worlds(a: Any, b: Any, hidden: int, worlds: int, activation: str) -> Any:
    """Compares two vectors in each world, and takes the maximum over worlds."""
    sides = [keras.layers.Reshape((worlds, x.shape[-1] // worlds))(x) for x in (a, b)]
    x = keras.layers.Dense(_WORLD_UNITS, "relu")(keras.layers.Concatenate()(sides))
    return through(hidden_layers(hidden, activation), keras.layers.GlobalMaxPooling1D()(x))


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
