"""The multiplicative Tree-LSTM as a ready layer."""

from typing import Any

import keras

from tf_mtree.cells.base import OPTIONS, cell_options
from tf_mtree.cells.multiplicative import MultiplicativeCell
from tf_mtree.layers.recursive import Recursive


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

    The other arguments are those of `cells.ChildSumCell` and of `Recursive`.
    """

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
        embedding: keras.layers.Layer | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        readout: str = "root",
        go_backwards: bool = False,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        share_subtrees: bool = True,
        jit_compile: bool = True,
        seed: int | None = None,
        use_fused: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        options: Any = cell_options(locals()) | {"dtype": kwargs.get("dtype"), "name": "cell"}
        super().__init__(
            MultiplicativeCell(
                units, num_relations, relation_size, saturation=saturation, **options
            ),
            embedding=embedding,
            return_sequences=return_sequences,
            return_state=return_state,
            readout=readout,
            go_backwards=go_backwards,
            dropout=dropout,
            recurrent_dropout=recurrent_dropout,
            share_subtrees=share_subtrees,
            jit_compile=jit_compile,
            seed=seed,
            use_fused=use_fused,
            **kwargs,
        )

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        cell = config.pop("cell")["config"]
        names = ("units", "num_relations", "relation_size", "saturation", *OPTIONS)
        return {**config, **{name: cell[name] for name in names}}
