"""The recursive neural tensor network."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.tree_rnn import TreeRNNCell


def bilinear(left: tf.Tensor, tensor: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """`leftᵀ T[k] right` for each k, with T laid out as `[left * right, outputs]`."""
    return tf.matmul(tf.reshape(left[:, :, None] * right[:, None], [-1, tensor.shape[0]]), tensor)


@keras.saving.register_keras_serializable("tf_mtree")
class TreeRNTNCell(TreeRNNCell):
    """The TreeRNTN of Bowman, Manning and Potts (2015), for binary trees.

        h_j = tanh(W x_j + M [h_l; h_r] + b) + tanh(h_lᵀ T h_r)

    The arguments are those of `TreeRNNCell`; `arity` can only be 2.
    """

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        if self.arity != 2:
            raise ValueError(f"The tensor joins exactly two children. Received: arity={self.arity}")
        super().build(input_shape)
        self.tensor = self.add_weight(
            name="tensor",
            shape=(self.units * self.units, self.units),
            # It starts nearly as a TreeRNN: a large product term makes deep trees chaotic.
            initializer=keras.initializers.VarianceScaling(0.01, "fan_in", "uniform"),
            regularizer=self._regularizers["recurrent"],
        )

    def message(self, child: Any, parent: Any, edge: Any) -> tuple[tf.Tensor, ...]:
        # The first copy is multiplied by M on its way to `update`; the second stays as it is.
        return super().message(child, parent, edge) * 2

    def update(self, inputs: Any, received: Any) -> tuple[tf.Tensor, ...]:
        left, right = tf.split(received[1], 2, axis=1)
        (plain,) = super().update(inputs, received)
        return (plain + self.activation(bilinear(left, self.tensor, right)),)
