"""One file that holds all that training needs to go on."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.runs.folder import replacing


@dataclass
class Progress:
    """The epochs so far, and the weights after the best of them."""

    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: list[np.ndarray] = field(default_factory=list)


def save_checkpoint(path: Path, variables: Sequence[Any], progress: Progress) -> None:
    """Writes the variables' values and the progress."""
    notes = json.dumps({"history": progress.history, "best_epoch": progress.best_epoch})
    arrays: dict[str, Any] = {f"now_{i}": variable.numpy() for i, variable in enumerate(variables)}
    arrays |= {f"best_{i}": weight for i, weight in enumerate(progress.best_weights)}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, notes=notes, **arrays)


def load_checkpoint(path: Path, variables: Sequence[Any]) -> Progress:
    """Sets the variables and returns the progress."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            for i, variable in enumerate(variables):
                variable.assign(arrays[f"now_{i}"])
            count = sum(name.startswith("best_") for name in arrays)
            weights = [arrays[f"best_{i}"] for i in range(count)]
            return Progress(**json.loads(str(arrays["notes"])), best_weights=weights)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        cause = f"the checkpoint is damaged ({error}). Start again with --overwrite."
        raise InputError(cause, str(path)) from None
