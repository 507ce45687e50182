"""What TF Serving reads beside a model: warm-up requests, and its two config files."""

import json
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

_BATCHING = """\
max_batch_size { value: 64 }
batch_timeout_micros { value: 1000 }
num_batch_threads { value: 4 }
max_enqueued_batches { value: 100 }
pad_variable_length_inputs: true
"""


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field. Serving's own package would pin TensorFlow's version."""
    size, length = len(content), bytearray()
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def write_warmup(version: Path, name: str, requests: Mapping[str, Mapping[str, tf.Tensor]]) -> None:
    """Writes a `PredictionLog` for each signature's request."""
    with tf.io.TFRecordWriter(str(version / "assets.extra" / "tf_serving_warmup_requests")) as file:
        for signature, tensors in requests.items():
            request = _field(
                1, _field(1, name.encode()) + _field(3, signature.encode())
            )  # model_spec
            for key, tensor in tensors.items():
                proto = tf.make_tensor_proto(tensor.numpy(), tensor.dtype).SerializeToString()
                request += _field(2, _field(1, key.encode()) + _field(2, proto))  # inputs
            file.write(_field(6, _field(1, request)))  # predict_log.request


def write_configs(folder: Path) -> None:
    """Writes `models.config` and `batching.config`, unless the user has their own there."""
    name = folder.resolve().name
    quoted = [json.dumps(text, ensure_ascii=False) for text in (name, f"/models/{name}")]
    models = (
        f"model_config_list {{\n  config {{\n    name: {quoted[0]}\n    base_path: {quoted[1]}\n"
        '    model_platform: "tensorflow"\n  }\n}\n'
    )
    for file, text in (("models.config", models), ("batching.config", _BATCHING)):
        if not (folder / file).exists():
            (folder / file).write_text(text, encoding="utf-8")
