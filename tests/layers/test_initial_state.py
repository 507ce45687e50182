"""A state for the leaves to start from, or for the root in a top-down pass."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.cells import plain
from tests.cells.test_conformance import CELLS, IDS, SIZE, UNITS
from tests.samples import RELATIONS, WORDS, as_ids, as_ragged, sentences

pytestmark = pytest.mark.slow


def random(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


@pytest.mark.parametrize(("top_down", "xla"), [(False, True), (True, False)])
def test_on_a_chain_it_is_that_of_keras_lstm(top_down, xla):
    x, state = random(2, 5, 4), [random(2, 3, seed=1), random(2, 3, seed=2)]
    parents = [-1, 0, 1, 2, 3] if top_down else [1, 2, 3, 4, -1]
    trees = {"parents": tf.ragged.constant([parents] * 2)}
    options = {"return_sequences": True, "return_state": True}
    cell, lstm = mt.cells.ChildSumCell(3), keras.layers.LSTM(3, **options)
    layer = mt.layers.Recursive(cell, go_backwards=top_down, jit_compile=xla, **options)
    layer.build(x.shape, trees)
    lstm.build(x.shape)
    ours = [
        (cell.kernel, cell.forget_kernel),
        (cell.recurrent_kernel, cell.forget_recurrent_kernel),
        (cell.bias, cell.forget_bias),
    ]
    for weight, (three, f) in zip(lstm.weights, ours, strict=True):
        i, o, u = np.split(three.numpy(), 3, -1)
        weight.assign(np.concatenate([i, f.numpy(), u, o], -1))

    def results(call):
        with tf.GradientTape() as tape:
            tape.watch([x, state])
            outputs = call()
            loss = sum(tf.reduce_sum(part**2) for part in outputs)
        return [*outputs, *map(tf.convert_to_tensor, tape.gradient(loss, [x, *state]))]

    expected = results(lambda: lstm(x, initial_state=state))
    actual = results(lambda: layer(x, trees, initial_state=state))
    for found, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize(("name", "xla"), [*((c, False) for c in CELLS), ("nary-lstm", True)])
def test_every_cell_takes_it_as_a_first_childs_state(name, xla):
    """The leaves are all the same word, so that only their states keep them from being merged."""
    trees = [mt.Tree(["the"] * 3, [2, 2, -1], RELATIONS)] * 2
    ids, cell, embedding = as_ids(trees), CELLS[name](), mt.layers.Embedding(8, SIZE)
    layer = mt.layers.Recursive(cell, embedding=embedding, return_sequences=True, jit_compile=xla)
    state = [random(2, UNITS, seed=seed) for seed in range(len(cell.state_size))]
    with tf.GradientTape() as tape:
        tape.watch(state)
        h = layer(ids["tokens"], ids, initial_state=state, training=True).values

    weights = {weight.name: weight.numpy() for weight in cell.weights}
    x, step = embedding(ids["tokens"])[0, 0].numpy(), plain.step_of(name)

    def expected(state):
        for given in zip(*state, strict=True):
            leaves = [(step(name, weights, x, r, [(given, r)]), r) for r in (1, 2)]
            root = step(name, weights, x, IDS["nsubj"], leaves)
            yield from (leaves[0][0][0], leaves[1][0][0], root[0])

    point = np.array(state, float)
    np.testing.assert_allclose(h, list(expected(point)), atol=1e-5)
    nudge = 1e-6 * np.array(random(*point.shape, seed=9), float)
    change = np.sum(list(expected(point + nudge))) - np.sum(list(expected(point - nudge)))
    assert np.sum(tape.gradient(h, state) * nudge) == pytest.approx(change / 2, rel=1e-3)


@pytest.mark.parametrize("top_down", [False, True])
def test_a_state_of_zeros_changes_nothing_even_under_dropout(top_down):
    trees = sentences(6, dag=True)
    ids, x = as_ids(trees), as_ragged([random(len(tree), 2) for tree in trees])
    ids["edge_features"] = x * 2
    options = {"dropout": 0.2, "recurrent_dropout": 0.3, "go_backwards": top_down}
    layer = mt.layers.MTreeLSTM(3, jit_compile=False, **options)

    def output(**state):
        layer.seed_generator.state.assign([1, 0])
        return layer(x, ids, training=True, **state)

    np.testing.assert_allclose(output(initial_state=[tf.zeros([6, 3])] * 2), output(), atol=1e-6)


def test_an_encoder_and_a_decoder_train_save_and_reload(tmp_path):
    trees, options = mt.Input(), {"jit_compile": False}
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)(trees)
    x = keras.layers.Embedding(8, 4, mask_zero=True)(ids["tokens"])
    encoder = mt.layers.Bidirectional(mt.layers.MTreeLSTM(3, 4, 2, return_state=True, **options))
    decoder = mt.layers.Bidirectional(mt.layers.MTreeLSTM(3, 4, 2, **options))
    model = keras.Model(trees, decoder(x, ids, initial_state=encoder(x, ids)[1:]))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    data = mt.dataset(sentences(8), ["neg", "pos"])
    before = encoder.get_weights()
    model.fit(data, verbose=0, shuffle=False)
    assert not any(map(np.array_equal, before, encoder.get_weights()))
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    batch = next(iter(data))[0]
    np.testing.assert_allclose(reloaded(batch), model(batch), atol=1e-6)


def test_a_state_of_another_shape_is_refused():
    layer, ids = mt.layers.Recursive(mt.cells.ChildSumCell(3)), as_ids(sentences(2), padded=True)
    x = tf.ones([*ids["tokens"].shape, 2])
    for state in ([tf.ones([2, 3])], [tf.ones([2, 4])] * 2, [tf.ones([3])] * 2):
        with pytest.raises(ValueError, match=r"sizes \(3, 3\)"):
            layer(x, ids, initial_state=state)
    with pytest.raises(tf.errors.InvalidArgumentError, match="a row for each tree"):
        layer(x, ids, initial_state=[tf.ones([2, 3]), tf.ones([1, 3])])
