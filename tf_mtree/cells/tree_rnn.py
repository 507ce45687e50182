"""The plain recursive network."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.ordered import OrderedCell


@keras.saving.register_keras_serializable("tf_mtree")
class TreeRNNCell(OrderedCell):
    """The TreeRNN of Bowman, Manning and Potts (2015): h_j = tanh(W x_j + M [h_l; h_r] + b).

    At a leaf that is a learned vector per word; at a node without a word, W x is part of the bias.

    Args:
        units: The size of h.
        arity: The most children that a node may have.

    The other arguments are those of `Cell`.
    """

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self._build_gates(input_shape, 1, 1)

    def update(self, inputs: Any, received: Any) -> tuple[tf.Tensor, ...]:
        return (self.activation(inputs + received[0]),)
