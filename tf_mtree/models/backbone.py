"""From a batch of ids to one vector per tree, and one per node."""

from dataclasses import replace
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_mtree import cells, layers
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.formats.language.formulas import CONNECTIVES
from tf_mtree.layers.vectorization import FIRST_WORD_ID
from tf_mtree.models.alignment import Alignment, Overlap
from tf_mtree.models.relations import ParentRelations
from tf_mtree.models.settings import BASELINES, CHILD_SUM_CELLS, EDGE_VECTOR_CELLS, Settings
from tf_mtree.models.spelling import Spelling
from tf_mtree.models.vocabulary import Vocabulary
from tf_mtree.models.worlds import WorldEmbedding, WorldsCell

SECOND_PASS = "second_pass"  # The name of the layer that composes a pair's aligned nodes.
_UNIT_SCALE: dict[str, Any] = {
    "kernel_initializer": "lecun_uniform",
    "recurrent_initializer": "lecun_uniform",
    "unit_forget_bias": True,
}


class Encoded(NamedTuple):
    """What an encoder gives."""

    whole: Any  # A vector per tree.
    nodes: Any = None  # A vector per node.
    aligned: Any = None  # A vector per tree of a pair, which depends on the other tree too.


def _cell(settings: Settings, layout: Layout, vocabulary: Vocabulary) -> cells.Cell:
    name, units = settings.cell, settings.units
    relations = None if layout.edge_features else len(vocabulary.relations) + 1
    relations = FIRST_WORD_ID + len(vocabulary.words) if settings.parent_relations else relations
    start = _UNIT_SCALE if settings.initial_scale == "unit" else {}
    start = start | {"saturation": settings.saturation} if settings.saturation else start
    if settings.worlds:
        sizes = {"num_relations": relations, "relation_size": settings.relation_size}
        return WorldsCell(units, settings.worlds, **sizes, **start)
    if name in EDGE_VECTOR_CELLS:
        kind = cells.MultiplicativeCell if name == "multiplicative" else cells.AdditiveCell
        return kind(units, relations, settings.relation_size, **start)
    if name == "child-sum":
        return cells.ChildSumCell(units, **start)
    if name == "full":
        return cells.FullCell(units, len(vocabulary.relations) + 1, **start)
    ordered = {"tree-rnn": cells.TreeRNNCell, "tree-rntn": cells.TreeRNTNCell}
    return ordered.get(name, cells.NaryLSTMCell)(units, settings.arity, **start)


def _embedding(settings: Settings, vocabulary: Vocabulary) -> keras.layers.Layer:
    count = FIRST_WORD_ID + len(vocabulary.words)
    if settings.worlds:
        fixed = [i for i, word in enumerate(vocabulary.words, FIRST_WORD_ID) if word in CONNECTIVES]
        return WorldEmbedding(count, settings.embedding_size, settings.worlds, fixed)
    if vocabulary.vectors is None:
        # Large enough that the words, and not the biases, decide the first states.
        deviation = 1.0 if settings.initial_scale == "unit" else settings.embedding_size**-0.5
        start = keras.initializers.RandomNormal(stddev=deviation)
        return layers.Embedding(count, settings.embedding_size, start, name="words")
    size, tuned = vocabulary.vectors.shape[1], settings.tune_vectors
    return layers.Embedding(count, size, weights=vocabulary.vectors, trainable=tuned, name="words")


def _check(settings: Settings, layout: Layout, vocabulary: Vocabulary, per_node: bool) -> None:
    cell = settings.cell
    if layout.edge_features and cell not in EDGE_VECTOR_CELLS:
        raise InputError(f"{cell} cannot read edge_features. Use multiplicative or additive.")
    if cell in BASELINES and (per_node or layout.features):
        raise InputError(f"{cell} reads words and labels whole sentences. Use a tree cell.")
    if cell == "tree-rntn" and settings.arity != 2:
        raise InputError("tree-rntn joins exactly two children. Leave arity at 2.")
    if settings.saturation and cell not in (*CHILD_SUM_CELLS, "nary-lstm"):
        raise InputError(f"saturation needs a Tree-LSTM cell, and not {cell}. Set it to 0.")
    if settings.forget_bias and cell not in CHILD_SUM_CELLS:
        raise InputError(f"forget_bias needs a cell that sums children, not {cell}. Set it to 0.")
    if settings.parent_relations and (layout.edge_features or cell not in EDGE_VECTOR_CELLS):
        raise InputError(
            "parent_relations needs the multiplicative or additive cell, and trees without "
            "edge_features. Set it to false."
        )
    if settings.attention and (cell in BASELINES or not layout.pair):
        raise InputError("attention needs pairs and a tree cell. Set it to 0.")
    plain = _owns_embedding(settings, layout) and not _spells(settings)
    if settings.worlds and not (plain and layout.pair and cell == "multiplicative"):
        raise InputError(
            "worlds needs pairs of words and a plain multiplicative cell. Set it to 0."
        )
    for name in ("word_lstm", "word_tags", "parent_relations") if not vocabulary.words else ():
        if getattr(settings, name):
            raise InputError(f"{name} needs words, and the trees have none. Leave it out.")


def _owns_embedding(settings: Settings, layout: Layout) -> bool:
    """Whether nothing but one tree layer reads the word vectors."""
    others = layout.features or layout.tags or settings.word_lstm or settings.top_down
    return not (others or settings.attention or settings.cell in BASELINES)


def _spells(settings: Settings) -> bool:
    return bool(settings.pieces or settings.word_dropout)


def encode(
    settings: Settings, layout: Layout, vocabulary: Vocabulary, trees: Any, per_node: bool
) -> Encoded:
    """The nodes' vectors are given only where the head or the loss reads them."""
    at_nodes = per_node or settings.supervise_nodes
    _check(settings, layout, vocabulary, at_nodes)
    ids = layers.TreeVectorization(vocabulary=vocabulary.words, relations=vocabulary.relations)(
        trees
    )
    ids = ParentRelations()(ids) if settings.parent_relations else ids
    embedding = _embedding(settings, vocabulary) if vocabulary.words else None
    owned, read = _owns_embedding(settings, layout), ids
    if embedding is not None and _spells(settings):
        embedding = Spelling(embedding, vocabulary.words, settings.pieces, settings.word_dropout)
        owned, read = owned and not at_nodes, trees  # Ragged strings would give ragged nodes.
    x = read["tokens"] if owned else _vectors(settings, vocabulary, read, ids, embedding)
    if settings.cell == "bag-of-words":
        return Encoded(keras.layers.GlobalAveragePooling1D()(x, mask=_real(ids)))
    if settings.cell == "lstm":
        lstm = keras.layers.LSTM(
            settings.units,
            return_state=True,
            dropout=settings.input_dropout,
            recurrent_dropout=settings.recurrent_dropout,
        )
        return Encoded(ending_mask(lstm)(x, mask=_real(ids))[1 if settings.state == "h" else 2])

    layer = layers.Recursive(
        _cell(settings, layout, vocabulary),
        embedding=embedding if owned else None,
        return_sequences=at_nodes or bool(settings.attention),
        return_state=True,
        readout=settings.readout,
        dropout=settings.input_dropout,
        recurrent_dropout=settings.recurrent_dropout,
        jit_compile=settings.xla,
        use_fused=settings.use_fused,
        name="tree",
    )
    passes = layers.Bidirectional(layer) if settings.top_down else layer
    output, *state = passes(x, ids)
    for weight in passes.weights if settings.forget_bias else ():
        if weight.name == "forget_bias":
            weight.assign(weight + settings.forget_bias)
    if settings.supervise_nodes and not per_node:
        return Encoded(Root()(output, ids["parents"]), output)
    parts = len(layer.cell.state_size)
    read = state[parts - 1 if settings.state == "c" and not per_node else 0 :: parts]
    whole = keras.layers.Concatenate()(read) if len(read) > 1 else read[0]
    if settings.attention:
        return Encoded(whole, aligned=_aligned(settings, layout, vocabulary, [x, output], ids))
    return Encoded(whole, output if per_node else None)


def _aligned(
    settings: Settings, layout: Layout, vocabulary: Vocabulary, parts: list[Any], ids: Any
) -> Any:
    marks = [Overlap()(ids["tokens"])] if settings.overlap else []
    nodes = keras.layers.Concatenate()([*parts, *marks])
    aligned = Alignment(settings.attention, not settings.second_pass)(nodes, ids["length"])
    if not settings.second_pass:
        return aligned
    return layers.Recursive(
        _cell(replace(settings, units=settings.second_pass), layout, vocabulary),
        readout="root+max",
        jit_compile=settings.xla,
        use_fused=settings.use_fused,
        name=SECOND_PASS,
    )(aligned, ids)


@keras.saving.register_keras_serializable("tf_mtree")
class Root(keras.layers.Layer):
    """Takes each tree's root from padded nodes: the vector that a head trained on nodes knows."""

    def call(self, nodes: tf.Tensor, parents: tf.Tensor) -> tf.Tensor:
        # Padding comes last, so the first -1 is the root's.
        first = tf.where(tf.equal(parents, -1), tf.range(tf.shape(parents)[1]), 2**30)
        return tf.gather(nodes, tf.reduce_min(first, 1), batch_dims=1)

    def compute_output_shape(self, nodes_shape: Any, parents_shape: Any) -> tuple[Any, ...]:
        return (nodes_shape[0], nodes_shape[2])


def ending_mask(layer: Any) -> Any:
    """Keras' recurrent layers honour a mask and pass none on, but from 3.16 they warn of that."""
    if isinstance(layer, keras.layers.Bidirectional | keras.layers.RNN):
        for each in (
            layer,
            *(getattr(layer, f"{way}_layer", layer) for way in ("forward", "backward")),
        ):
            each.supports_masking, each.compute_mask = True, lambda *_: None
    return layer


def _real(ids: Any) -> Any:
    return keras.ops.not_equal(ids["tokens"], 0)


def _vectors(
    settings: Settings, vocabulary: Vocabulary, read: Any, ids: Any, embedding: Any
) -> Any:
    parts = [] if embedding is None else [embedding(read["tokens"])]
    if settings.word_lstm:
        lstm = keras.layers.LSTM(settings.word_lstm, return_sequences=True)
        parts.append(ending_mask(keras.layers.Bidirectional(lstm))(parts[0], mask=_real(ids)))
    if settings.word_tags:
        parts.append(embedding(read["tags"]))
    if vocabulary.feature_moments is not None:
        mean, variance = (moment.tolist() for moment in vocabulary.feature_moments)
        parts.append(keras.layers.Normalization(mean=mean, variance=variance)(ids["features"]))
    return keras.layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
