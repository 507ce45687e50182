"""A table with a vector for each word."""

from dataclasses import dataclass
from typing import Any

import keras

from tf_mtree.layers import Embedding
from tf_mtree.parts.embedders.base import WordEmbedder


@keras.saving.register_keras_serializable("tf_mtree")
@dataclass
class Words(WordEmbedder):
    """A table that starts from the run's `vectors` if it has any, and else at random.

    Args:
        size: The size of vectors that start at random.
        deviation: The standard deviation of their entries. By default a vector has about the length
            1, so that the words, and not the biases, decide the first states.
        tune_vectors: Whether given vectors are trained.
    """

    size: int = 300
    deviation: float | None = None
    tune_vectors: bool = False

    def adapt(self, data: Any) -> None:
        self._count, self._given = data.num_tokens, data.vectors

    def make_layer(self) -> Embedding:
        if self._given is None:
            start = keras.initializers.RandomNormal(stddev=self.deviation or self.size**-0.5)
            return Embedding(self._count, self.size, start, name="words")
        options = {"weights": self._given, "trainable": self.tune_vectors}
        return Embedding(*self._given.shape, **options, name="words")
