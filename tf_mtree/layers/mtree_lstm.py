"""The multiplicative Tree-LSTM as a ready layer."""

from typing import Any

import keras

from tf_mtree.cells.multiplicative import MultiplicativeCell
from tf_mtree.layers.recursive import Recursive

_CELL_OPTIONS = (
    "activation",
    "recurrent_activation",
    "unit_forget_bias",
    *(
        f"{kind}_{option}"
        for kind in ("kernel", "recurrent", "bias")
        for option in ("initializer", "regularizer")
    ),
)


@keras.saving.register_keras_serializable("tf_mtree")
class MTreeLSTM(Recursive):
    """`Recursive(MultiplicativeCell(...))`, with the arguments of both.

    >>> import tensorflow as tf
    >>> trees = {"parents": tf.ragged.constant([[1, -1]]), "relations": tf.constant([[2, 0]])}
    >>> MTreeLSTM(4, num_relations=3, return_sequences=True)(tf.ones([1, 2, 8]), trees).shape
    TensorShape([1, 2, 4])

    Args:
        units: The size of h and c.
        num_relations: How many relation ids there are. `None` reads the trees'
            `edge_features` in place of embeddings.
        relation_size: The size of the relation embeddings.
        **kwargs: The activations, initializers and regularizers of `cells.Cell`, and the
            arguments of `Recursive`.
    """

    def __init__(
        self, units: int, num_relations: int | None = None, relation_size: int = 100, **kwargs: Any
    ) -> None:
        options = {name: kwargs.pop(name) for name in _CELL_OPTIONS if name in kwargs}
        cell = MultiplicativeCell(
            units, num_relations, relation_size, dtype=kwargs.get("dtype"), name="cell", **options
        )
        super().__init__(cell, **kwargs)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        cell = config.pop("cell")["config"]
        names = ("units", "num_relations", "relation_size", *_CELL_OPTIONS)
        return {**config, **{name: cell[name] for name in names}}
