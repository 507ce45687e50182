"""`Rounds` and `Readout`, alone and in users' own models."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.cells import plain
from tests.cells.test_conformance import IDS
from tests.heads.test_own_parts import SumCell
from tests.samples import RELATIONS, WORDS, as_ids, as_ragged, sentences
from tf_mtree.engine.forest import Forest

DAGS = sentences(6, 3, dag=True)
XS = [np.random.default_rng(len(tree)).normal(size=(len(tree), 3)) for tree in DAGS]


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def rounds(count=1, **options):
    cell = mt.cells.MultiplicativeCell(2, 4, 2)
    return mt.layers.Rounds(cell, count, **{"jit_compile": False} | options)


def test_a_node_hears_from_its_sibling_after_a_round_and_not_under_bidirectional():
    ids, x = as_ids([mt.Tree(WORDS[:3], [2, 2, -1], RELATIONS)], padded=True), tf.ones([1, 3, 4])

    def heard_by_the_first(layer):
        with tf.GradientTape() as tape:
            tape.watch(x)
            first = layer(x, ids)[0, 0] * tf.range(4.0)
        return (np.abs(tape.gradient(first, x)[0]).sum(1) > 0).tolist()

    apart = mt.layers.Bidirectional(mt.layers.MTreeLSTM(2, 4, return_sequences=True))
    assert heard_by_the_first(apart) == [True, False, True]
    assert heard_by_the_first(rounds()) == [True, True, True]


def by_the_equations(layer, tree, x):
    def swept(number, x):
        weights = {weight.name: weight.numpy() for weight in layer.passes[number].weights}
        return plain.outputs("multiplicative", weights, tree, x, IDS, number % 2 == 1)

    skip = x @ layer.projection.kernel.numpy()
    for number, mix in enumerate(layer.mixes):
        up = swept(2 * number, x)
        down = swept(2 * number + 1, np.hstack([x, up]))
        x = skip + tf.nn.gelu(np.hstack([up, down]) @ mix.kernel.numpy()).numpy()
        skip = x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-3)
    return x


@pytest.mark.parametrize("fused", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_rounds_on_ragged_and_padded_dags_follow_their_equations(fused):
    layer, x = rounds(2, use_fused=fused), as_ragged(XS)
    ragged, padded = layer(x, as_ids(DAGS)), layer(x.to_tensor(), as_ids(DAGS, padded=True))
    np.testing.assert_allclose(padded, ragged.to_tensor(), atol=1e-6)
    for tree, own, found in zip(DAGS, XS, ragged, strict=True):
        np.testing.assert_allclose(found, by_the_equations(layer, tree, own), atol=1e-4)
    kernels = {each.cell.recurrent_kernel.numpy().tobytes() for each in layer.passes}
    assert len(kernels) == 4


@pytest.mark.parametrize("padded", [False, True])
def test_readouts_pool_each_trees_own_nodes(padded):
    layer = mt.layers.Readout("root+max+mean+sum+attention", mean_nodes=4)
    x = as_ragged(XS).to_tensor(99.0) if padded else as_ragged(XS)
    for tree, own, found in zip(DAGS, XS, layer(x, as_ids(DAGS, padded)), strict=True):
        attended = (tf.nn.softmax(own @ layer.kernel.numpy(), 0).numpy() * own).sum(0)
        expected = [own[tree.root], own.max(0), own.mean(0), own.sum(0) / 4, attended]
        np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-5)


def test_one_pass_sums_its_nodes_too():
    layer = mt.layers.MTreeLSTM(2, 4, readout="max+sum", return_sequences=True, return_state=True)
    nodes, h, _ = layer(as_ragged(XS), as_ids(DAGS))
    expected = np.hstack([tf.reduce_max(nodes, 1), tf.reduce_sum(nodes, 1)])
    np.testing.assert_allclose(h, expected, atol=1e-6)


def test_all_passes_and_the_readout_share_one_check_of_the_trees(monkeypatch):
    layer, readout, checks, read = rounds(2, use_fused=True), mt.layers.Readout(), [], Forest._read
    x, ids = as_ragged(XS).to_tensor(), as_ids(DAGS, padded=True)
    readout(layer(x, ids), ids)
    monkeypatch.setattr(Forest, "_read", lambda *given: checks.append(read(*given)))
    step = tf.function(lambda x, ids: readout(layer(x, ids, training=True), ids), autograph=False)
    step.get_concrete_function(x, dict(ids))
    assert len(checks) == 1


def test_dropout_and_freezing_reach_every_part():
    layer, x, ids = rounds(dropout=0.5, trainable=False), as_ragged(XS), as_ids(DAGS)
    calls = [layer(x, ids, training=training).values for training in (False, False, True)]
    assert np.array_equal(calls[0], calls[1]) and not np.allclose(calls[0], calls[2])
    assert not any(weight.trainable for weight in layer.weights)


def test_mistakes_say_what_to_give():
    x, ids = as_ragged(XS), as_ids(DAGS)
    for call, message in [
        (lambda: rounds(0), "count"),
        (lambda: rounds(dropout=1), "dropout"),
        (lambda: rounds()(ids["tokens"], ids), "embedding in front"),
        (lambda: rounds()(x, {"a": ids, "b": ids}), "JoinPair"),
        (lambda: mt.layers.Readout("max+min"), "joined by"),
        (lambda: mt.layers.Readout("sum", 0), "mean_nodes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="`cell` must be"):
        mt.layers.Rounds(mt.layers.MTreeLSTM(2, 4))


@keras.saving.register_keras_serializable("test_rounds")
def own_model(cell, ragged=False, **options):
    trees = mt.Input(extra_edges=True)
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS, ragged=ragged)(trees)
    nodes = mt.layers.Rounds(cell, **options)(mt.layers.Embedding(8, 6)(ids["tokens"]), ids)
    pooled = mt.layers.Readout("max+sum+attention", 4)(nodes, ids)
    return keras.Model(trees, keras.layers.Dense(2)(pooled))


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_an_own_model_with_an_own_cell_learns_and_reloads(tmp_path, policy):
    keras.mixed_precision.set_global_policy(policy)
    try:
        model = own_model(SumCell(4), jit_compile=False, dropout=0.1)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    data = mt.dataset(sentences(200, dag=True), ["neg", "pos"], batch_size=20)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=["accuracy"])
    assert model.fit(data, epochs=4, verbose=0, shuffle=False).history["accuracy"][-1] > 0.9
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    batch = next(iter(data))[0]
    np.testing.assert_array_equal(loaded(batch), model(batch))


@pytest.mark.slow
@pytest.mark.parametrize("xla", [False, True])
def test_an_export_of_rounds_answers_and_is_fine_tuned_as_the_model_is(tmp_path, xla):
    model = own_model(mt.cells.MultiplicativeCell(2, 4, 2))
    version = mt.export(model, tmp_path, labels=["neg", "pos"], from_logits=True, xla=xla)
    loaded, body = tf.saved_model.load(version), mt.Client(version).rest_body(DAGS)["inputs"]
    request = {key: tf.constant(values) for key, values in body.items()}

    def gradients(probabilities, variables):
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(tf.math.log(probabilities()[:, 0]))
        return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, variables))]

    batch = next(iter(mt.dataset(DAGS)))
    expected = gradients(lambda: tf.nn.softmax(model(batch)), model.trainable_weights)
    tuned = gradients(lambda: loaded.serve(request)["probabilities"], loaded.trainable_variables)
    for found, wanted in zip(tuned, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4, rtol=1e-3)
