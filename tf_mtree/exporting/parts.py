"""Finds the parts of a model that an export has to know of: tables, and layers that use cuDNN."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf


def _parts(model: keras.Model) -> list[Any]:
    """All that a model holds, at any depth. Keras has no public list of that."""
    found, pending = {}, [model]
    while pending:
        if id(part := pending.pop()) in found:
            continue
        found[id(part)] = part
        if isinstance(part, keras.Layer | tf.Module):
            pending += vars(part).values()
        elif isinstance(part, Mapping):
            pending += part.values()
        elif isinstance(part, list | tuple | set):
            pending += part
    return list(found.values())


def tables(model: keras.Model) -> list[Any]:
    """Keras' own search traces a subclassed model on floats, fails, and then finds none."""
    resource = tf.saved_model.experimental.TrackableResource
    return [part for part in _parts(model) if isinstance(part, resource)]


@contextlib.contextmanager
def without_cudnn(model: keras.Model) -> Iterator[None]:
    """Where Keras sees a GPU, its LSTM and GRU trace to an op that no CPU server can load."""
    layers = [part for part in _parts(model) if isinstance(part, keras.Layer)]
    before = [(layer, layer.use_cudnn) for layer in layers if hasattr(layer, "use_cudnn")]
    try:
        for layer, _ in before:
            layer.use_cudnn = False
        yield
    finally:
        for layer, setting in before:
            layer.use_cudnn = setting
