"""The multiplicative Tree-LSTM."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.relational import RelationalCell


@keras.saving.register_keras_serializable("tf_mtree")
class MultiplicativeCell(RelationalCell):
    """Tran and Cheng's mTreeLSTM: each relation gates what a child passes up.

    `ChildSumCell` with, for the relation vector e_jk of the edge from child k to node j:

        m_jk = (W_mr e_jk) ⊙ (W_mh h_k)
        h̃_j  = Σ_k W_hm m_jk

    Args:
        units: The size of h and c.
        num_relations: How many relation ids there are. `None` reads the trees'
            `edge_features` in place of embeddings.
        relation_size: The size of e: of the embeddings, or of the edge features.

    The other arguments are those of `ChildSumCell`.
    """

    fused_equations = "MULTIPLICATIVE"

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        super().build(input_shape)
        units = self.units
        self.relation_kernel = self.weight("W_mr", (self.relation_size, units), "kernel")
        self.child_kernel = self.weight("W_mh", (units, units), "recurrent")
        self.message_kernel = self.weight("W_hm", (units, units), "recurrent")

    def _relation_initializer(self) -> Any:
        # The gate W_mr e multiplies every message, so it has to start near unit scale.
        return keras.initializers.RandomNormal(stddev=1.0)

    def edge_table(self, features: tf.Tensor | None) -> tf.Tensor:
        return tf.matmul(super().edge_table(features), self.relation_kernel)

    def send_kernel(self) -> tf.Tensor:
        return tf.concat([self.child_kernel, self.forget_recurrent_kernel], axis=1)

    def receive_kernel(self) -> tf.Tensor:
        return tf.matmul(*self.receive_factors())

    def receive_factors(self) -> list[Any]:
        """The two matrices whose product is `receive_kernel`."""
        return [self.message_kernel, self.recurrent_kernel]

    def fused_weights(self, features: tf.Tensor | None) -> list[Any]:
        edges = self.relation_embeddings if features is None else features
        own = [edges, self.relation_kernel, self.child_kernel, self.message_kernel]
        return super().fused_weights(features) + own

    def message(self, child: Any, parent: Any, edge: Any) -> tuple[tf.Tensor, ...]:
        h, c, sent = child
        factor, forget = tf.split(sent, 2, axis=-1)
        return edge * factor, super().message((h, c, forget), parent, edge)[1]
