"""Vectors for words by how they are written, so that rare and unknown ones have a meaning too."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.graph import on_host, take
from tf_mtree.layers.embedding import Embedding
from tf_mtree.layers.vectorization import FIRST_WORD_ID, UNKNOWN_ID, lookup_table
from tf_mtree.parts.embedders.words import Words

_LONGEST = 80  # Characters of a word that count; a string constant can be a whole page.


@keras.saving.register_keras_serializable("tf_mtree")
@dataclass
class Spelled(Words):
    """`Words`, plus vectors for their pieces, starts and endings.

    Args:
        pieces: How many hashed vectors those share; 0 for none.
        word_dropout: The chance that a rare word counts as unknown in a training batch.

    The other arguments are those of `Words`.
    """

    pieces: int = 8192
    word_dropout: float = 0.0

    def adapt(self, data: Any) -> None:
        super().adapt(data)
        self._words = data.words

    def make_layer(self) -> Any:
        return Spelling(super().make_layer(), self._words, self.pieces, self.word_dropout)


def pieces_of(words: tf.Tensor) -> tf.RaggedTensor:
    """`readLine` and `read_line` both give `read` and `line`."""
    words = tf.strings.substr(words, 0, _LONGEST, unit="UTF8_CHAR")
    parted = tf.strings.regex_replace(words, r"(\p{Ll})(\p{Lu})|[^\pL\pM\pN]+", r"\1 \2")
    return tf.strings.split(tf.strings.lower(parted, "utf-8"))


def _traits(words: tf.Tensor) -> list[tf.Tensor]:
    """A word's start, three endings, and the kind of its first character."""
    size, lower = tf.strings.length(words, "UTF8_CHAR"), tf.strings.lower(words, "utf-8")
    size = tf.minimum(size, tf.strings.length(lower, "UTF8_CHAR"))
    traits = [tf.strings.substr(lower, 0, 4, unit="UTF8_CHAR")]
    for count in (1, 2, 3):
        start = tf.maximum(size - count, 0)
        traits.append(tf.strings.substr(lower, start, size - start, unit="UTF8_CHAR"))
    kind = tf.strings.substr(words, 0, 1, unit="UTF8_CHAR")
    for pattern, name in ((r"\p{Lu}", "A"), (r"[\p{Ll}\p{Lo}]", "a"), (r"\pN", "0")):
        kind = tf.strings.regex_replace(kind, pattern, name)
    return [*traits, kind]


@keras.saving.register_keras_serializable("tf_mtree")
class Spelling(keras.layers.Layer):
    """Embeds strings: a word's own vector, plus those of its hashed pieces, start and endings.

    Args:
        embedding: The words' own vectors, by the ids of `TreeVectorization`.
        vocabulary: The words.
        buckets: How many vectors the pieces share; 0 for none.
        word_dropout: The share of a training batch's distinct words that count as unknown.
    """

    reads_strings = True

    def __init__(
        self,
        embedding: Embedding,
        vocabulary: Sequence[str],
        buckets: int,
        word_dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.embedding, self.buckets, self.word_dropout = embedding, buckets, word_dropout
        self.seed, self.seed_generator = seed, keras.random.SeedGenerator(seed)
        # A bucket that training never meets must add nothing.
        self.pieces = Embedding(max(buckets, 1), embedding.output_dim, "zeros", name="pieces")
        self.pieces.trainable = self.trainable and bool(buckets)
        self._words = dict.fromkeys(vocabulary).keys()
        self._table = lookup_table(vocabulary, UNKNOWN_ID)
        self._memory = SimpleNamespace(known=None)  # Out of sight of Keras' saving.
        self.supports_jit = False

    def build(self, input_shape: Any) -> None:
        for table in (self.embedding, self.pieces):
            table.build(input_shape)

    def call(self, tokens: Any, training: bool = False) -> tf.Tensor:
        with on_host():
            tokens = tokens.to_tensor() if isinstance(tokens, tf.RaggedTensor) else tokens
            # Padding may hold any bytes.
            words, rows = tf.unique(tf.reshape(tokens, [-1]))
            words = tf.strings.unicode_transcode(words, "UTF-8", "UTF-8")
            ids = own_ids = self._table.lookup(words)
            if training and self.word_dropout:
                # Frequent words are spared: dropping an operator would only change the answer.
                rank = tf.cast(ids - FIRST_WORD_ID, tf.float32)
                draws = keras.random.uniform(tf.shape(ids), seed=self.seed_generator)
                rate = self.word_dropout * tf.clip_by_value(rank / 500 - 0.2, 0, 1)
                ids = tf.where(draws < rate, UNKNOWN_ID, ids)
        vectors = self.embedding(ids)
        if self.buckets:
            vectors += self._recalled(words, own_ids) if training else self._spelled(words)
        found = take(vectors, tf.reshape(rows, tf.shape(tokens)))
        return tf.ensure_shape(found, self.compute_output_shape(tokens.shape))

    def _hashed(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The buckets of the words' pieces and traits, and the word of each."""
        pieces, traits, count = pieces_of(words), _traits(words), tf.size(words)
        named = [tf.strings.join([f"{i} ", trait]) for i, trait in enumerate(traits)]
        buckets = tf.strings.to_hash_bucket_fast(
            tf.concat([pieces.values, *named], 0), self.buckets
        )
        owner = [tf.cast(pieces.value_rowids(), tf.int32), tf.tile(tf.range(count), [len(traits)])]
        return buckets, tf.concat(owner, 0)

    def _by_word(self, words: tf.Tensor) -> tf.RaggedTensor:
        buckets, owner = self._hashed(words)
        order = tf.argsort(owner, stable=True)
        return tf.RaggedTensor.from_value_rowids(
            take(buckets, order), take(owner, order), tf.size(words), validate=False
        )

    def _spelled(self, words: tf.Tensor) -> tf.Tensor:
        with on_host():
            buckets, owner = self._hashed(words)
        return tf.math.unsorted_segment_sqrt_n(self.pieces(buckets), owner, tf.size(words))

    def _recalled(self, words: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """`_spelled` for training, with the vocabulary's words hashed once and then looked up."""
        if self._memory.known is None:
            with tf.init_scope(), on_host():
                self._memory.known = self._by_word(tf.constant(list(self._words), tf.string))
        with on_host():
            found = tf.cond(
                tf.reduce_all(ids >= FIRST_WORD_ID),
                lambda: tf.gather(self._memory.known, ids - FIRST_WORD_ID),
                lambda: self._by_word(words),
            )
            buckets = tf.sort(tf.unique(found.values).y)  # Each is read once, in the table's order.
            rows, owner = tf.searchsorted(buckets, found.values), found.value_rowids()
        return tf.sparse.segment_sqrt_n(self.pieces.rows(buckets), rows, owner)

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        return (*input_shape, self.embedding.output_dim)

    def compute_output_spec(self, tokens: Any, training: bool = False) -> Any:
        return keras.KerasTensor(self.compute_output_shape(tokens.shape), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("buckets", "word_dropout", "seed")}
        embedding = keras.saving.serialize_keras_object(self.embedding)
        return (
            super().get_config() | own | {"embedding": embedding, "vocabulary": list(self._words)}
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Spelling":
        return cls(
            **config | {"embedding": keras.saving.deserialize_keras_object(config["embedding"])}
        )
