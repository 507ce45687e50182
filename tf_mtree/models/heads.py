"""Joins a backbone to a head, and gives the loss that trains it."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import layers
from tf_mtree.data.inputs import Input
from tf_mtree.data.labels import Target
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.models.backbone import encode
from tf_mtree.models.blend import Blend
from tf_mtree.models.comparison import Matching, TensorComparison
from tf_mtree.models.settings import Settings
from tf_mtree.models.vocabulary import Vocabulary

ENCODING = "encoding"  # The layer whose output is each tree's vector.
_WORLD_UNITS = 16


def build_graph(
    settings: Settings, layout: Layout, vocabulary: Vocabulary, target: Target
) -> tuple[Any, Any]:
    """A model's inputs, and its outputs: probabilities, or scores on a last axis of 1."""
    if layout.pair and (target.per_node or settings.supervise_nodes):
        raise InputError("labels on nodes need single trees, but these are pairs.")
    inputs = Input(**vars(layout))
    trees = layers.JoinPair()(inputs) if layout.pair else inputs
    whole, nodes, aligned = encode(settings, layout, vocabulary, trees, target.per_node)
    whole = keras.layers.Identity(name=ENCODING)(whole)
    x = nodes if target.per_node else whole
    if aligned is not None:
        x = keras.layers.Concatenate()([x, aligned])
    if settings.dropout:
        x = keras.layers.Dropout(settings.dropout)(x)
    if layout.pair:
        x = _compare(settings, *layers.SplitPair()(x))
    elif settings.hidden:
        x = keras.layers.Dense(settings.hidden, "relu", name="hidden")(x)

    last = {"name": "output", "dtype": "float32"}  # Half precision is too coarse for a loss.
    if target.labels is not None:
        x = keras.layers.Dense(len(target.labels), "softmax", **last)(x)
        if settings.calibrate or settings.bag:
            buckets = 0 if target.per_node or not vocabulary.words else settings.bag
            x = Blend(buckets, name="blend")(x, inputs)
    elif target.scale:
        points = np.arange(target.scale[0], target.scale[1] + 1.0)
        mean = keras.layers.Dense(
            1, use_bias=False, trainable=False, **last | {"name": "expectation"}
        )
        x = mean(keras.layers.Dense(len(points), "softmax", **last)(x))
        mean.kernel.assign(points[:, None])
    else:
        rescale = keras.layers.Rescaling(*vocabulary.score_moments[::-1], dtype="float32")
        x = rescale(keras.layers.Dense(1, **last)(x))
    # A per-node model gives its trees' vectors too, or it could not serve them.
    return inputs, [x, whole] if target.per_node else x


def _compare(settings: Settings, a: Any, b: Any) -> Any:
    dense, hidden = keras.layers.Dense, settings.hidden
    if settings.worlds:
        by_world = [keras.layers.Reshape((settings.worlds, settings.units))(x) for x in (a, b)]
        x = dense(_WORLD_UNITS, "relu")(keras.layers.Concatenate()(by_world))
        x = keras.layers.GlobalMaxPooling1D()(x)
    elif settings.comparison == "tensor":
        x = TensorComparison(hidden or settings.units)(a, b)
        x = dense(hidden or settings.units, "tanh")(x)
        return dense(hidden or settings.units, "tanh")(x)
    else:
        x = Matching(symmetric=settings.comparison == "similarity")(a, b)
    activation = "sigmoid" if settings.comparison == "similarity" else "relu"
    return dense(hidden, activation, name="hidden")(x) if hidden else x


def head_layers(model: keras.Model) -> list[keras.Layer]:
    """The layers that read the encoding, up to the model's first output, in order."""
    reached, found = [model.get_layer(ENCODING).output], []
    if len(model.outputs) > 1:  # A per-node head reads the nodes.
        reached = [_node_vectors(model)]
    for layer in model.layers:
        if any(x is y for x in keras.tree.flatten(layer.input) for y in reached):
            reached += keras.tree.flatten(layer.output)
            found.append(layer)
    return found


def _node_vectors(model: keras.Model) -> Any:
    kinds = (layers.Recursive, layers.Bidirectional)
    return next(layer for layer in model.layers if isinstance(layer, kinds)).output[0]


def trainee(model: keras.Model, at_nodes: bool, spread: bool) -> keras.Model:
    """A view of the model's weights that gives what the loss takes.

    Args:
        model: On `build_graph`.
        at_nodes: Whether a head that answers at the root is put on every node.
        spread: Whether to stop at the probabilities of a scale's points, before their mean.
    """
    skipped = {"blend", "expectation"} if spread else {"blend"}
    if not at_nodes:
        after = [layer for layer in model.layers if layer.name in skipped]
        x = keras.tree.flatten(after[0].input)[0] if after else model.outputs[0]
        return keras.Model(model.input, x)
    x = _node_vectors(model)
    for layer in head_layers(model):
        x = x if layer.name in skipped else layer(x)
    return keras.Model(model.input, x)


@keras.saving.register_keras_serializable("tf_mtree")
class TaskLoss(keras.losses.Loss):
    """Cross-entropy; with `deviation` a scaled squared error; with `scale` a KL divergence."""

    def __init__(
        self,
        deviation: float | None = None,
        scale: list[int] | None = None,
        name: str = "loss",
        reduction: str = "sum_over_batch_size",
    ) -> None:
        super().__init__(name=name, reduction=reduction)
        self.deviation, self.scale = deviation, scale

    def call(self, y_true: Any, y_pred: Any) -> Any:
        if self.scale:  # Against the score spread over its two neighbouring whole numbers.
            points = np.arange(self.scale[0], self.scale[1] + 1, dtype="float32")
            spread = tf.nn.relu(1 - tf.abs(tf.reshape(y_true, [-1, 1]) - points))
            return keras.losses.kl_divergence(spread, y_pred)
        if self.deviation:
            predicted = y_pred[..., 0]
            return tf.square((predicted - tf.reshape(y_true, tf.shape(predicted))) / self.deviation)
        return keras.losses.sparse_categorical_crossentropy(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"deviation": self.deviation, "scale": self.scale}


def count_parameters(model: keras.Model) -> int:
    """The trained numbers outside embedding tables."""
    weights = (w for w in model.trainable_weights if not w.name.endswith("embeddings"))
    return sum(math.prod(weight.shape) for weight in weights)
