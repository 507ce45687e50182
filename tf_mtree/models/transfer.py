"""Starts a model from the weights of another."""

from collections.abc import Iterable

import keras
import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.layers import TreeVectorization
from tf_mtree.models.heads import head_layers
from tf_mtree.models.vocabulary import Vocabulary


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
    return [
        w
        for layer in kept
        for w in sorted(
            layer.weights,
            key=lambda w: w.path.split("/")[-2:] if w.name == "embeddings" else [w.name],
        )
    ]


def transfer(source: keras.Model, model: keras.Model, with_head: bool) -> None:
    """Copies the backbone and, if it fits, the head. New words and relations keep their start."""
    heads = [head_layers(each) for each in (source, model)]
    old, new = (
        _weights(layer for layer in each.layers if layer not in head)
        for each, head in zip((source, model), heads, strict=True)
    )
    if [(w.name, len(w.shape)) for w in old] != [(w.name, len(w.shape)) for w in new]:
        raise InputError("the run to start from reads other inputs than this data has.")
    for before, weight in zip(old, new, strict=True):
        # Rows of words and relations, and the full cell's matrices, are added at the end.
        grows = {"embeddings": 0, "relation_embeddings": 0, "W_hh": 1}.get(weight.name)
        if any(
            a != b
            for i, (a, b) in enumerate(zip(before.shape, weight.shape, strict=True))
            if i != grows
        ):
            raise InputError(f"{weight.path} has another size in the run to start from.")
        values = weight.numpy()
        values[tuple(map(slice, before.shape))] = before.numpy()
        weight.assign(values)
    old, new = map(_weights, heads)
    if with_head and [w.shape for w in old] == [w.shape for w in new]:
        for before, weight in zip(old, new, strict=True):
            weight.assign(before)
