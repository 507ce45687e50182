"""The base of the layers that take a batch's dict and return another."""

from types import SimpleNamespace
from typing import Any

import keras


class BatchLayer(keras.layers.Layer):
    """Can serve several models whose batches have different keys.

    Keras takes the size of `output` for that of every call's result, and finds a model
    disconnected if a call gave more. So here `output` is the largest result, not the first.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self._symbolic = SimpleNamespace(results=[])  # Out of sight of Keras' saving.

    def symbolic_call(self, *args: Any, **kwargs: Any) -> Any:
        self._symbolic.results.append(result := super().symbolic_call(*args, **kwargs))
        return result

    @property
    def output(self) -> Any:
        results = self._symbolic.results
        return max(results, key=lambda x: len(keras.tree.flatten(x))) if results else super().output
