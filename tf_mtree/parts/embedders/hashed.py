"""Vectors for words by their hashes, so that two unknown words are still told apart."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.graph import on_host
from tf_mtree.errors import InputError
from tf_mtree.layers.embedding import Embedding
from tf_mtree.parts.embedders.base import WordEmbedder


@dataclass
class Hashed(WordEmbedder):
    """A table of `buckets` vectors of `size`, which start at random and need no vocabulary."""

    size: int
    buckets: int

    def adapt(self, data: Any) -> None:
        if data.vectors is not None:
            raise InputError("hashed words take no --vectors. Give --set word_buckets=0 with them.")

    def make_layer(self) -> "HashedEmbedding":
        return HashedEmbedding(self.buckets, self.size)


@keras.saving.register_keras_serializable("tf_mtree")
class HashedEmbedding(keras.layers.Layer):
    """Embeds each string as the row that its hash picks from a table of `[buckets, size]`."""

    reads_strings = True

    def __init__(self, buckets: int, size: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.buckets, self.size = buckets, size
        start = keras.initializers.RandomNormal(stddev=size**-0.5)
        self.embedding = Embedding(buckets, size, start, name="words")
        self.supports_jit = False

    def build(self, input_shape: Any) -> None:
        self.embedding.build(input_shape)

    def call(self, tokens: Any) -> tf.Tensor:
        with on_host():
            tokens = tokens.to_tensor() if isinstance(tokens, tf.RaggedTensor) else tokens
            ids = tf.strings.to_hash_bucket_fast(tokens, self.buckets)
        return self.embedding(ids)

    def compute_output_spec(self, tokens: Any) -> Any:
        return keras.KerasTensor((*tokens.shape, self.size), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"buckets": self.buckets, "size": self.size}
