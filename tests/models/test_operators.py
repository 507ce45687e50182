"""The settings for trees whose inner nodes are operators."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences, served, write_jsonl
from tf_mtree.parts.encoders.relations import ParentRelations


def test_each_edge_takes_its_parents_word():
    ids = {
        "tokens": [[5, 6, 7], [8, 9, 0]],
        "parents": [[1, 2, -1], [-1, 0, -1]],
        "relations": [[1, 1, 1], [1, 1, 0]],
        "extra_edges": [[[0, 2]], [[0, 0]]],
        "extra_relations": [[1], [0]],
    }
    found = ParentRelations()({name: tf.constant(values) for name, values in ids.items()})
    found = {name: values.numpy().tolist() for name, values in found.items()}
    assert found == ids | {"relations": [[6, 7, 0], [0, 8, 0]], "extra_relations": [[7], [8]]}


@pytest.mark.slow
def test_a_run_with_parent_relations_ignores_the_trees_own_by_every_route(tmp_path, caplog):
    trees = sentences(30)
    path, settings = write_jsonl(tmp_path / "trees.jsonl", trees), {"parent_relations": True}
    mt.train("classify", tmp_path / "run", train=path, epochs=1, **TINY | settings)
    run = mt.Run(tmp_path / "run")
    wanted = [list(p["probabilities"].values()) for p in run.predict(trees)]
    others = [tree.replace(relations=["unseen"] * len(tree)) for tree in trees]
    found = [list(p["probabilities"].values()) for p in run.predict(others)]
    np.testing.assert_allclose(found, wanted, atol=1e-6)
    assert "relations are unknown" not in caplog.text

    run.model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    np.testing.assert_allclose(loaded.predict(others), wanted, atol=1e-6)
    version = mt.export(run, tmp_path / "served")
    np.testing.assert_allclose(served(version, others)["probabilities"], wanted, atol=1e-6)


@pytest.mark.parametrize("top_down", [False, True])
def test_forget_bias_is_added_to_the_start_of_each_pass(top_down):
    settings = TINY | {"top_down": top_down, "initial_scale": "unit", "forget_bias": -20}
    model = mt.TreeModel.from_examples(sentences(8), **settings)
    biases = [set(w.numpy().tolist()) for w in model.weights if w.name == "forget_bias"]
    assert biases == [{-19.0}] * (1 + top_down)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"forget_bias": -1, "cell": "lstm"}, "forget_bias needs a cell that sums children"),
        ({"forget_bias": "nan"}, "forget_bias cannot be nan. Give a number"),
        ({"parent_relations": True, "cell": "full"}, "needs the multiplicative or additive cell"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(mt.InputError, match=message):
        mt.TreeModel.from_examples(sentences(8), **TINY | settings)
