"""Batches that a user's own `tf.data` pipeline makes."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS, sentences, served
from tf_mtree.engine.forest import Forest

TREES = sentences(6)
DAGS = sentences(6, 3, dag=True)


def vectorization(**options):
    return mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS, **options)


def without(trees, *keys, padded=False):
    batch = next(iter(mt.dataset(trees, padded=padded)))
    return {key: values for key, values in batch.items() if key not in keys}


@pytest.fixture(scope="module")
def layer():
    return mt.layers.MTreeLSTM(2, 4, 2, embedding=mt.layers.Embedding(8, 2))


def roots(layer, trees):
    ids = vectorization()(trees)
    return layer(ids["tokens"], ids)


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("trees", [TREES, DAGS])
def test_vectorization_computes_the_counts_and_levels_that_a_batch_lacks(trees, ragged):
    vectorize = vectorization(ragged=ragged)
    expected = vectorize(without(trees))
    lacking = without(trees, "levels", "length", "extra_length")
    for batch in (lacking, lacking | {"levels": None, "length": None}):
        found = vectorize(batch)
        assert found.keys() == expected.keys()
        for key, values in found.items():
            assert tf.reduce_all(values == expected[key]), key


def test_padded_trees_without_length_are_refused():
    with pytest.raises(ValueError, match=r"need `length`.*ragged_batch"):
        vectorization()(without(TREES, "length", padded=True))


def test_a_model_on_ids_takes_any_vectorized_batch_and_its_export_says_what_to_do(layer, tmp_path):
    ids = mt.Input(ids=True)
    model, expected = keras.Model(ids, layer(ids["tokens"], ids)), roots(layer, without(TREES))
    own = tf.data.Dataset.from_tensors(without(TREES, "levels", "length"))
    for data in (own, mt.dataset(TREES, padded=True)):
        found = model.predict(data.map(vectorization()), verbose=0)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"model\(vectorize\(trees\)\)"):
        mt.export(model, tmp_path)


def test_a_vectorized_batch_has_numbers_only():
    tagged = mt.Tree(["", "good"], [-1, 0], ["det"] * 2, tags=["NP", "JJ"])
    assert "wordless_tags" in (batch := without([tagged]))
    assert {values.dtype for values in vectorization()(batch).values()} == {tf.int32}


@pytest.mark.slow
def test_a_model_without_levels_or_length_predicts_reloads_and_exports(layer, tmp_path):
    trees = mt.Input(levels=False, length=False)
    keras.Model(trees, roots(layer, trees)).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    own = tf.data.Dataset.from_tensors(without(TREES, "levels", "length"))
    expected = roots(layer, without(TREES))
    np.testing.assert_allclose(model.predict(own, verbose=0), expected, atol=1e-6)
    answer = served(mt.export(model, tmp_path / "served"), TREES)
    np.testing.assert_allclose(answer["outputs"], expected, atol=1e-6)


def test_a_stored_vectorization_that_added_no_keys_still_adds_none():
    """A stored graph finds each of the layer's outputs by its place among the sorted keys."""
    config = vectorization().get_config()
    del config["complete"]
    assert "levels" not in mt.layers.TreeVectorization.from_config(config)(without(TREES, "levels"))


@pytest.mark.parametrize("pair", [False, True])
def test_one_vectorization_serves_models_whose_batches_differ(pair, layer):
    vectorize, join = vectorization(), mt.layers.JoinPair()
    expected = roots(layer, without(TREES))
    for size in (None, 2, None):
        inputs = mt.Input(features=size, pair=pair)
        ids = vectorize(join(inputs) if pair else inputs)
        model = keras.Model(inputs, layer(ids["tokens"], ids))
        trees = [t.replace(features=np.ones((len(t), size))) for t in TREES] if size else TREES
        found = model(without([mt.Pair(t, t) for t in trees] if pair else trees))
        np.testing.assert_allclose(found[: len(TREES)], expected, atol=1e-6)


def test_the_layers_of_one_graph_share_one_forest(monkeypatch):
    made, make = [], Forest.__init__
    monkeypatch.setattr(Forest, "__init__", lambda *given: made.append(1) or make(*given))
    trees = mt.Input(levels=False)
    ids = vectorization()(trees)
    x = keras.layers.Embedding(8, 2)(ids["tokens"])
    for _ in range(2):
        x = mt.layers.Bidirectional(mt.layers.MTreeLSTM(2, 4, 2, return_sequences=True))(x, ids)
    model, batch = keras.Model(trees, x), without(TREES, "levels")
    found = model.predict_on_batch(batch)
    assert len(made) == 1
    np.testing.assert_allclose(found, model(batch), atol=1e-6)


def test_a_pipeline_that_vectorizes_resumes_from_a_checkpoint(tmp_path):
    vectorize = mt.layers.TreeVectorization(vocabulary=["a", "b"])
    trees = {"tokens": [[["a"]], [["b"]]], "parents": [[[-1]], [[-1]]], "length": [[1], [1]]}
    data = tf.data.Dataset.from_tensor_slices(trees).map(vectorize)
    first, second = iter(data), iter(data)
    next(first)
    tf.train.Checkpoint(at=second).read(tf.train.Checkpoint(at=first).write(str(tmp_path / "at")))
    assert next(second)["tokens"].numpy().tolist() == [[3]]
