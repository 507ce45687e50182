"""Lists what a Keras model holds at any depth, for which Keras has no public method."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf


def held_by(model: keras.Model, kind: type) -> list[Any]:
    """Returns the objects of a kind among a model's attributes, and among those of its layers."""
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
    return [part for part in found.values() if isinstance(part, kind)]
