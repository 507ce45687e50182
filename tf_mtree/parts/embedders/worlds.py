"""A model made for logic: one small mTreeLSTM, run in many learned "worlds".

After the possible-worlds networks of Evans et al. (2018). Only the variables' embeddings differ
between worlds, and they are learned from the labels; no truth table is given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.multiplicative import MultiplicativeCell
from tf_mtree.formats.language.formulas import CONNECTIVES
from tf_mtree.layers.vectorization import FIRST_WORD_ID
from tf_mtree.parts.embedders.base import WordEmbedder


@dataclass
class Worlds(WordEmbedder):
    """A vector of `size` for each variable in each of `count` worlds, for `WorldsCell`."""

    size: int
    count: int

    def adapt(self, data: Any) -> None:
        self._tokens = data.num_tokens
        self._fixed = [i for i, word in enumerate(data.words, FIRST_WORD_ID) if word in CONNECTIVES]

    def make_layer(self) -> "WorldEmbedding":
        return WorldEmbedding(self._tokens, self.size, self.count, self._fixed)


@keras.saving.register_keras_serializable("tf_mtree")
class WorldEmbedding(keras.layers.Layer):
    """Gives `[ids, worlds * size]`. The ids in `fixed` have the same vector in every world."""

    def __init__(
        self, input_dim: int, size: int, worlds: int, fixed: Sequence[int], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.input_dim, self.size, self.worlds, self.fixed = input_dim, size, worlds, list(fixed)

    def build(self, input_shape: Any) -> None:
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(self.input_dim, self.worlds, self.size),
            initializer=keras.initializers.RandomNormal(stddev=1.0),
        )

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        is_fixed = tf.constant([id in self.fixed for id in range(self.input_dim)])
        table = tf.where(is_fixed[:, None, None], self.embeddings[:, :1], self.embeddings)
        return tf.gather(tf.reshape(table, [self.input_dim, -1]), ids)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*input_shape, self.worlds * self.size)

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("input_dim", "size", "worlds")}
        return {**super().get_config(), **own, "fixed": list(self.fixed)}


@keras.saving.register_keras_serializable("tf_mtree")
class WorldsCell(MultiplicativeCell):
    """`MultiplicativeCell` on `worlds` slices of the input at once, with one set of weights."""

    def __init__(self, units: int, worlds: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.worlds = worlds
        self.state_size = ((worlds, units),) * 2

    def build(self, input_shape: tuple[Any, ...]) -> None:
        super().build((None, input_shape[-1] // self.worlds))

    def project(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return super().project(tf.reshape(x, [-1, self.worlds, x.shape[-1] // self.worlds]))

    def edge_table(self, features: tf.Tensor | None) -> tf.Tensor:
        return super().edge_table(features)[:, None]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "worlds": self.worlds}
