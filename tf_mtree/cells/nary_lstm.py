"""The N-ary Tree-LSTM."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.base import cell_options
from tf_mtree.cells.ordered import OrderedCell
from tf_mtree.cells.saturation import gain, saturated


@keras.saving.register_keras_serializable("tf_mtree")
class NaryLSTMCell(OrderedCell):
    """The Tree-LSTM of Tai, Socher and Manning (2015) for ordered children.

    With H the children's h side by side, and a forget gate for each child k:

        i_j  = σ(W_i x_j + U_i H + b_i), and o_j alike
        u_j  = tanh(W_u x_j + U_u H + b_u)
        f_jk = σ(W_f x_j + U_fk H + b_f)
        c_j  = i_j ⊙ u_j + Σ_k f_jk ⊙ c_k
        h_j  = o_j ⊙ tanh(c_j)

    The state is `(h, c)`, and the kernels hold the gates in the order i, o, u, f.

    Args:
        units: The size of h and c.
        arity: The most children that a node may have.
        saturation: As for `ChildSumCell`.

    The other arguments are those of `Cell`.
    """

    fused_equations = "NARY"

    def __init__(
        self,
        units: int,
        arity: int = 2,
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
        super().__init__(units, arity, **cell_options(locals()), **kwargs)
        self.state_size, self.saturation = (units, units), gain(saturation)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        offset = [0.0] * 3 * self.units + [float(self.unit_forget_bias)] * self.units
        self._build_gates(input_shape, 4, 3 + self.arity, offset)

    def update(self, inputs: Any, received: Any) -> tuple[tf.Tensor, ...]:
        gate = self.recurrent_activation
        x_i, x_o, x_u, x_f = tf.split(inputs, 4, axis=1)
        i, o, u, *forgets = tf.split(received[0], 3 + self.arity, axis=1)
        c = gate(x_i + i) * self.activation(x_u + u)
        for forget, child in zip(forgets, tf.split(received[1], self.arity, axis=1), strict=True):
            c += gate(x_f + forget) * child
        shown, c = saturated(c, self.activation, self.saturation)
        return gate(x_o + o) * shown, c

    def fused_weights(self, features: tf.Tensor | None) -> list[Any]:
        """The weights in the fused kernel's order."""
        return [self.kernel, self.bias, self.recurrent_kernel]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "saturation": self.saturation}
