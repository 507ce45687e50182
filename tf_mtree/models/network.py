"""Joins an encoder to a head, and gives the loss that trains it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import layers
from tf_mtree.data.inputs import Input
from tf_mtree.errors import InputError
from tf_mtree.models.comparison import Matching, TensorComparison
from tf_mtree.models.encoders import Sources, encode
from tf_mtree.models.predicting import TreeModel
from tf_mtree.models.settings import Settings
from tf_mtree.models.target import Target

ENCODING = "encoding"  # The layer whose output is each tree's vector.
_WORLD_UNITS = 16


class Network(NamedTuple):
    """Two views of the same weights."""

    model: keras.Model  # Gives probabilities, or scores on a last axis of 1. This is saved.
    trainee: keras.Model  # Gives what `loss` takes.
    loss: Callable[[Any, Any], Any]


def build_network(
    settings: Settings,
    sources: Sources,
    target: Target,
    score_moments: tuple[float, float] = (0, 1),
) -> Network:
    """`score_moments` are the mean and deviation of the training scores."""
    per_node = target.per_node or settings.supervise_nodes
    if per_node and sources.layout.pair:
        raise InputError("labels on nodes need single trees, but these are pairs.")
    inputs = Input(**vars(sources.layout))
    trees = layers.JoinPair()(inputs) if sources.layout.pair else inputs
    whole, nodes, aligned = encode(settings, sources, trees, per_node)
    whole = keras.layers.Identity(name=ENCODING)(whole)
    if aligned is not None:
        whole = keras.layers.Concatenate()([whole, aligned])

    head: list[keras.layers.Layer] = []
    if settings.dropout:
        whole, nodes = (
            x if x is None else keras.layers.Dropout(settings.dropout)(x) for x in (whole, nodes)
        )
    if sources.layout.pair:
        whole = _compare(settings, *layers.SplitPair()(whole))
    elif settings.hidden:
        head.append(keras.layers.Dense(settings.hidden, "relu", name="hidden"))
    points = np.arange(target.scale[0], target.scale[1] + 1.0) if target.scale else None
    loss: Callable[[Any, Any], Any]
    if target.labels is not None:
        head.append(keras.layers.Dense(len(target.labels), "softmax", name="output"))
        loss = keras.losses.sparse_categorical_crossentropy
    elif points is not None:
        head.append(keras.layers.Dense(len(points), "softmax", name="output"))
        loss = _spread_score_loss(points)
    else:
        mean, deviation = score_moments
        head += [keras.layers.Dense(1, name="output"), keras.layers.Rescaling(deviation, mean)]
        loss = _squared_error(deviation)

    def through_head(x: Any) -> Any:
        for layer in head:
            x = layer(x)
        return x

    taught = through_head(nodes if per_node else whole)
    output = through_head(whole) if per_node and not target.per_node else taught
    if points is not None:
        expectation = keras.layers.Dense(1, use_bias=False, trainable=False, name="expectation")
        output = expectation(output)
        expectation.kernel.assign(points[:, None])
    # A per-node model gives its trees' vectors too, or it could not serve them.
    outputs = [output, whole] if target.per_node else output
    return Network(TreeModel(inputs, outputs), keras.Model(inputs, taught), loss)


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


def _spread_score_loss(points: np.ndarray) -> Callable[[Any, Any], Any]:
    def divergence(scores: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        """KL against the score spread over its two neighbouring whole numbers."""
        spread = tf.nn.relu(1 - tf.abs(tf.reshape(scores, [-1, 1]) - points.astype("float32")))
        return keras.losses.kl_divergence(spread, probabilities)

    return divergence


def _squared_error(deviation: float) -> Callable[[Any, Any], Any]:
    def squared_error(scores: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
        predicted = predicted[..., 0]
        return tf.square((predicted - tf.reshape(scores, tf.shape(predicted))) / deviation)

    return squared_error


def count_parameters(model: keras.Model) -> int:
    """The trained numbers outside embedding tables."""
    weights = (w for w in model.trainable_weights if not w.name.endswith("embeddings"))
    return sum(int(np.prod(weight.shape)) for weight in weights)
