"""What the training data says about a model's inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tf_mtree.data.field_kinds import ID, FieldKind
from tf_mtree.data.layout import Layout
from tf_mtree.data.packing import Packed
from tf_mtree.data.spool import Spool
from tf_mtree.errors import InputError
from tf_mtree.layers.vectorization import FIRST_WORD_ID
from tf_mtree.trees.tree import Example


@dataclass(frozen=True)
class TrainingData:
    """The training data's vocabularies and statistics, which a model's parts adapt to.

    It iterates over the training examples.
    """

    words: list[str]  # In the order of their ids. Empty for trees without words.
    relations: list[str]
    layout: Layout = field(default_factory=Layout)
    vectors: np.ndarray | None = None  # A row per token id.
    # The mean and the variance of `features` and of `edge_features`.
    moments: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    examples: Sequence[Example] = ()
    notes: Sequence[str] = ()  # For the user.
    fields: Sequence[FieldKind] = ()
    mean_nodes: float | None = None  # In a tree.
    folds: int = 0  # How many models stand side by side, as for folds; 0 for a single one.

    def __iter__(self) -> Iterator[Example]:
        return iter(self.examples)

    @property
    def read_fields(self) -> list[FieldKind]:
        """The fields that the model reads, which are all but the ids."""
        return [field for field in self.fields if field.kind != ID]

    @property
    def num_tokens(self) -> int:
        """How many token ids there are."""
        return FIRST_WORD_ID + len(self.words)

    @property
    def num_relations(self) -> int:
        """How many relation ids there are."""
        return len(self.relations) + 1


def summarize(
    train: Packed,
    others: Sequence[Packed] = (),
    look_up: Callable[[list[str]], Any] | None = None,
    seed: int = 0,
    known: TrainingData | None = None,
    whole: Packed | Spool | None = None,
) -> TrainingData:
    """Finds the vocabularies, the word vectors and the scales of the features.

    Args:
        train: The training examples, or a sample of them.
        others: Their words are known too if they have a vector, without being trained on.
        look_up: Reads the pretrained vectors of a list of words.
        seed: For the words that have no vector.
        known: That of the model to start from, whose ids and feature scales stay as they are.
        whole: Gives the words and relations, where `train` is a sample of it.
    """
    known, whole = known or TrainingData([], []), whole or train
    counts = whole.counted("tokens", "tags")
    by_count = sorted(counts, key=lambda word: (-counts[word], word))
    words = list(dict.fromkeys([*known.words, *by_count]))
    relations = sorted(whole.counted("relations", "extra_relations"))
    moments, matrix, notes = dict(known.moments), None, []
    for name in train.columns.keys() & {"features", "edge_features"}:
        rows = train.feature_sample() if name == "features" else train.columns[name][:-1]
        if name == "edge_features" and (has_edge := train.columns["parents"][:-1] >= 0).any():
            rows = rows[has_edge]  # A root's row stands for no edge.
        mean, variance = rows.mean(0, dtype=np.float64), rows.var(0, dtype=np.float64)
        moments.setdefault(name, (mean, np.where(variance > 0, variance, 1.0)))
    words = words if any(words) or not (train.layout.features or train.layout.fields) else []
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
    relations = list(dict.fromkeys(known.relations + relations))
    found = TrainingData(words, relations, train.layout, matrix, moments, notes=notes)
    return replace(found, mean_nodes=known.mean_nodes or float(train.counts["length"].mean()))
