"""What the cells that embed relations have in common."""

from typing import Any

import tensorflow as tf

from tf_mtree.cells.base import cell_options, positive
from tf_mtree.cells.child_sum import ChildSumCell


class RelationalCell(ChildSumCell):
    """A child-sum cell with a vector e per edge: its relation's embedding, or its features.

    Args:
        units: The size of h and c.
        num_relations: How many relation ids there are. `None` reads the trees'
            `edge_features` in place of embeddings.
        relation_size: The size of e: of the embeddings, or of the edge features.

    The other arguments are those of `ChildSumCell`.
    """

    edge_input = "relation"

    def __init__(
        self,
        units: int,
        num_relations: int | None = None,
        relation_size: int = 100,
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
        if num_relations is None:
            self.edge_input = "features"
        else:
            positive("num_relations", num_relations)
        self.num_relations = num_relations
        self.relation_size = positive("relation_size", relation_size)

    def adapt(self, data: Any) -> None:
        if self.num_relations is None and not (self.built or data.layout.edge_features):
            self.num_relations, self.edge_input = data.num_relations, "relation"

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        super().build(input_shape)
        if self.num_relations is not None:
            self.relation_embeddings = self.add_weight(
                name="relation_embeddings",
                shape=(self.num_relations, self.relation_size),
                initializer=self._relation_initializer(),
            )

    def _relation_initializer(self) -> Any:
        return "random_normal"

    def edge_table(self, features: tf.Tensor | None) -> tf.Tensor:
        return tf.convert_to_tensor(self.relation_embeddings) if features is None else features

    def get_config(self) -> dict[str, Any]:
        sizes = {"num_relations": self.num_relations, "relation_size": self.relation_size}
        return {**super().get_config(), **sizes}
