"""The bounded memory that the LSTM cells may keep."""

import math
from numbers import Real
from typing import Any

import tensorflow as tf


def gain(saturation: Any) -> float:
    """Returns `saturation` if a cell can take it, and refuses it otherwise."""
    if not (isinstance(saturation, Real) and 0 <= float(saturation) < math.inf):
        raise ValueError(
            f"`saturation` must be a number from 0. Received: saturation={saturation!r}"
        )
    return float(saturation)


def saturated(c: tf.Tensor, activation: Any, saturation: float) -> tuple[tf.Tensor, tf.Tensor]:
    """What the output gate reads of a memory, and what the parent gets."""
    if not saturation:
        return activation(c), c
    bounded = activation(saturation * c)
    return bounded, bounded
