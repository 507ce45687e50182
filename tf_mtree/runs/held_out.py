"""Reads a run's corpus again, and finds in it the examples that the run had on each side."""

import itertools
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tf_mtree.runs import folder as files
from tf_mtree.splits.split import Split
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import Example

log = logging.getLogger(__name__)


def examples_of_side(corpus: Corpus, split: Split, side: str) -> list[Example]:
    """Those of the stored `split`'s side, and in dev and test any new ones not trained on."""
    side = "train" if side == "dev" and split.fold_count else side
    examples = list(getattr(corpus, side))
    hashes, stored = split.key.of(examples), getattr(split, side)
    kept = np.isin(hashes, stored)
    if missing := np.count_nonzero(~np.isin(stored, hashes)):
        log.warning(f"The data has changed: {missing:,} of the run's {side} rows are gone.")
    if side != "train" and not kept.all():
        kept |= ~split.was_trained_on(examples)
    return list(itertools.compress(examples, kept))


def gives_stored_scores(
    folder: Path, corpus: Corpus, score: Callable[[list[Example]], dict[str, Any]]
) -> bool:
    """Whether the corpus's dev scores as the run's did, which no other rows would."""
    if not (path := folder / files.METRICS).exists():
        return False
    stored, found = files.read_json(path), score(corpus.dev)
    return stored["train_count"] == len(corpus.train) and all(
        math.isclose(found[name], stored["dev"][name], rel_tol=1e-4, abs_tol=1e-7)
        for name in stored["dev"].keys() & {"count", "accuracy", "loss", "mse"}
    )
