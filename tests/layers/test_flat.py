"""Flat vectors between `FlattenNodes` and `PadNodes`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS, as_ids, sentences
from tf_mtree.engine.kernel import kernel
from tf_mtree.engine.loop import cell_loop

DAGS = sentences(6, 3, dag=True)


@pytest.mark.parametrize("padded", [False, True])
def test_stacked_layers_give_the_same_on_flat_nodes_and_after_loading(padded, tmp_path):
    keras.utils.set_random_seed(0)
    trees = mt.Input(extra_edges=True)
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)(trees)
    embedding, dense = mt.layers.Embedding(8, 3), keras.layers.Dense(4, "tanh")
    both = mt.layers.Bidirectional(mt.layers.MTreeLSTM(2, 4, return_sequences=True))
    rounds, last = mt.layers.Rounds(mt.cells.ChildSumCell(2)), mt.layers.MTreeLSTM(2, 4)
    readout = mt.layers.Readout("attention")

    def stack(tokens):
        nodes = rounds(dense(both(embedding(tokens), ids)), ids)
        return nodes, last(nodes, ids), readout(nodes, ids)

    flat, *whole = stack(mt.layers.FlattenNodes()(ids["tokens"], ids))
    keras.Model(trees, [mt.layers.PadNodes()(flat, ids), *whole]).save(tmp_path / "model.keras")
    batch = next(iter(mt.dataset(DAGS, padded=padded)))
    found = keras.saving.load_model(tmp_path / "model.keras")(batch)
    for one, other in zip(found, keras.Model(trees, stack(ids["tokens"]))(batch), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-6)


def test_flat_vectors_for_other_trees_are_refused():
    ids, layer = dict(as_ids(DAGS, padded=True)), mt.layers.Readout()
    with pytest.raises(ValueError, match="a row for each node"):
        layer(tf.ones([3, 2]), ids)
    with pytest.raises(tf.errors.InvalidArgumentError, match="a row for each node"):
        tf.function(lambda x: layer(x, ids), [tf.TensorSpec([None, 2])])(tf.ones([3, 2]))
    with pytest.raises(ValueError, match="nodes, size"):
        mt.layers.PadNodes()(tf.ones([6, 3, 2]), ids)


def test_a_model_with_rounds_pads_no_vector():
    model = mt.TreeModel.from_examples(DAGS, rounds=1, units=2, readout="max", pieces=8)
    layers = model.network.view("loss_input").layers
    shapes = [
        x.shape for x in keras.tree.flatten([y.output for y in layers]) if x.dtype == "float32"
    ]
    assert (None, 4) in shapes and not any(shape[:2] == (None, None) for shape in shapes)


def test_an_embedder_that_reads_a_nodes_neighbours_gets_whole_trees():
    class InOrder(mt.embedders.Words):
        by_word = False

        def vectors(self, trees, ids):
            return keras.layers.Lambda(lambda x: tf.cumsum(x, 1))(super().vectors(trees, ids))

    model = mt.TreeModel.from_examples(DAGS, rounds=1, units=2, embedder=InOrder(3))
    inputs = keras.Model(model.input, model.network.passes.input[0])
    batch = next(iter(model.dataset([max(DAGS, key=len)], labelled=False)))
    words = model.embedder.layer(model.network.vectorization(batch)["tokens"])
    np.testing.assert_allclose(inputs(batch), np.cumsum(words[0], 0), atol=1e-6)


@pytest.mark.parametrize(
    ("fused", "planner"), [(True, (kernel, "make_plan")), (False, (cell_loop, "schedule"))]
)
@pytest.mark.slow
def test_stacked_layers_share_a_plan_for_each_direction_and_kind_of_edge(
    fused, planner, monkeypatch
):
    keras.utils.set_random_seed(0)
    options = {"return_sequences": True, "use_fused": fused, "jit_compile": False}
    layers = [mt.layers.MTreeLSTM(2, 4, go_backwards=i % 2 == 1, **options) for i in range(4)]
    layers.append(mt.layers.Recursive(mt.cells.ChildSumCell(2), **options))
    ids, plans, plan = dict(as_ids(DAGS, padded=True)), [], getattr(*planner)

    def step(x, ids):
        with tf.GradientTape() as tape:
            tape.watch(y := x)
            for layer in layers:
                y = layer(y, ids, training=True)
        return y, tape.gradient(y, x)

    expected = step(x := tf.random.normal([sum(map(len, DAGS)), 2]), ids)
    monkeypatch.setattr(*planner, lambda *given: plans.append(0) or plan(*given))
    for found, wanted in zip(tf.function(step, autograph=False)(x, ids), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-7)
    assert len(plans) == 3
