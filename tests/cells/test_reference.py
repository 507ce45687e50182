"""The four child-sum cells against states and gradients from the authors' implementation."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt

pytestmark = pytest.mark.reference


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference" / "cells.json").read_text(encoding="utf-8"))


def make_cell(name, reference):
    units, relations = reference["units"], len(reference["relation_names"])
    if name == "child_sum":
        return mt.cells.ChildSumCell(units)
    if name == "full":
        return mt.cells.FullCell(units, relations)
    kind = mt.cells.AdditiveCell if name == "additive" else mt.cells.MultiplicativeCell
    return kind(units, relations, reference["relation_size"])


def in_our_layout(slides):
    """The slides' matrices multiply columns; Keras' multiply rows."""
    w = {name: np.array(value) for name, value in slides.items()}
    ours = {
        "kernel": np.hstack([w[f"W_{gate}"].T for gate in "iou"]),
        "recurrent_kernel": np.hstack([w[f"U_{gate}"].T for gate in "iou"]),
        "bias": np.hstack([w[f"b_{gate}"] for gate in "iou"]),
        "forget_kernel": w["W_f"].T,
        "forget_recurrent": w["U_f"].T,
        "forget_bias": w["b_f"],
        "relation_embeddings": w.get("E"),
    }
    ours["W_hh"] = np.hstack([matrix.T for matrix in w["W_hh"]]) if "W_hh" in w else None
    return ours | {name: w[name].T for name in ("W_mr", "W_mh", "W_hm") if name in w}


def relation_ids(tree, names):
    return [r if isinstance(r, int) else names.index(r) for r in tree["relations"]]


CELLS = ["child_sum", "additive", "multiplicative", "full"]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        *(
            pytest.param(c, path, marks=pytest.mark.slow)
            for c in CELLS
            for path in ("xla", "plain")
        ),
        *((c, "fused") for c in CELLS[:3]),
    ],
)
def test_states_and_gradients(reference, name, path):
    expected, examples = reference["cells"][name], reference["trees"]
    names = reference["relation_names"]
    trees = {
        "parents": tf.ragged.constant([tree["parents"] for tree in examples]),
        "relations": tf.ragged.constant([relation_ids(tree, names) for tree in examples]),
    }
    x = tf.ragged.constant([tree["x"] for tree in examples], tf.float32, ragged_rank=1)
    cell = make_cell(name, reference)
    options = {"jit_compile": path == "xla", "use_fused": path == "fused"}
    layer = mt.layers.Recursive(cell, return_sequences=True, return_state=True, **options)
    layer(x, trees)
    weights = in_our_layout(expected["weights"])
    for weight in cell.weights:
        weight.assign(weights[weight.name])

    with tf.GradientTape() as tape:
        tape.watch(x.values)
        h, root_h, root_c = layer(x, trees, training=True)
        loss = tf.reduce_sum(root_h) + 0.5 * tf.reduce_sum(root_c**2)
    of_x, *of_weights = tape.gradient(loss, [x.values, *cell.trainable_weights])

    def close(actual, wanted):
        np.testing.assert_allclose(tf.convert_to_tensor(actual), wanted, rtol=1e-5, atol=1e-5)

    close(h.values, np.vstack(expected["h"]))
    close(loss, expected["loss"])
    close(of_x, np.vstack(expected["x_gradients"]))
    gradients = in_our_layout(expected["gradients"])
    for weight, gradient in zip(cell.trainable_weights, of_weights, strict=True):
        close(gradient, gradients[weight.name])
    close(layer.node_states(x, trees)[1].values, np.vstack(expected["c"]))
