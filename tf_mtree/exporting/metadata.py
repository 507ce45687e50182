"""What an export says of its origin: how well it scored, and what made it."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.formats.stored_reading import Reading
from tf_mtree.runs.folder import METRICS, is_finished, read_json
from tf_mtree.version import __version__


def scores_of(run: Path) -> dict[str, Any] | None:
    """A run's metrics, without the tables by class, or `None` if the run is unfinished."""
    if not is_finished(run):
        return None
    metrics = read_json(run / METRICS)
    whole = ("metric", "baselines", "test_baselines")
    return {key: metrics[key] for key in whole if key in metrics} | {
        split: {name: x for name, x in metrics[split].items() if not isinstance(x, dict | list)}
        for split in ("dev", "test")
        if metrics.get(split)
    }


def versions_of(reading: Reading) -> dict[str, Any]:
    """The versions of the packages, and of the models that parsed and encoded the training text."""
    versions = {"tf_mtree": __version__, "tensorflow": tf.__version__, "keras": keras.__version__}
    if reading.text_parser and (reading.raw_text or reading.parser_version):
        versions |= {"parser": reading.text_parser.name, "parser_model": reading.parser_version}
    if reading.encoder:
        versions |= {"encoder": reading.encoder, "encoder_revision": reading.encoder_revision}
    return versions
