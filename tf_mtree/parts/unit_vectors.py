"""The top of a model whose answer is each tree's unit vector."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.heads.base import full_precision
from tf_mtree.layers import SplitPair
from tf_mtree.model.network import ENCODING, WHITENING, Parts
from tf_mtree.parts.comparison import through
from tf_mtree.parts.encoders.base import Encoded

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

    def fit_to(self, vectors: np.ndarray, differences: np.ndarray) -> None:
        """Takes some of the layer's inputs, and the differences between those of alike trees."""
        differences = differences.astype("float64")
        if not (np.isfinite(vectors).all() and differences.any()):
            return
        variances, axes = np.linalg.eigh(differences.T @ differences)
        factors = (variances / variances.mean() + _SHRINKAGE) ** -0.5
        self.centre.assign(vectors.mean(0))
        self.kernel.assign(axes * factors @ axes.T)


def vector_stages(
    parts: Parts, inputs: Any, ids: Any, encoded: Encoded, members: int
) -> dict[str, Any]:
    """The stage `taught` is `[examples, members, size]`, so that each member learns for itself.

    Where `parts.hidden` is not 0, the answer is projected to so many numbers for each member.
    """
    full: Any = {"dtype": full_precision()}
    apart = keras.layers.Reshape((members, -1), **full)
    shape = (members, parts.hidden)
    project = (
        keras.layers.EinsumDense("bmd,mde->bme", shape, name="hidden") if parts.hidden else None
    )
    chain = (
        [keras.layers.Reshape((members, -1)), project, keras.layers.Flatten()] if project else []
    )
    read = through([*chain, keras.layers.BatchNormalization(momentum=0.9, **full)], encoded.whole)
    noise = [keras.layers.Dropout(parts.dropout, **full)] if parts.dropout else []
    taught = through([*noise, apart, keras.layers.UnitNormalization(**full)], read)
    unit = keras.layers.UnitNormalization(name=ENCODING, **full)
    encoding = unit(Whitening(name=WHITENING, **full)(read))

    def by_example(x: Any) -> Any:
        return keras.layers.Concatenate(**full)(list(SplitPair(**full)(x))) if "a" in inputs else x

    answer = by_example(encoding)
    stages = {"answer": answer, "encoding": encoding, "plain": answer, "read": encoding}
    return stages | {
        "taught": by_example(taught),
        "pooled": encoded.whole,
        "unwhitened": by_example(read),
    }
