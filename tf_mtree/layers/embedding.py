"""An embedding whose gradient names each row once."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.graph import on_host


@keras.saving.register_keras_serializable("tf_mtree")
class Embedding(keras.layers.Embedding):
    """`keras.layers.Embedding`, safe to tune with any optimizer.

    The stock layer's gradient has one slice per occurrence of a word, and Keras' Adam and
    Adagrad treat each slice as the whole, so a repeated word takes too long a step. This layer
    sums the slices first. It also never reads the whole table, so its cost does not grow with
    the vocabulary.
    """

    def call(self, inputs: Any) -> Any:
        if isinstance(inputs, tf.RaggedTensor):
            return inputs.with_flat_values(self.call(inputs.flat_values))
        with on_host():
            words, rows = tf.unique(tf.reshape(tf.cast(inputs, tf.int32), [-1]))
            rows = tf.reshape(rows, tf.shape(inputs))
        # Reshaping makes the gradient of the vectors dense, which is what sums the repeats.
        found = tf.gather(tf.reshape(self.rows(words), [-1, self.output_dim]), rows)
        return tf.ensure_shape(found, [*inputs.shape, self.output_dim])

    def rows(self, words: tf.Tensor) -> tf.Tensor:
        """The vectors of ids that are all different."""
        table = self.embeddings
        return tf.cast(tf.gather(getattr(table, "value", table), words), self.compute_dtype)
