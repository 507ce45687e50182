"""The Tree-LSTM with a whole matrix per relation."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.base import cell_options, positive
from tf_mtree.cells.child_sum import ChildSumCell


@keras.saving.register_keras_serializable("tf_mtree")
class FullCell(ChildSumCell):
    """`ChildSumCell` with h̃_j = Σ_k W_hh[r(j, k)] h_k, the tensor that mTreeLSTM factorises.

    Args:
        units: The size of h and c.
        num_relations: How many relation ids there are.

    The other arguments are those of `ChildSumCell`.
    """

    edge_input = "relation"

    def __init__(
        self,
        units: int,
        num_relations: int,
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
        super().__init__(units, **cell_options(locals()), saturation=saturation, **kwargs)
        self.num_relations = positive("num_relations", num_relations)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        super().build(input_shape)
        # Side by side, so that an initializer sees one matrix's inputs and not all relations'.
        shape = (self.units, self.num_relations * self.units)
        self.relation_kernels = self.weight("W_hh", shape, "recurrent")

    def edge_table(self, features: tf.Tensor | None) -> tf.Tensor:
        by_relation = tf.reshape(self.relation_kernels, [self.units, -1, self.units])
        return tf.transpose(by_relation, [1, 0, 2])

    def message(self, child: Any, parent: Any, edge: Any) -> tuple[tf.Tensor, ...]:
        h, kept = super().message(child, parent, edge)
        return tf.reduce_sum(h[:, :, None] * edge, axis=1), kept

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_relations": self.num_relations}
