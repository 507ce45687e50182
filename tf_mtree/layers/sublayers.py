"""For layers that take other layers as arguments."""

from typing import Any

import keras


def freeze_with(owner: keras.layers.Layer, *parts: keras.layers.Layer | None) -> None:
    """Keras does not pass a constructor's `trainable=False` on to sublayers."""
    for part in parts:
        if part is not None and not owner.trainable:
            part.trainable = False


def serialize_layers(**layers: keras.layers.Layer | None) -> dict[str, Any]:
    """The entries of a config that hold layers."""
    return {name: keras.saving.serialize_keras_object(layer) for name, layer in layers.items()}


def with_layers(config: dict[str, Any], *names: str) -> dict[str, Any]:
    """A config in which those entries are layers again."""
    load = keras.saving.deserialize_keras_object
    return {key: load(value) if key in names else value for key, value in config.items()}
