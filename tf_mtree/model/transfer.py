"""Starts a model from the weights of another."""

import itertools
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.layers import FieldEmbedding, Readout
from tf_mtree.model.network import Network
from tf_mtree.parts.training_data import TrainingData

# The axis at whose end new words and relations are added, in weights that are no tables.
_GROWS = {"embeddings": 0, "relation_embeddings": 0, "W_hh": 1}


def training_data_of(network: Network) -> TrainingData:
    """The words, relations, fields and scales that a model was built for."""
    moments = {
        "edge_features" if layer.name.startswith("edge") else "features": (
            np.array(layer.input_mean),
            np.array(layer.input_variance),
        )
        for layer in network.graph.layers
        if isinstance(layer, keras.layers.Normalization) and layer.input_mean is not None
    }
    vectorize = network.vectorization
    fields = next((x.kinds for x in network.graph.layers if isinstance(x, FieldEmbedding)), ())
    size = next((x.mean_nodes for x in network.graph.layers if isinstance(x, Readout)), None)
    words, relations = vectorize.get_vocabulary(False), vectorize.get_relations()
    found: Any = {"moments": moments, "fields": fields, "mean_nodes": size, "folds": network.folds}
    return TrainingData(words, relations, **found)


def word_table(network: Network) -> keras.Variable | None:
    """The words' own vectors, if the model has any."""
    return next((w for w in network.graph.weights if w.path.endswith("words/embeddings")), None)


def _weights(layers: Iterable[keras.Layer]) -> list[keras.Variable]:
    """Returns the layers' weights in an order that two models of the same parts agree on."""
    # A layer's own order depends on which of its weights are frozen.
    found = [w for layer in layers for w in layer.weights]
    found.sort(key=lambda w: "" if w.name.startswith("variable") else w.name)
    # The tables come last, since in one model the tree layer owns them and in another it does not.
    return sorted(found, key=lambda w: w.path.split("/")[-2:] if w.name == "embeddings" else [])


def _fits(old: keras.Variable, new: keras.Variable, network: Network) -> bool:
    """Whether two weights have one shape, but for `network`'s new words and relations."""
    grows = 0 if any(new is table for table in network.tables) else _GROWS.get(new.name)
    sizes = enumerate(itertools.zip_longest(old.shape, new.shape))
    return all(before == now for axis, (before, now) in sizes if axis != grows)


def transfer(source: Network, network: Network, with_head: bool) -> None:
    """Copies weights to `network`: the encoder's, its readout's, a pair's alignment's, the head's.

    It stops at the first that does not fit. New words and relations keep their random start.
    """

    def spans(each: Network) -> list[list[keras.Variable]]:
        pooled = "pooled" if "pooled" in each.stages else "encoding"
        pooled = "first_encoding" if each.folds > network.folds else pooled
        ends = [None, pooled, "head_input", *["loss_input"] * with_head]
        encoder, *rest = (each.layers_between(*span) for span in itertools.pairwise(ends))  # type: ignore[arg-type]
        readouts = [layer for layer in encoder if isinstance(layer, Readout)]
        return list(map(_weights, [[x for x in encoder if x not in readouts], readouts, *rest]))

    for step, (old, new) in enumerate(zip(spans(source), spans(network), strict=True)):
        if len(old) != len(new) or not all(map(_fits, old, new, itertools.repeat(network))):
            if not step:
                raise InputError("the run to start from reads other inputs than this data has.")
            return
        for before, weight in zip(old, new, strict=True):
            values = np.array(weight)
            values[tuple(map(slice, before.shape))] = before.numpy()
            weight.assign(values)
