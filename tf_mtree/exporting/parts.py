"""Finds the parts of a model that an export has to know of: tables, and layers that use cuDNN."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.layers.contents import held_by


def tables(model: keras.Model) -> list[Any]:
    """Keras' own search traces a subclassed model on floats, fails, and then finds none."""
    resource = tf.saved_model.experimental.TrackableResource
    return held_by(model, resource)


@contextlib.contextmanager
def without_cudnn(model: keras.Model) -> Iterator[None]:
    """Where Keras sees a GPU, its LSTM and GRU trace to an op that no CPU server can load."""
    layers = held_by(model, keras.Layer)
    before = [(layer, layer.use_cudnn) for layer in layers if hasattr(layer, "use_cudnn")]
    try:
        for layer, _ in before:
            layer.use_cudnn = False
        yield
    finally:
        for layer, setting in before:
            layer.use_cudnn = setting
