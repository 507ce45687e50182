"""From a batch of ids to one vector per tree, and one per node."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np

from tf_mtree import cells, layers
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.formats.formulas import CONNECTIVES
from tf_mtree.layers.vectorization import FIRST_WORD_ID
from tf_mtree.models.alignment import Alignment
from tf_mtree.models.settings import BASELINES, Settings
from tf_mtree.models.worlds import WorldEmbedding, WorldsCell

_UNIT_SCALE: dict[str, Any] = {
    "kernel_initializer": "lecun_uniform",
    "recurrent_initializer": "lecun_uniform",
    "unit_forget_bias": True,
}


@dataclass(frozen=True)
class Sources:
    """What the training data says about a model's inputs."""

    layout: Layout
    words: list[str]  # Empty for trees that have features alone.
    relations: list[str]
    vectors: np.ndarray | None = None  # A row per token id.
    feature_moments: tuple[np.ndarray, np.ndarray] | None = None  # Mean and variance.


class Encoded(NamedTuple):
    """What an encoder gives."""

    whole: Any  # A vector per tree.
    nodes: Any = None  # A vector per node.
    aligned: Any = None  # A vector per tree of a pair, which depends on the other tree too.


def _cell(settings: Settings, sources: Sources) -> cells.Cell:
    name, units = settings.cell, settings.units
    relations = None if sources.layout.edge_features else len(sources.relations) + 1
    start = _UNIT_SCALE if settings.initial_scale == "unit" else {}
    if settings.worlds:
        sizes = {"num_relations": relations, "relation_size": settings.relation_size}
        return WorldsCell(units, settings.worlds, **sizes, **start)
    if name in ("multiplicative", "additive"):
        kind = cells.MultiplicativeCell if name == "multiplicative" else cells.AdditiveCell
        return kind(units, relations, settings.relation_size, **start)
    if name == "child-sum":
        return cells.ChildSumCell(units, **start)
    if name == "full":
        return cells.FullCell(units, len(sources.relations) + 1, **start)
    ordered = {"tree-rnn": cells.TreeRNNCell, "tree-rntn": cells.TreeRNTNCell}
    return ordered.get(name, cells.NaryLSTMCell)(units, settings.arity, **start)


def _embedding(settings: Settings, sources: Sources) -> keras.layers.Layer:
    count = FIRST_WORD_ID + len(sources.words)
    if settings.worlds:
        fixed = [i for i, word in enumerate(sources.words, FIRST_WORD_ID) if word in CONNECTIVES]
        return WorldEmbedding(count, settings.embedding_size, settings.worlds, fixed)
    if sources.vectors is None:
        # Large enough that the words, and not the biases, decide the first states.
        deviation = 1.0 if settings.initial_scale == "unit" else settings.embedding_size**-0.5
        start = keras.initializers.RandomNormal(stddev=deviation)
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
    if settings.attention and (cell in BASELINES or not layout.pair):
        raise InputError("attention needs pairs and a tree cell. Set it to 0.")
    plain = _owns_embedding(settings, sources)
    if settings.worlds and not (plain and layout.pair and cell == "multiplicative"):
        raise InputError(
            "worlds needs pairs of words and a plain multiplicative cell. Set it to 0."
        )
    if settings.word_lstm and not sources.words:
        raise InputError("word_lstm needs words, and the trees have none. Set it to 0.")


def _owns_embedding(settings: Settings, sources: Sources) -> bool:
    """Whether nothing but one tree layer reads the word vectors."""
    others = sources.layout.features or settings.word_lstm or settings.top_down
    return not (others or settings.attention or settings.cell in BASELINES)


def encode(settings: Settings, sources: Sources, trees: Any, per_node: bool) -> Encoded:
    """The nodes' vectors are given only if `per_node`."""
    _check(settings, sources, per_node)
    ids = layers.TreeVectorization(vocabulary=sources.words, relations=sources.relations)(trees)
    embedding = _embedding(settings, sources) if sources.words else None
    owns_embedding = _owns_embedding(settings, sources)
    x = ids["tokens"]
    if not owns_embedding:
        x = _vectors(settings, sources, ids, embedding)
    if settings.cell == "bag-of-words":
        return Encoded(keras.layers.GlobalAveragePooling1D()(x, mask=_real(ids)))
    if settings.cell == "lstm":
        lstm = keras.layers.LSTM(
            settings.units,
            return_state=True,
            dropout=settings.input_dropout,
            recurrent_dropout=settings.recurrent_dropout,
        )
        return Encoded(lstm(x, mask=_real(ids))[1 if settings.state == "h" else 2])

    layer = layers.Recursive(
        _cell(settings, sources),
        embedding=embedding if owns_embedding else None,
        return_sequences=per_node or bool(settings.attention),
        return_state=True,
        readout=settings.readout,
        dropout=settings.input_dropout,
        recurrent_dropout=settings.recurrent_dropout,
        jit_compile=settings.xla,
        use_fused=settings.use_fused,
        name="tree",
    )
    output, *state = (layers.Bidirectional(layer) if settings.top_down else layer)(x, ids)
    parts = len(layer.cell.state_size)
    read = state[parts - 1 if settings.state == "c" and not per_node else 0 :: parts]
    whole = keras.layers.Concatenate()(read) if len(read) > 1 else read[0]
    if settings.attention:
        nodes = keras.layers.Concatenate()([x, output])
        return Encoded(whole, aligned=Alignment(settings.attention)(nodes, ids["length"]))
    return Encoded(whole, output if per_node else None)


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
