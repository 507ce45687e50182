"""The child-sum Tree-LSTM, which the relation-aware cells build on."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.base import Cell, cell_options
from tf_mtree.cells.saturation import gain, saturated
from tf_mtree.engine.loop.sweep import dot


@keras.saving.register_keras_serializable("tf_mtree")
class ChildSumCell(Cell):
    """The Tree-LSTM of Tai, Socher and Manning (2015), for any number of unordered children.

    For node j with children k:

        h̃_j  = Σ_k h_k
        i_j  = σ(W_i x_j + U_i h̃_j + b_i), and o_j alike
        u_j  = tanh(W_u x_j + U_u h̃_j + b_u)
        f_jk = σ(W_f x_j + U_f h_k + b_f)
        c_j  = i_j ⊙ u_j + Σ_k f_jk ⊙ c_k
        h_j  = o_j ⊙ tanh(c_j)

    The state is `(h, c)`. `kernel`, `recurrent_kernel` and `bias` hold the gates i, o and u side
    by side, and multiply from the right, as in Keras. On a chain this is a plain LSTM.

    Args:
        units: The size of h and c.
        saturation: Above 0, c_j becomes tanh(saturation · c_j), and h_j is o_j ⊙ c_j. At about 2
            this pulls states towards ±1, so that they do not drift in trees deeper than those
            trained on. The fused kernel does not cover it.

    The other arguments are those of `Cell`.
    """

    fused_equations = "CHILD_SUM"

    def __init__(
        self,
        units: int,
        *,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        kernel_initializer: Any = None,
        recurrent_initializer: Any = None,
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = False,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        saturation: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, **cell_options(locals()), **kwargs)
        self.state_size, self.saturation = (units, units), gain(saturation)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        size, units = input_shape[-1], self.units
        assert size is not None
        self.kernel = self.weight("kernel", (size, 3 * units), "kernel")
        self.recurrent_kernel = self.weight("recurrent_kernel", (units, 3 * units), "recurrent")
        self.bias = self.weight("bias", (3 * units,), "bias")
        self.forget_kernel = self.weight("forget_kernel", (size, units), "kernel")
        self.forget_recurrent_kernel = self.weight("forget_recurrent", (units, units), "recurrent")
        self.forget_bias = self.weight("forget_bias", (units,), "bias", self.unit_forget_bias)

    def project(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # Not `bias_add`, with which TensorFlow fuses the product into one that is slower on a CPU.
        return dot(x, self.kernel) + self.bias, dot(x, self.forget_kernel) + self.forget_bias

    def send_kernel(self) -> tf.Tensor:
        return self.forget_recurrent_kernel

    def receive_kernel(self) -> tf.Tensor:
        return self.recurrent_kernel

    def message(self, child: Any, parent: Any, edge: Any) -> tuple[tf.Tensor, ...]:
        h, c, forget = child
        return h, self.recurrent_activation(parent[1] + forget) * c

    def update(self, inputs: Any, received: Any) -> tuple[tf.Tensor, ...]:
        recurrent, kept = received
        i, o, u = tf.split(inputs[0] + recurrent, 3, axis=-1)
        c = self.recurrent_activation(i) * self.activation(u) + kept
        shown, c = saturated(c, self.activation, self.saturation)
        return self.recurrent_activation(o) * shown, c

    def fused_weights(self, features: tf.Tensor | None) -> list[Any]:
        """The weights in the fused kernel's order."""
        of_inputs = [self.kernel, self.bias, self.forget_kernel, self.forget_bias]
        return [*of_inputs, self.recurrent_kernel, self.forget_recurrent_kernel]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "saturation": self.saturation}
