"""Which inputs a run trained on and which it held out, as hashes that outlive its files."""

import json
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tf_mtree import migrations
from tf_mtree.errors import InputError
from tf_mtree.splits.key import InputKey
from tf_mtree.trees.tree import Example

_ARRAYS = ("train", "dev", "test", "dev_rows", "folds")


@dataclass(frozen=True, eq=False)
class Split:
    """The hashes of a run's examples.

    Attributes:
        key: What made the hashes.
        train: The hash of each training example, in order; `dev` and `test` likewise.
        dev_rows: Where dev's examples stood in the training file, if they came from it.
        earlier: The hashes of what the runs before this one, by `init_from`, trained on. Each
            of those runs may have had a key of its own.
        is_complete: Whether all of those runs said what they trained on.
        folds: Each training example's fold, if the run has folds. It then has no `dev`.
    """

    key: InputKey
    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray
    dev_rows: np.ndarray
    earlier: Mapping[InputKey, np.ndarray] = field(default_factory=dict)
    is_complete: bool = True
    folds: np.ndarray = field(default_factory=lambda: np.zeros(0, "int32"))

    @property
    def fold_count(self) -> int:
        """How many folds the run has; 0 for none."""
        return int(self.folds.max(initial=-1)) + 1

    def folds_of(self, examples: Iterable[Example]) -> np.ndarray:
        """Returns the fold of each example's input, or -1 if it is in none."""
        known = dict(zip(self.train.tolist(), self.folds.tolist(), strict=False))
        return np.array([known.get(x, -1) for x in self.key.of(examples).tolist()], "int32")

    @property
    def trained(self) -> dict[InputKey, np.ndarray]:
        """The hashes of all that the model's weights have learned from, by their keys."""
        own = np.union1d(self.train, self.earlier.get(self.key, self.train))
        return {**self.earlier, self.key: own}

    def was_trained_on(self, examples: Iterable[Example]) -> np.ndarray:
        """Whether this run, or one before it, trained on each example's input."""
        return np.any([np.isin(key.of(examples), seen) for key, seen in self.trained.items()], 0)

    def held_out(self, hashes: np.ndarray) -> np.ndarray:
        """Whether each row of the training file, as that is now, belongs to this split's dev."""
        held, rows = np.zeros(len(hashes), bool), self.dev_rows[self.dev_rows < len(hashes)]
        if np.array_equal(hashes[rows], self.dev):
            held[rows] = True
            return held
        # The rows have moved, so any copies of an input that is on both sides will do.
        copies, counts = np.unique(self.dev[np.isin(self.dev, self.train)], return_counts=True)
        for copy, count in zip(copies, counts, strict=True):
            held[np.flatnonzero(hashes == copy)[:count]] = True
        return held | np.isin(hashes, np.setdiff1d(self.dev, self.train))

    def save(self, path: Path) -> None:
        """Writes a `.npz` file."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {f"earlier_{i}": hashes for i, hashes in enumerate(self.earlier.values())}
        keys = json.dumps([key.to_json() for key in (self.key, *self.earlier)])
        np.savez(path, **arrays, keys=keys, is_complete=self.is_complete)

    @classmethod
    def load(cls, path: Path) -> "Split":
        """Reads what `save` wrote."""
        try:
            with np.load(path, allow_pickle=False) as file:
                found = migrations.upgrade_split(dict(file))
            key, *others = map(InputKey.from_json, json.loads(str(found["keys"])))
            earlier = {other: found[f"earlier_{i}"] for i, other in enumerate(others)}
            arrays = {name: found[name] for name in _ARRAYS}
            return cls(key, **arrays, earlier=earlier, is_complete=bool(found["is_complete"]))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"the split is damaged ({error}). Restore it.", str(path)) from None
