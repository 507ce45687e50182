"""The one place where the flat settings become the options of a model's parts."""

import functools
from collections.abc import Callable
from typing import Any

from tf_mtree import cells
from tf_mtree.data.field_kinds import listed
from tf_mtree.embedders import Embedder, Features, Fields, Joined, Spelled, WordEmbedder, Words
from tf_mtree.errors import InputError
from tf_mtree.heads import LogScores, Matches, Vectors
from tf_mtree.heads.choices import Choices
from tf_mtree.heads.linear import classes_kept
from tf_mtree.heads.target import Target
from tf_mtree.model.network import Parts, answer_stages
from tf_mtree.part import fresh, restored
from tf_mtree.parts import comparison
from tf_mtree.parts.blend import Blend
from tf_mtree.parts.embedders.in_context import InContext
from tf_mtree.parts.embedders.tags import Tags
from tf_mtree.parts.embedders.worlds import Worlds, WorldsCell
from tf_mtree.parts.encoders.aligned import Aligned
from tf_mtree.parts.encoders.bag_of_words import BagOfWords
from tf_mtree.parts.encoders.base import Encoder
from tf_mtree.parts.encoders.committee import Committee
from tf_mtree.parts.encoders.lstm import Lstm
from tf_mtree.parts.encoders.tree import TreeEncoder
from tf_mtree.parts.raw_code import RefuseRawCode
from tf_mtree.parts.survey import Survey
from tf_mtree.parts.unit_vectors import vector_stages
from tf_mtree.recipes.settings import BASELINES, CHILD_SUM_CELLS, EDGE_VECTOR_CELLS, Settings

_SOLO = ("top_down", "attention", "sum_nodes", "worlds")
_UNIT_SCALE: dict[str, Any] = {
    "kernel_initializer": "lecun_uniform",
    "recurrent_initializer": "lecun_uniform",
    "unit_forget_bias": True,
}


def parts_for(settings: Settings, data: Survey, target: Target, objective: str) -> Parts:
    """New parts that have adapted to the data. A cell that was given as an object is itself."""
    embedder = _embedder(settings, data)
    _check(settings, data, target, embedder)
    encoder = _encoder(settings, data, target)
    for part in (embedder, encoder):
        part.adapt(data)
    vectors = functools.partial(vector_stages, members=settings.members)
    return Parts(
        embedder,
        encoder,
        target,
        top=vectors if isinstance(target.head, Vectors) else answer_stages,
        check=RefuseRawCode(settings.abstract_code == "bodies") if settings.abstract_code else None,
        compare=_comparison(settings) if data.layout.pair else None,
        hidden=settings.hidden,
        dropout=settings.dropout,
        teaches_nodes=settings.supervise_nodes and not target.per_node,
        sums_nodes=settings.sum_nodes,
        blend=_blend(settings, data, target, objective),
    )


def _words(settings: Settings, data: Survey) -> WordEmbedder:
    if settings.worlds:
        return Worlds(settings.embedding_size, settings.worlds)
    deviation = 1.0 if settings.initial_scale == "unit" else None
    options: Any = (settings.embedding_size, deviation, settings.tune_vectors)
    if settings.pieces or settings.word_dropout:
        return Spelled(*options, pieces=settings.pieces, word_dropout=settings.word_dropout)  # type: ignore[misc]
    return Words(*options)


# The names that `embedder` takes, each with whether "auto" uses it for some data.
EMBEDDERS: dict[str, tuple[Callable[[Settings, Survey], Embedder], Callable[[Survey], Any]]] = {
    "words": (_words, lambda data: data.words),
    "features": (lambda *_: Features(), lambda data: data.layout.features),
    "fields": (lambda settings, _: Fields(settings.embedding_size), lambda data: data.read_fields),
}


def _embedder(settings: Settings, data: Survey) -> Embedder:
    asked = settings.embedder
    if asked == "auto":
        parts = [make(settings, data) for make, applies in EMBEDDERS.values() if applies(data)]
        if not parts:
            names = listed([field.name for field in data.fields])
            cause = f"the trees have nothing to read but ids ({names})."
            raise InputError(f"{cause} Give them other fields, or name one in --keep-fields.")
    elif not isinstance(asked, str):
        parts = [fresh(restored(asked))]
    elif asked in EMBEDDERS:
        parts = [EMBEDDERS[asked][0](settings, data)]
    else:
        raise InputError(f"there is no embedder {asked!r}. Use auto, {', '.join(EMBEDDERS)}.")
    words = parts[0]
    if not isinstance(words, Embedder):
        raise InputError(f"embedder cannot be {words!r}. Subclass `mt.embedders.Embedder`.")
    if settings.word_lstm or settings.word_tags:
        if not isinstance(words, WordEmbedder):
            raise InputError("word_lstm and word_tags need an embedder of words. Leave them out.")
        parts[0] = InContext(words, settings.word_lstm) if settings.word_lstm else words
        parts[1:1] = [Tags(words)] * settings.word_tags
    return Joined(parts) if len(parts) > 1 else parts[0]


def _cell(settings: Settings, data: Survey, units: int) -> cells.Cell:
    if not isinstance(settings.cell, str):
        if not isinstance(cell := restored(settings.cell), cells.Cell):
            raise InputError(f"cell cannot be {cell!r}. Subclass `mt.cells.Cell`.")
        return cell
    relations = data.num_tokens if settings.parent_relations else data.num_relations
    sizes: Any = {
        "num_relations": None if data.layout.edge_features else relations,
        "relation_size": settings.relation_size,
    }
    kinds: dict[str, tuple[Any, dict[str, Any]]] = {
        "multiplicative": (cells.MultiplicativeCell, sizes),
        "additive": (cells.AdditiveCell, sizes),
        "child-sum": (cells.ChildSumCell, {}),
        "full": (cells.FullCell, {"num_relations": relations}),
        "nary-lstm": (cells.NaryLSTMCell, {"arity": settings.arity}),
        "tree-rnn": (cells.TreeRNNCell, {"arity": settings.arity}),
        "tree-rntn": (cells.TreeRNTNCell, {"arity": settings.arity}),
    }
    kind, options = kinds[settings.cell]
    if settings.worlds:
        kind, options = WorldsCell, options | {"worlds": settings.worlds}
    options |= _UNIT_SCALE if settings.initial_scale == "unit" else {}
    options |= {"saturation": settings.saturation} if settings.saturation else {}
    return kind(units, **options)


def _encoder(settings: Settings, data: Survey, target: Target) -> Encoder:
    rates: Any = {
        "dropout": settings.input_dropout,
        "recurrent_dropout": settings.recurrent_dropout,
    }
    if settings.cell == "bag-of-words":
        return BagOfWords()
    if settings.cell == "lstm":
        return Lstm(settings.units, settings.state, **rates)
    gives_inputs = bool(settings.attention or settings.sum_nodes)
    tree = TreeEncoder(
        functools.partial(_cell, settings, data, settings.units),
        state="h" if target.per_node else "node" if settings.supervise_nodes else settings.state,
        readout=settings.readout,
        top_down=settings.top_down,
        jit_compile=settings.xla,
        use_fused=settings.use_fused,
        parent_relations=settings.parent_relations,
        forget_bias=settings.forget_bias,
        scale_edges=settings.scale_edges,
        gives_nodes=gives_inputs or target.per_node or settings.supervise_nodes,
        gives_inputs=gives_inputs,
        **rates,
    )
    if not settings.attention:
        return Committee(tree, settings.members) if settings.members > 1 else tree
    second = (
        functools.partial(_cell, settings, data, settings.second_pass)
        if settings.second_pass
        else None
    )
    return Aligned(tree, settings.attention, settings.overlap, second)


def _comparison(settings: Settings) -> Callable[[Any, Any], Any]:
    hidden, name = settings.hidden, settings.comparison
    if settings.worlds:
        activation = "sigmoid" if name == "similarity" else "relu"
        options: Any = {"worlds": settings.worlds, "activation": activation}
        return functools.partial(comparison.by_worlds, hidden=hidden, **options)
    hidden = hidden or (settings.units if name == "tensor" else 0)
    return functools.partial(getattr(comparison, name), hidden=hidden)


def _blend(settings: Settings, data: Survey, target: Target, objective: str) -> Blend | None:
    thresholds = objective == "macro_f1"
    if not (
        isinstance(target.head, Choices) and (settings.calibrate or settings.bag or thresholds)
    ):
        return None
    is_read = settings.embedder in ("auto", "fields")
    fields = {field.name: field.kind for field in data.read_fields if is_read}
    buckets = 0 if target.per_node or not (data.words or fields) else settings.bag
    options: Any = {"words": bool(data.words), "fields": fields, "name": "blend"}
    options["code"] = bool(settings.abstract_code)
    options["classes_kept"] = classes_kept(len(target.head.names))
    return Blend(buckets, target.head.exclusive, thresholds, **options)


def _check(settings: Settings, data: Survey, target: Target, embedder: Embedder) -> None:
    """Refuses what a model could not do, or would ignore."""
    cell, layout = settings.cell, data.layout
    is_named, at_nodes = isinstance(cell, str), target.per_node or settings.supervise_nodes
    name = cell if is_named else "a cell that is given as an object"
    if layout.pair and at_nodes:
        raise InputError("labels on nodes need single trees, but these are pairs.")
    searches = isinstance(target.head, Vectors)
    if searches and (at_nodes or layout.pair != isinstance(target.head, Matches)):
        raise InputError("the head vectors takes whole single trees, and matches takes pairs.")
    if searches and settings.batch_size < 4:
        raise InputError("similarity compares the trees of a batch. Give a batch_size from 4.")
    if layout.edge_features and is_named and cell not in EDGE_VECTOR_CELLS:
        raise InputError(f"{cell} cannot read edge_features. Use multiplicative or additive.")
    if cell in BASELINES and (at_nodes or layout.features):
        raise InputError(f"{cell} reads words and labels whole sentences. Use a tree cell.")
    if cell == "tree-rntn" and settings.arity != 2:
        raise InputError("tree-rntn joins exactly two children. Leave arity at 2.")
    is_tree = cell not in BASELINES
    is_plain = isinstance(embedder, Worlds) and not (settings.top_down or settings.attention)
    is_plain = is_plain and not (settings.pieces or settings.word_dropout)
    needs = {
        "top_down": (is_tree, f"a tree cell, and not {name}"),
        "readout": (is_tree, f"a tree cell, and not {name}"),
        "saturation": (
            cell in (*CHILD_SUM_CELLS, "nary-lstm"),
            f"a Tree-LSTM cell, and not {name}",
        ),
        "forget_bias": (cell in CHILD_SUM_CELLS, f"a cell that sums children, not {name}"),
        "parent_relations": (
            cell in EDGE_VECTOR_CELLS and data.words and not layout.edge_features,
            "the multiplicative or additive cell, and trees with words and no edge_features",
        ),
        "attention": (is_tree and layout.pair and not searches, "labelled pairs and a tree cell"),
        "abstract_code": (not at_nodes, "one label for each tree, and none for its nodes"),
        "sum_nodes": (
            is_tree and isinstance(target.head, LogScores) and not (layout.pair or at_nodes),
            "head=log-scores, a tree cell, and one label for each single tree",
        ),
        "members": (
            is_tree and is_named and not (at_nodes or any(getattr(settings, n) for n in _SOLO)),
            f"a named tree cell, no labels on nodes, and none of {', '.join(_SOLO)}",
        ),
        "second_pass": (is_named, "a cell that is given by its name"),
        "worlds": (
            is_plain and layout.pair and cell == "multiplicative",
            "pairs of words and a plain multiplicative cell",
        ),
    }
    for setting, (holds, need) in needs.items():
        if not holds and getattr(settings, setting) != (off := getattr(Settings, setting)):
            raise InputError(f"{setting} needs {need}. Set it to {str(off).lower()}.")
