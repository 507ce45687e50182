"""The requests that TF Serving runs when it loads a version. One that fails stops the load."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.protos import serialize
from tf_mtree.errors import InputError
from tf_mtree.exporting.signatures import Signatures, Tensors
from tf_mtree.exporting.tf_errors import cause_in

FILE = "assets.extra/tf_serving_warmup_requests"


def sample_request(
    specs: Mapping[str, tf.TensorSpec], sides: Iterable[str], values: Mapping[str, Any]
) -> Tensors:
    """A request with a tree of two nodes on each side. Inputs that `values` lacks are blank."""
    tensors = {}
    for key, spec in specs.items():
        shape = [1, *(2 if size is None else size for size in spec.shape[1:])]
        try:
            given = tf.constant(values[key], spec.dtype) if key in values else None
            tensors[key] = (
                tf.zeros(shape, spec.dtype) if given is None else tf.broadcast_to(given, shape)
            )
        except (TypeError, ValueError, tf.errors.InvalidArgumentError):
            cause = f"give one {spec.dtype.name} value, or values in the shape {shape[1:]}."
            raise InputError(cause, f"warmup[{key!r}]") from None
    for prefix in sides:
        tensors |= {prefix + "parents": tf.constant([[1, -1]]), prefix + "length": tf.constant([2])}
        if (key := prefix + "about") in tensors:  # Each span needs a node.
            tensors[key] = tf.ones_like(tensors[key])
    return tensors


def requests_for(signatures: Signatures, values: Mapping[str, Any]) -> dict[str, Tensors]:
    """A warm-up request for each signature, with these values by input."""
    known = sorted(signatures.requests["serve"].specs)
    if unknown := [key for key in values if key not in known]:
        raise InputError(f"the model has no input {unknown[0]!r}. Use one of {known}.", "warmup")
    # A pair model's `embed` takes one side.
    values = {key.removeprefix("a_"): value for key, value in values.items()} | dict(values)
    found = {
        name: sample_request(r.specs, r.sides, values) for name, r in signatures.requests.items()
    }
    found["serving_default"] = padded = found.pop("serve")
    columns = {key: np.ravel(tensor).tolist() for key, tensor in padded.items()}
    return found | {"examples": {"examples": tf.constant([serialize(columns)])}}


@contextlib.contextmanager
def _unoptimized() -> Iterator[None]:
    """Turns off graph optimisation, which would take as long as the rest of an export."""
    key, optimizer = "disable_meta_optimizer", tf.config.optimizer
    before = optimizer.get_experimental_options().get(key, False)
    optimizer.set_experimental_options({key: True})
    try:
        yield
    finally:
        optimizer.set_experimental_options({key: before})


def run(signatures: Signatures, requests: Mapping[str, Tensors]) -> None:
    """Runs the warm-up requests, and refuses a model that fails one."""
    with _unoptimized():
        for name, tensors in requests.items():
            if name == "serving_default" and "top" in requests:
                continue  # `top` runs that very graph, on the same request.
            try:
                signatures.functions[name](tensors["examples"] if name == "examples" else tensors)
            except tf.errors.OpError as error:
                raise InputError(
                    f"the model fails a warm-up request ({cause_in(error.message)}), so TF Serving "
                    "would not load it, and no version was added. That request has empty strings "
                    "and zeros. Give other values by input, as in warmup={'genre': 'news'}."
                ) from None


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field. Serving's own package would pin TensorFlow's version."""
    size, length = len(content), bytearray()
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def write(version: Path, name: str, requests: Mapping[str, Tensors]) -> None:
    """Writes a `PredictionLog` for each request."""
    with tf.io.TFRecordWriter(str(version / FILE)) as file:
        for signature, tensors in requests.items():
            model_spec = _field(1, name.encode()) + _field(3, signature.encode())
            request = _field(1, model_spec)
            for key, tensor in tensors.items():
                proto = tf.make_tensor_proto(tensor.numpy(), tensor.dtype).SerializeToString()
                request += _field(2, _field(1, key.encode()) + _field(2, proto))  # inputs
            file.write(_field(6, _field(1, request)))  # predict_log.request
