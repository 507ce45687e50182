"""What TF Serving reads beside a model: warm-up requests, and its two config files."""

import json
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from tf_mtree import atomic, migrations
from tf_mtree.data.protos import serialize
from tf_mtree.serving.request import Request
from tf_mtree.serving.versions import CONFIGS

_QUEUE = """\
batch_timeout_micros { value: 1000 }
num_batch_threads { value: 4 }
max_enqueued_batches { value: %d }
pad_variable_length_inputs: true
"""
# The server pads what it joins, so it joins few rows. The queue holds two of the largest requests.
_SPLITTING = (
    """\
max_batch_size { value: 16384 }
enable_large_batch_splitting { value: true }
max_execution_batch_size { value: 64 }
"""
    + _QUEUE % 512
)
# The parts of a split request can come back in different widths, which the server cannot join.
_WHOLE = "max_batch_size { value: 1024 }\n" + _QUEUE % 100


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field. Serving's own package would pin TensorFlow's version."""
    size, length = len(content), bytearray()
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def _two_nodes(request: Request) -> dict[str, tf.Tensor]:
    """A request of one small tree."""
    tensors = {
        key: tf.zeros([1, *(2 if size is None else size for size in spec.shape[1:])], spec.dtype)
        for key, spec in request.specs.items()
    }
    for prefix in request.sides:
        tensors |= {prefix + "parents": tf.constant([[1, -1]]), prefix + "length": tf.constant([2])}
    return tensors


def write_warmup(version: Path, name: str, requests: Mapping[str, Request]) -> None:
    """Writes a `PredictionLog` for each signature."""
    logs = {key: _two_nodes(request) for key, request in requests.items()}
    logs["serving_default"] = padded = logs.pop("serve")
    columns = {key: tensor.numpy().ravel().tolist() for key, tensor in padded.items()}
    logs["examples"] = {"examples": tf.constant([serialize(columns)])}
    with tf.io.TFRecordWriter(str(version / "assets.extra" / "tf_serving_warmup_requests")) as file:
        for signature, tensors in logs.items():
            request = _field(
                1, _field(1, name.encode()) + _field(3, signature.encode())
            )  # model_spec
            for key, tensor in tensors.items():
                proto = tf.make_tensor_proto(tensor.numpy(), tensor.dtype).SerializeToString()
                request += _field(2, _field(1, key.encode()) + _field(2, proto))  # inputs
            file.write(_field(6, _field(1, request)))  # predict_log.request


def write_configs(folder: Path, per_node: bool) -> None:
    """Writes `models.config` and `batching.config` in a folder, unless they are the user's."""
    name = folder.resolve().name
    quoted = [json.dumps(text, ensure_ascii=False) for text in (name, f"/models/{name}")]
    models = (
        f"model_config_list {{\n  config {{\n    name: {quoted[0]}\n    base_path: {quoted[1]}\n"
        '    model_platform: "tensorflow"\n  }\n}\n'
    )
    for file, text in zip(CONFIGS, (models, _WHOLE if per_node else _SPLITTING), strict=True):
        path = folder / file
        ours = (_SPLITTING, _WHOLE, migrations.OUTDATED_BATCHING)
        if not path.exists() or path.read_text(encoding="utf-8", errors="replace") in ours:
            with atomic.replacing(path) as partial:  # One that was cut off would pass for theirs.
                partial.write_text(text, encoding="utf-8")
