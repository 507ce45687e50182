"""Relations for trees that have none of their own."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tf_mtree")
class ParentRelations(keras.layers.Layer):
    """Labels each edge of a padded batch of ids with its parent's word. A root's label is 0.

    A node's word only adds to its gates, so it cannot flip the sign of what a child passes up.
    As the edge's relation, an operator can.
    """

    def call(self, ids: Mapping[str, Any]) -> dict[str, Any]:
        # Place 0 is for -1. The tree layer has the message for a parent that is out of range.
        words = tf.pad(ids["tokens"], [[0, 0], [1, 0]])

        def word_of(nodes: tf.Tensor) -> tf.Tensor:
            places = tf.clip_by_value(nodes + 1, 0, tf.shape(words)[1] - 1)
            return tf.gather(words, places, batch_dims=1)

        found = {"relations": word_of(ids["parents"])}
        if "extra_edges" in ids:
            found["extra_relations"] = word_of(ids["extra_edges"][..., 1])
        return {**ids, **found}

    def compute_output_spec(self, ids: Mapping[str, Any]) -> dict[str, Any]:
        return {name: keras.KerasTensor(spec.shape, spec.dtype) for name, spec in ids.items()}
