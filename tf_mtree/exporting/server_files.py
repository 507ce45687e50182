"""The two config files that TF Serving reads beside a model's versions."""

import json
from pathlib import Path

from tf_mtree import atomic, migrations
from tf_mtree.exporting.versions import CONFIGS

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


def write_configs(folder: Path, per_node: bool) -> None:
    """Writes `models.config` and `batching.config` in a folder, but keeps a user's edits."""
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
