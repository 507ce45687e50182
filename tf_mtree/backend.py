"""The check that Keras runs on TensorFlow, whose ops the layers are written in."""

import keras

from tf_mtree.errors import InputError


def require_tensorflow() -> None:
    """Refuses Keras' other backends, on which a layer would fail deep inside its first call."""
    if (backend := keras.config.backend()) != "tensorflow":
        raise InputError(
            f"Keras runs on {backend} here, and tf-mtree needs its TensorFlow backend. Set the "
            "environment variable KERAS_BACKEND=tensorflow before Keras is imported."
        )
