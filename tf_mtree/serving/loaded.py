"""Runs an export in this process, and answers as TF Serving's REST API does."""

import base64
import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.errors import InputError
from tf_mtree.exporting.tf_errors import cause_in
from tf_mtree.exporting.warmup import sample_request


def _as_json(name: str, values: np.ndarray) -> Any:
    """An output as the nested lists that TF Serving would send."""
    if values.dtype.kind == "f":  # By way of text, each number gets its shortest decimal.
        return values.astype(str).astype(float).tolist()
    if values.dtype != object:
        return values.tolist()
    if name.endswith("_bytes"):
        return np.frompyfunc(lambda x: {"b64": base64.b64encode(x).decode()}, 1, 1)(values).tolist()
    return np.frompyfunc(lambda x: x.decode(errors="replace"), 1, 1)(values).tolist()


class LoadedModel:
    """A version's `serving_default`. `sides` are its inputs' prefixes, such as `a_`."""

    def __init__(self, version: str, sides: Iterable[str]) -> None:
        try:
            self._loaded = tf.saved_model.load(version)  # It owns the variables.
        except (OSError, ValueError, tf.errors.OpError) as error:
            cause = f"the export cannot be loaded ({cause_in(str(error))}). Export the model again."
            raise InputError(cause, version) from None
        self._serve = self._loaded.signatures["serving_default"]
        self._specs = self._serve.structured_input_signature[1]
        # The first call optimises the graph, even if a strict model then refuses the blanks.
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            self._serve(**sample_request(self._specs, sides, {}))

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name, as nested lists."""
        return self._call(self._serve, inputs)

    def shares(self, inputs: Mapping[str, Any]) -> list[list[float]]:
        """The padded output of the signature `shares`."""
        return self._call(self._loaded.signatures["shares"], inputs)["shares"]

    def _call(self, signature: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
        tensors = {key: tf.constant(inputs[key], spec.dtype) for key, spec in self._specs.items()}
        try:
            outputs = signature(**tensors)
        except tf.errors.InvalidArgumentError as error:
            raise InputError(f"the model refuses it ({cause_in(error.message)}).") from None
        return {name: _as_json(name, output.numpy()) for name, output in outputs.items()}
