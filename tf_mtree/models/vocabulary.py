"""What the training data says about a model's inputs and outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_mtree.data.packing import Packed
from tf_mtree.data.spool import Spool
from tf_mtree.errors import InputError
from tf_mtree.layers.vectorization import FIRST_WORD_ID


@dataclass(frozen=True)
class Vocabulary:
    """The words and relations in id order, and the scales of the numbers."""

    words: list[str]  # Empty for trees that have features alone.
    relations: list[str]
    vectors: np.ndarray | None = None  # A row per token id.
    feature_moments: tuple[Any, Any] | None = None  # Mean and variance.
    score_moments: tuple[float, float] = (0.0, 1.0)  # Mean and deviation.
    notes: Sequence[str] = ()  # For the user.


def survey(
    train: Packed,
    others: Sequence[Packed] = (),
    look_up: Callable[[list[str]], Any] | None = None,
    seed: int = 0,
    known: Vocabulary | None = None,
    whole: Packed | Spool | None = None,
) -> Vocabulary:
    """Counts the training data.

    Args:
        train: With its labels.
        others: Their words are known too if they have a vector, without being trained on.
        look_up: Gives what `read_vectors` does for these words.
        seed: For the words that have no vector.
        known: An earlier model's, whose ids and feature scales stay as they are.
        whole: Gives the words and relations, where `train` is a sample of it.
    """
    known, whole = known or Vocabulary([], []), whole or train
    counts = whole.counted("tokens", "tags")
    by_count = sorted(counts, key=lambda word: (-counts[word], word))
    words = list(dict.fromkeys([*known.words, *by_count]))
    relations = sorted(whole.counted("relations", "extra_relations"))
    moments, matrix, scores = known.feature_moments, None, (0.0, 1.0)
    notes = []
    if train.layout.features:
        rows = train.columns["features"][:-1]
        mean, variance = rows.mean(0, dtype=np.float64), rows.var(0, dtype=np.float64)
        moments = moments or (mean, np.where(variance > 0, variance, 1.0))
        words = words if any(words) else []
    if words and look_up:
        unseen = {word for packed in others for word in packed.counted("tokens")} - set(words)
        found = look_up(words + sorted(unseen))
        if not (share := found.coverage(filter(None, counts.elements()))):
            raise InputError("no training word has a vector. Give vectors for the same language.")
        types = found.coverage(filter(None, words))
        notes.append(f"Vectors cover {share:.1%} of tokens and {types:.1%} of words.")
        words = list(dict.fromkeys([*words, *found.vectors]))
        matrix = np.pad(found.matrix(words, seed), [(FIRST_WORD_ID, 0), (0, 0)])
    elif words and not known.words:
        notes.append("No --vectors: the embeddings start random.")
    if train.target and train.target.labels is None:
        truth, given = train.truth()
        scores = (
            float(truth[given].mean(dtype="float64")),
            float(truth[given].std(dtype="float64")) or 1.0,
        )
    return Vocabulary(
        words, list(dict.fromkeys(known.relations + relations)), matrix, moments, scores, notes
    )
