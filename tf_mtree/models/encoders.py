"""From a batch of ids to one vector per tree, and one per node."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from tf_mtree import cells, layers
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.formats.formulas import CONNECTIVES
from tf_mtree.layers.vectorization import FIRST_WORD_ID
from tf_mtree.models.settings import BASELINES, Settings
from tf_mtree.models.worlds import WorldEmbedding, WorldsCell


@dataclass(frozen=True)
class Sources:
    """What the training data says about a model's inputs."""

    layout: Layout
    words: list[str]  # Empty for trees that have features alone.
    relations: list[str]
    vectors: np.ndarray | None = None  # A row per token id.
    feature_moments: tuple[np.ndarray, np.ndarray] | None = None  # Mean and variance.


def _cell(settings: Settings, sources: Sources) -> cells.Cell:
    name, units = settings.cell, settings.units
    relations = None if sources.layout.edge_features else len(sources.relations) + 1
    if settings.worlds:
        sizes = {"num_relations": relations, "relation_size": settings.relation_size}
        return WorldsCell(units, settings.worlds, **sizes)
    if name in ("multiplicative", "additive"):
        kind = cells.MultiplicativeCell if name == "multiplicative" else cells.AdditiveCell
        return kind(units, relations, settings.relation_size)
    if name == "child-sum":
        return cells.ChildSumCell(units)
    if name == "full":
        return cells.FullCell(units, len(sources.relations) + 1)
    ordered = {"tree-rnn": cells.TreeRNNCell, "tree-rntn": cells.TreeRNTNCell}
    return ordered.get(name, cells.NaryLSTMCell)(units, settings.arity)


def _embedding(settings: Settings, sources: Sources) -> keras.layers.Layer:
    count = FIRST_WORD_ID + len(sources.words)
    if settings.worlds:
        fixed = [i for i, word in enumerate(sources.words, FIRST_WORD_ID) if word in CONNECTIVES]
        return WorldEmbedding(count, settings.embedding_size, settings.worlds, fixed)
    if sources.vectors is None:
        # Large enough that the words, and not the biases, decide the first states.
        start = keras.initializers.RandomNormal(stddev=settings.embedding_size**-0.5)
        return layers.Embedding(count, settings.embedding_size, start, name="words")
    size, tuned = sources.vectors.shape[1], settings.tune_vectors
    return layers.Embedding(count, size, weights=sources.vectors, trainable=tuned, name="words")


def _check(settings: Settings, sources: Sources, per_node: bool) -> None:
    layout, cell = sources.layout, settings.cell
    if layout.edge_features and cell not in ("multiplicative", "additive"):
        raise InputError(f"{cell} cannot read edge_features. Use multiplicative or additive.")
    if cell in BASELINES and (per_node or layout.features):
        raise InputError(f"{cell} reads words and labels whole sentences. Use a tree cell.")
    if cell == "tree-rntn" and settings.arity != 2:
        raise InputError("tree-rntn joins exactly two children. Leave arity at 2.")
    plain = not (layout.features or settings.word_lstm or settings.top_down)
    if settings.worlds and not (plain and layout.pair and cell == "multiplicative"):
        raise InputError(
            "worlds needs pairs of words and a plain multiplicative cell. Set it to 0."
        )
    if settings.word_lstm and not sources.words:
        raise InputError("word_lstm needs words, and the trees have none. Set it to 0.")


def encode(settings: Settings, sources: Sources, trees: Any, per_node: bool) -> tuple[Any, Any]:
    """Returns the trees' vectors and, if `per_node`, the nodes'."""
    _check(settings, sources, per_node)
    ids = layers.TreeVectorization(vocabulary=sources.words, relations=sources.relations)(trees)
    embedding = _embedding(settings, sources) if sources.words else None
    owns_embedding = not (
        settings.cell in BASELINES
        or sources.layout.features
        or settings.word_lstm
        or settings.top_down
    )
    x = ids["tokens"]
    if not owns_embedding:
        x = _vectors(settings, sources, ids, embedding)
    if settings.cell == "bag-of-words":
        return keras.layers.GlobalAveragePooling1D()(x, mask=_real(ids)), None
    if settings.cell == "lstm":
        lstm = keras.layers.LSTM(
            settings.units,
            return_state=True,
            dropout=settings.input_dropout,
            recurrent_dropout=settings.recurrent_dropout,
        )
        return lstm(x, mask=_real(ids))[1 if settings.state == "h" else 2], None

    layer = layers.Recursive(
        _cell(settings, sources),
        embedding=embedding if owns_embedding else None,
        return_sequences=per_node,
        return_state=True,
        readout=settings.readout,
        dropout=settings.input_dropout,
        recurrent_dropout=settings.recurrent_dropout,
        jit_compile=settings.xla,
        name="tree",
    )
    output, *state = (layers.Bidirectional(layer) if settings.top_down else layer)(x, ids)
    parts = len(layer.cell.state_size)
    read = state[parts - 1 if settings.state == "c" and not per_node else 0 :: parts]
    whole = keras.layers.Concatenate()(read) if len(read) > 1 else read[0]
    return whole, output if per_node else None


def _real(ids: Any) -> Any:
    return keras.ops.not_equal(ids["tokens"], 0)


def _vectors(settings: Settings, sources: Sources, ids: Any, embedding: Any) -> Any:
    parts = [] if embedding is None else [embedding(ids["tokens"])]
    if settings.word_lstm:
        lstm = keras.layers.LSTM(settings.word_lstm, return_sequences=True)
        parts.append(keras.layers.Bidirectional(lstm)(parts[0], mask=_real(ids)))
    if sources.feature_moments is not None:
        mean, variance = (moment.tolist() for moment in sources.feature_moments)
        parts.append(keras.layers.Normalization(mean=mean, variance=variance)(ids["features"]))
    return keras.layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
