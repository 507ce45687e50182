"""What the cells with a fixed number of ordered children have in common."""

from typing import Any

import tensorflow as tf

from tf_mtree.cells.base import Cell, cell_options, positive
from tf_mtree.engine.loop.sweep import dot


class OrderedCell(Cell):
    """Puts each child's state in its own slot, so that the sum of messages is a concatenation.

    A missing child leaves its slot at zero.

    Args:
        units: The size of the state.
        arity: The most children that a node may have.

    The other arguments are those of `Cell`.
    """

    edge_input = "position"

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
        **kwargs: Any,
    ) -> None:
        super().__init__(units, **cell_options(locals()), **kwargs)
        self.arity = positive("arity", arity)

    def _build_gates(
        self, input_shape: tuple[Any, ...], of_input: int, of_children: int, bias_offset: Any = 0.0
    ) -> None:
        units = self.units
        self.kernel = self.weight("kernel", (input_shape[-1], of_input * units), "kernel")
        self.recurrent_kernel = self.weight(
            "recurrent_kernel", (self.arity * units, of_children * units), "recurrent"
        )
        self.bias = self.weight("bias", (of_input * units,), "bias", bias_offset)

    def project(self, x: tf.Tensor) -> tf.Tensor:
        return dot(x, self.kernel) + self.bias

    def edge_table(self, features: tf.Tensor | None) -> tf.Tensor:
        return tf.eye(self.arity, dtype=self.compute_dtype)

    def receive_kernel(self) -> tf.Tensor:
        return self.recurrent_kernel

    def message(self, child: Any, parent: Any, edge: Any) -> tuple[tf.Tensor, ...]:
        slots = tf.split(tf.stop_gradient(edge), self.arity, axis=1)
        return tuple(tf.concat([slot * part for slot in slots], axis=1) for part in child)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "arity": self.arity}
