"""One file that holds all that training needs to go on, as arrays by name."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tf_mtree import migrations
from tf_mtree.errors import InputError
from tf_mtree.runs.folder import replacing

_INTERVALS = "intervals/"


@dataclass
class Progress:
    """The epochs so far, the weights after the best of them, and what calibrates the intervals."""

    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: dict[str, np.ndarray] = field(default_factory=dict)
    for_intervals: dict[str, np.ndarray] = field(default_factory=dict)


def _state(network: Any, optimizer: Any) -> dict[str, Any]:
    variables = {f"model/{name}": v for name, v in (network.learned | network.seeds).items()}
    return variables | {
        f"optimizer/{name}": v for name, v in optimizer.state().items() if name != "decay"
    }


def save_checkpoint(path: Path, network: Any, optimizer: Any, progress: Progress) -> None:
    """Writes the state of a model's `Network` and its `FusedOptimizer`, and the progress."""
    notes = {"history": progress.history, "best_epoch": progress.best_epoch}
    notes |= {"format_version": migrations.FORMAT_VERSION, "swapped": optimizer.swapped}
    arrays = {name: variable.numpy() for name, variable in _state(network, optimizer).items()}
    arrays |= {f"best/{name}": weight for name, weight in progress.best_weights.items()}
    arrays |= {_INTERVALS + name: values for name, values in progress.for_intervals.items()}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, notes=json.dumps(notes), **arrays)


def load_checkpoint(path: Path, network: Any, optimizer: Any) -> Progress:
    """Sets that state, and returns the progress."""
    state = _state(network, optimizer)
    try:
        with np.load(path, allow_pickle=False) as file:
            notes, arrays = migrations.upgrade_checkpoint(dict(file), state, str(path))
        for name, variable in state.items():
            variable.assign(arrays[name])
        optimizer.swapped = notes["swapped"]
        best = {name: arrays[f"best/{name}"] for name in network.learned}
        kept = {
            k.removeprefix(_INTERVALS): v for k, v in arrays.items() if k.startswith(_INTERVALS)
        }
        return Progress(notes["history"], notes["best_epoch"], best, kept)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        cause = f"the checkpoint is damaged ({error}). Start again with --overwrite."
        raise InputError(cause, str(path)) from None
