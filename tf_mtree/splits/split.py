"""Which inputs a run trained on and which it held out, as hashes that outlive its files."""

import functools
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.trees.keys import input_key
from tf_mtree.trees.tree import Example


def input_keys(examples: Iterable[Example]) -> np.ndarray:
    """`input_key` of each."""
    return np.fromiter(map(input_key, examples), np.uint64)


@dataclass(frozen=True, eq=False)
class Split:
    """The `input_key`s of a run's examples.

    Attributes:
        train: Of each training example, in order; `dev` and `test` likewise.
        earlier: Of what the runs before it, by `init_from`, trained on.
        is_complete: Whether all of those runs said what that was.
    """

    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray
    earlier: np.ndarray
    is_complete: bool

    @functools.cached_property
    def trained(self) -> np.ndarray:
        """All that the model's weights have learned from."""
        return np.union1d(self.train, self.earlier)

    def save(self, path: Path) -> None:
        """Writes a `.npz` file."""
        arrays = {name: getattr(self, name) for name in ("train", "dev", "test", "earlier")}
        np.savez(path, **arrays, is_complete=self.is_complete)

    @classmethod
    def load(cls, path: Path) -> "Split":
        """Reads what `save` wrote."""
        try:
            with np.load(path, allow_pickle=False) as found:
                arrays = {name: found[name] for name in ("train", "dev", "test", "earlier")}
                return cls(**arrays, is_complete=bool(found["is_complete"]))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"the split is damaged ({error}). Restore it.", str(path)) from None
