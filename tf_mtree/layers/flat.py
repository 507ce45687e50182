"""Flat vectors: the nodes of all a batch's trees end to end, on which no layer meets padding."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.forest import Forest, refuse


def is_flat(vectors: Any) -> bool:
    """Whether a tensor of vectors is `[nodes, size]`, and not `[batch, nodes, size]`."""
    return len(vectors.shape) == 2


def require_vectors(shape: tuple[Any, ...], advice: str) -> None:
    """Refuses the shape of inputs that are no vectors for nodes, flat or by tree."""
    if len(shape) not in (2, 3) or (len(shape) == 2 and shape[-1] is None):
        raise ValueError(
            f"`inputs` must be [batch, nodes, size] vectors, or [nodes, size] ones as from "
            f"`FlattenNodes`. {advice} Received the shape {shape}."
        )


def flat_vectors(forest: Forest, vectors: Any) -> tf.Tensor:
    """Returns a row for each of the forest's nodes, from ragged, padded or flat vectors."""
    if not is_flat(vectors):
        return forest.nodes.flatten(vectors, "inputs")
    cause = "Flat `inputs` must have a row for each node. For ids, put an embedding in front."
    is_misfit = tf.executing_eagerly() and len(vectors) != forest.size
    if is_misfit or not vectors.dtype.is_floating:
        raise ValueError(f"{cause} Received {vectors.dtype.name} of the shape {vectors.shape}.")
    return refuse([tf.not_equal(tf.shape(vectors)[0], forest.size)], None, cause, vectors)


def laid_out_as(forest: Forest, flat: tf.Tensor, vectors: Any) -> Any:
    """Returns the nodes' rows ragged, padded or flat, as `vectors` is."""
    return flat if is_flat(vectors) else forest.nodes.unflatten(flat, vectors)


@keras.saving.register_keras_serializable("tf_mtree")
class FlattenNodes(keras.layers.Layer):
    """Turns ragged or padded `[batch, nodes, ...]` values into `[nodes, ...]`, tree after tree.

    The tree layers and `Readout` take flat vectors too, and give flat ones for nodes. So stock
    layers such as `Dense` can stand between them, and compute nothing for padding.

    >>> trees = {"parents": tf.ragged.constant([[1, -1], [-1]])}
    >>> FlattenNodes()(tf.constant([[5, 6], [7, 0]]), trees).numpy().tolist()
    [5, 6, 7]
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_masking = True
        self.supports_jit = False

    def build(self, inputs_shape: Any, trees_shape: Any) -> None:
        """There are no weights."""

    def call(self, inputs: Any, trees: Mapping[str, Any]) -> tf.Tensor:
        return Forest.of(trees).nodes.flatten(inputs, "inputs")

    def compute_output_spec(self, inputs: Any, trees: Any) -> Any:
        return keras.KerasTensor((None, *inputs.shape[2:]), inputs.dtype)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None


@keras.saving.register_keras_serializable("tf_mtree")
class PadNodes(keras.layers.Layer):
    """Turns flat `[nodes, size]` vectors into `[batch, nodes, size]`, padded with zeros.

    >>> trees = {"parents": tf.ragged.constant([[1, -1], [-1]])}
    >>> PadNodes()(tf.constant([[5.0], [6.0], [7.0]]), trees)[..., 0].numpy().tolist()
    [[5.0, 6.0], [7.0, 0.0]]
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_jit = False

    def build(self, inputs_shape: Any, trees_shape: Any) -> None:
        if len(inputs_shape) != 2:
            raise ValueError(f"`inputs` must be [nodes, size]. Received the shape {inputs_shape}.")

    def call(self, inputs: tf.Tensor, trees: Mapping[str, Any]) -> tf.Tensor:
        forest, parents = Forest.of(trees), trees["parents"]
        like = parents.to_tensor() if isinstance(parents, tf.RaggedTensor) else parents
        return forest.nodes.unflatten(flat_vectors(forest, inputs), like)

    def compute_output_spec(self, inputs: Any, trees: Any) -> Any:
        return keras.KerasTensor((*trees["parents"].shape, inputs.shape[-1]), inputs.dtype)
