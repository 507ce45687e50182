"""Tells a new model's embedding tables from its dense weights."""

import keras
import tensorflow as tf

from tf_mtree.layers import Recursive
from tf_mtree.layers.contents import held_by


def find_tables(graph: keras.Model) -> list[keras.Variable]:
    """Returns the matrices of which a batch reads only some rows, whatever their names.

    They are the weights of `Embedding` layers, those that any other layer gathers from when it is
    called on ids or words alone, and those that a user has marked with `is_table = True`.
    """
    layers = held_by(graph, keras.Layer)
    tables = {id(x.embeddings) for x in layers if isinstance(x, keras.layers.Embedding) and x.built}
    tables |= {id(weight) for weight in graph.weights if getattr(weight, "is_table", False)}
    lookups = [(layer, layer.input) for layer in graph.layers]
    for layer in (x.embedding for x in layers if isinstance(x, Recursive) and x.embedding):
        dtype = "string" if getattr(layer, "reads_strings", False) else "int32"
        lookups.append((layer, keras.KerasTensor((None,), dtype)))
    for layer, keys in lookups:
        others = [w for w in layer.weights if len(w.shape) == 2 and id(w) not in tables]
        if others and getattr(keys, "dtype", None) in ("int32", "int64", "string"):
            tables |= set(map(id, _gathered(layer, keys, others)))
    return [weight for weight in graph.weights if id(weight) in tables]


def _gathered(
    layer: keras.Layer, keys: keras.KerasTensor, weights: list[keras.Variable]
) -> list[keras.Variable]:
    """Those of a layer's weights whose gradient, for one key, is some rows and not a matrix."""
    values = [weight.value for weight in weights]
    with tf.GradientTape() as tape:
        tape.watch(values)  # A frozen weight may be trained later.
        vectors = layer(tf.zeros([size or 1 for size in keys.shape], keys.dtype))
    gradients = zip(weights, tape.gradient(vectors, values), strict=True)
    return [weight for weight, gradient in gradients if isinstance(gradient, tf.IndexedSlices)]
