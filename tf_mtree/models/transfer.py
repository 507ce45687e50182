"""Starts a model from the weights of another."""

from collections.abc import Iterable

import keras
import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.layers import TreeVectorization
from tf_mtree.models.alignment import Alignment
from tf_mtree.models.backbone import SECOND_PASS
from tf_mtree.models.heads import head_layers
from tf_mtree.models.vocabulary import Vocabulary

# The axis at whose end new words and relations are added.
_GROWS = {"embeddings": 0, "relation_embeddings": 0, "W_hh": 1}


def vocabulary_of(model: keras.Model) -> Vocabulary:
    """The words, relations and feature scales of a task's model."""
    kinds = {type(layer): layer for layer in model.layers}
    vectorize, scales = kinds[TreeVectorization], kinds.get(keras.layers.Normalization)
    moments = scales and (np.array(scales.input_mean), np.array(scales.input_variance))
    return Vocabulary(vectorize.get_vocabulary(False), vectorize.get_relations(), None, moments)


def word_table(model: keras.Model) -> keras.Variable | None:
    """The words' own vectors, if the model has any."""
    return next((w for w in model.weights if w.path.endswith("words/embeddings")), None)


def _weights(layers: Iterable[keras.Layer]) -> list[keras.Variable]:
    # A layer's own order depends on which of its weights are frozen.
    kept = (layer for layer in layers if layer.name != "blend")
    found = [w for layer in kept for w in sorted(layer.weights, key=lambda w: w.name)]
    # The tables come last, since in one model the tree layer owns them and in another it does not.
    return sorted(found, key=lambda w: w.path.split("/")[-2:] if w.name == "embeddings" else [])


def _unmatched(source: keras.Model, model: keras.Model) -> list[keras.Layer]:
    """The layers that align a pair's trees, unless both models have them in the same sizes."""
    old, new = (
        [x for x in each.layers if isinstance(x, Alignment) or x.name == SECOND_PASS]
        for each in (source, model)
    )
    before, after = (
        [w.shape for w in _weights(side) if w.name not in _GROWS] for side in (old, new)
    )
    return [] if before == after else old + new


def transfer(source: keras.Model, model: keras.Model, with_head: bool) -> None:
    """Copies the backbone, and what fits of the rest. New words and relations keep their start."""
    heads, left = [head_layers(each) for each in (source, model)], _unmatched(source, model)
    old, new = (
        _weights(layer for layer in each.layers if layer not in head + left)
        for each, head in zip((source, model), heads, strict=True)
    )
    if [(w.name, len(w.shape)) for w in old] != [(w.name, len(w.shape)) for w in new]:
        raise InputError("the run to start from reads other inputs than this data has.")
    for before, weight in zip(old, new, strict=True):
        grows = _GROWS.get(weight.name)
        if any(
            a != b
            for i, (a, b) in enumerate(zip(before.shape, weight.shape, strict=True))
            if i != grows
        ):
            raise InputError(f"{weight.path} has another size in the run to start from.")
        values = np.array(weight)
        values[tuple(map(slice, before.shape))] = before.numpy()
        weight.assign(values)
    old, new = map(_weights, heads)
    if with_head and not left and [w.shape for w in old] == [w.shape for w in new]:
        for before, weight in zip(old, new, strict=True):
            weight.assign(before)
