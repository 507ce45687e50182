"""The top of a model whose answer is each tree's unit vector."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.errors import InputError
from tf_mtree.heads.base import full_precision
from tf_mtree.layers import SplitPair
from tf_mtree.parts.comparison import through
from tf_mtree.parts.encoders.base import States
from tf_mtree.parts.top import ENCODING, Outputs, Top

# Added to each variance, as a share of their mean. The directions in which a few trees happen
# not to differ would otherwise decide everything.
_SHRINKAGE = 1.0


@keras.saving.register_keras_serializable("tf_mtree")
class Whitening(keras.layers.Layer):
    """Centres vectors, and damps the directions in which those of alike trees differ.

    No weight is trained by gradient, and before `fit_to` the layer changes nothing.
    """

    def build(self, input_shape: Any) -> None:
        size = input_shape[-1]
        self.centre = self.add_weight((size,), "zeros", trainable=False, name="moving_centre")
        self.kernel = self.add_weight(
            (size, size), "identity", trainable=False, name="moving_kernel"
        )

    def call(self, vectors: tf.Tensor) -> tf.Tensor:
        return tf.matmul(vectors - self.centre, self.kernel)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def fit_to(
        self, vectors: np.ndarray, differences: np.ndarray, shrinkage: float = _SHRINKAGE
    ) -> None:
        """Fits the layer to a sample of its inputs, and to the differences that it is to damp."""
        differences = differences.astype("float64")
        if not (np.isfinite(vectors).all() and differences.any()):
            return
        variances, axes = np.linalg.eigh(differences.T @ differences)
        factors = (variances / variances.mean() + shrinkage) ** -0.5
        self.centre.assign(vectors.mean(0))
        self.kernel.assign(axes * factors @ axes.T)


@dataclass
class VectorTop(Top):
    """Normalises and whitens the encoder's vectors, for a head that `gives_vectors`.

    The loss takes `[examples, members, size]`, so that each member learns for itself.

    Args:
        hidden: The size to which each member's vector is projected; 0 leaves it as it is.
        members: How many vectors the encoder gives side by side.
    """

    members: int = 1

    def adapt(self, data: Any) -> None:
        super().adapt(data)
        if self.labels_nodes or data.layout.pair != self.target.head.matches_pairs:
            raise InputError("the head vectors takes whole single trees, and matches takes pairs.")

    def outputs(self, inputs: Any, ids: Any, states: States) -> Outputs:
        full: Any = {"dtype": full_precision()}
        by_member, x = keras.layers.Reshape((self.members, -1), **full), states.whole
        if self.hidden:
            shape = (self.members, self.hidden)
            project = keras.layers.EinsumDense("bmd,mde->bme", shape, name="hidden")
            x = keras.layers.Flatten()(project(keras.layers.Reshape((self.members, -1))(x)))
        x = keras.layers.BatchNormalization(momentum=0.9, **full)(x)
        noise = [keras.layers.Dropout(self.dropout, **full)] if self.dropout else []
        loss_input = through([*noise, by_member, keras.layers.UnitNormalization(**full)], x)
        whitening = Whitening(name="whitening", **full)
        encoding = keras.layers.UnitNormalization(name=ENCODING, **full)(whitening(x))

        def by_example(trees: Any) -> Any:
            """A pair's two vectors end to end."""
            if not self.target.head.matches_pairs:
                return trees
            return keras.layers.Concatenate(**full)(list(SplitPair(**full)(trees)))

        answer = by_example(encoding)
        stages = {
            "answer": answer,
            "uncalibrated": answer,
            "encoding": encoding,
            "head_input": encoding,
            "loss_input": by_example(loss_input),
            "pooled": states.whole,
            "unwhitened": by_example(x),
        }
        return Outputs(stages, {"whitening": whitening})
