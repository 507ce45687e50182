"""The layers among other Keras layers."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.cells import plain
from tests.cells.test_conformance import CELLS, IDS
from tests.samples import RELATIONS, WORDS, as_ids, as_ragged, python, sentences, write_jsonl

LABELS = ["neg", "pos"]
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
BOTH_PATHS = pytest.mark.parametrize(
    "fused", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["kernel", "loop"]
)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def vectorization(**options):
    return mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS, **options)


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__()
        self.vectorize = vectorization(ragged=True)
        self.tree = mt.layers.MTreeLSTM(16, 4, 4, embedding=mt.layers.Embedding(8, 8), **options)
        self.dense = keras.layers.Dense(2)

    def call(self, trees):
        ids = self.vectorize(trees)
        return self.dense(self.tree(ids["tokens"], ids))


def functional(**options):
    trees = mt.Input()
    ids = vectorization()(trees)
    x = keras.layers.Embedding(8, 8)(ids["tokens"])
    root = mt.layers.MTreeLSTM(16, 4, 4, **options)(x, ids)
    return keras.Model(trees, keras.layers.Dense(2)(root))


@pytest.mark.slow
@pytest.mark.parametrize("fused", ["auto", False])
@pytest.mark.parametrize("build", [functional, Subclassed])
def test_fit_evaluate_and_predict(build, fused):
    model, unseen = build(use_fused=fused), sentences(60, 1)
    model.compile(keras.optimizers.Adam(0.03), LOSS, metrics=["accuracy"])
    model.fit(mt.dataset(sentences(300), LABELS, batch_size=20), epochs=5, verbose=0, shuffle=False)
    assert model.evaluate(mt.dataset(unseen, LABELS), verbose=0)[1] > 0.95
    assert model.predict(mt.dataset(unseen), verbose=0).shape == (60, 2)


@BOTH_PATHS
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_stays_close_to_float32(policy, fused):
    exact = functional(jit_compile=False)
    keras.config.set_dtype_policy(policy)
    try:
        mixed = functional(use_fused=fused)
    finally:
        keras.config.set_dtype_policy("float32")
    mixed.set_weights(exact.get_weights())
    batch = next(iter(mt.dataset(sentences(8))))
    with tf.GradientTape() as tape:
        output = mixed(batch, training=True)
    assert output.dtype.name == policy.removeprefix("mixed_")
    np.testing.assert_allclose(tf.cast(output, tf.float32), exact(batch), atol=2e-3)
    for gradient in tape.gradient(output, mixed.trainable_weights):
        assert np.isfinite(norm := tf.linalg.global_norm([gradient])) and norm > 0


@BOTH_PATHS
def test_one_half_precision_layer_works_in_a_float32_model(fused):
    exact = functional(use_fused=True)
    mixed = functional(use_fused=fused, jit_compile=False, dtype="mixed_float16")
    mixed.set_weights(exact.get_weights())
    batch = next(iter(mt.dataset(sentences(8))))
    np.testing.assert_allclose(mixed(batch), exact(batch), atol=2e-3)


@BOTH_PATHS
def test_a_frozen_layer_keeps_its_weights_and_passes_gradients_on(fused):
    model = functional(trainable=False, jit_compile=False, use_fused=fused)
    before = model.get_weights()
    model.compile("sgd", LOSS)
    model.fit(mt.dataset(sentences(8), LABELS), verbose=0, shuffle=False)
    moved = [not np.array_equal(a, b) for a, b in zip(before, model.get_weights(), strict=True)]
    assert moved == [True] + [False] * 10 + [True, True]


@pytest.mark.slow
def test_a_stack_of_every_cell_reloads_in_a_new_process(tmp_path):
    words = [*WORDS, "", "\n", "a\rb", "[UNK]"]
    trees = mt.Input()
    ids = mt.layers.TreeVectorization(vocabulary=words, relations=RELATIONS)(trees)
    options = {"return_sequences": True, "jit_compile": False}
    embedding = mt.layers.Embedding(12, 4, "he_normal", mask_zero=True)
    first = mt.layers.MTreeLSTM(4, 4, 2, embedding=embedding, kernel_regularizer="l2", **options)
    x = mt.layers.Bidirectional(first)(ids["tokens"], ids)
    for name in sorted(CELLS.keys() - {"users"}):
        x = keras.layers.Concatenate()([x, mt.layers.Recursive(CELLS[name](), **options)(x, ids)])
    model = keras.Model(trees, x)
    model.save(tmp_path / "model.keras")
    examples = [mt.Tree([word, "never seen"], [1, -1], ["det", "nor this"]) for word in words]
    write_jsonl(tmp_path / "trees.jsonl", examples)
    printed = python(
        "import sys, tf_mtree as mt, keras\n"
        "model = keras.saving.load_model(sys.argv[1] + '/model.keras')\n"
        "(batch,) = mt.dataset(mt.read(sys.argv[1] + '/trees.jsonl'))\n"
        "print(model(batch).numpy().tolist())",
        tmp_path,
    )
    expected = model(next(iter(mt.dataset(examples)))).numpy()
    np.testing.assert_allclose(json.loads(printed), expected, atol=1e-6)
    assert len(np.unique(expected[:, 0], axis=0)) == len(words)
    assert len(model.losses) == 6


@pytest.mark.parametrize("optimizer", [keras.optimizers.Adam, keras.optimizers.Adagrad])
@pytest.mark.parametrize("owned", [True, False])
def test_a_repeated_word_takes_the_step_of_its_summed_gradient(optimizer, owned):
    ids = as_ids([mt.Tree(["good"] * 6, [-1, 0, 1, 1, 2, 2], ["det"] * 6)], padded=True)
    embedding = mt.layers.Embedding(8, 4)
    layer = mt.layers.MTreeLSTM(4, 4, embedding=embedding if owned else None, jit_compile=False)
    with tf.GradientTape() as tape:
        loss = layer(ids["tokens"] if owned else embedding(ids["tokens"]), ids)
    gradient = tape.gradient(loss, embedding.embeddings)
    dense = keras.Variable(embedding.embeddings.numpy())
    optimizer(0.1).apply([gradient], [embedding.embeddings])
    optimizer(0.1).apply([tf.convert_to_tensor(gradient)], [dense])
    np.testing.assert_allclose(embedding.embeddings, dense, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("xla", [True, False])
def test_dropout_acts_in_training_only_and_its_gradient_sees_the_same_mask(xla):
    rates = {"dropout": 0.3, "recurrent_dropout": 0.4}
    layer = mt.layers.MTreeLSTM(
        6, 4, **rates, return_sequences=True, dtype="float64", jit_compile=xla
    )
    ids, rng = as_ids(sentences(5), padded=True), np.random.default_rng(0)
    x, step = (tf.constant(rng.normal(size=[*ids["tokens"].shape, 3])) for _ in range(2))
    np.testing.assert_array_equal(layer(x, ids), layer(x, ids))
    assert not np.allclose(layer(x, ids, training=True), layer(x, ids, training=True))

    def loss(x):
        layer.seed_generator.state.assign([1, 0])
        return tf.reduce_sum(layer(x, ids, training=True) ** 2)

    with tf.GradientTape() as tape:
        tape.watch(x)
        value = loss(x)
    of_x, of_kernel = tape.gradient(value, [x, layer.cell.child_kernel])
    slope = (loss(x + 1e-6 * step) - loss(x - 1e-6 * step)) / 2e-6
    assert float(tf.reduce_sum(of_x * step)) == pytest.approx(float(slope), rel=1e-5)
    layer.cell.child_kernel.assign_add(np.full((6, 6), 1e-7))
    assert float(tf.reduce_sum(of_kernel)) == pytest.approx(float(loss(x) - value) / 1e-7, rel=1e-3)


@BOTH_PATHS
@pytest.mark.parametrize("top_down", [False, True])
@pytest.mark.parametrize("readout", ["root", "max", "mean"])
def test_readouts_and_the_top_down_pass(readout, top_down, fused):
    trees = sentences(6, 3, dag=True)
    xs = [np.random.default_rng(len(tree)).normal(size=(len(tree), 2)) for tree in trees]
    options = {"readout": readout, "go_backwards": top_down, "use_fused": fused}
    layer = mt.layers.MTreeLSTM(3, 4, 2, jit_compile=False, **options)
    actual = layer(as_ragged(xs), as_ids(trees))
    weights = {weight.name: weight.numpy() for weight in layer.weights}
    for tree, x, row in zip(trees, xs, actual, strict=True):
        h = plain.outputs("multiplicative", weights, tree, x, IDS, top_down)
        ends = h[np.array(tree.levels) == 0].mean(0) if top_down else h[tree.root]
        expected = {"root": ends, "max": h.max(0), "mean": h.mean(0)}[readout]
        np.testing.assert_allclose(row, expected, atol=1e-5)


@BOTH_PATHS
def test_edge_features_stand_in_for_relation_embeddings(fused):
    trees = sentences(5)
    by_id = mt.layers.MTreeLSTM(3, 4, 2)
    by_feature = mt.layers.MTreeLSTM(3, jit_compile=False, use_fused=fused)
    ids = as_ids(trees, padded=True)
    x = tf.random.normal([*ids["tokens"].shape, 2])
    expected = by_id(x, ids)
    ids["edge_features"] = tf.gather(by_id.cell.relation_embeddings, ids.pop("relations"))
    by_feature(x, ids)
    by_feature.set_weights([w for w in by_id.weights if w.name != "relation_embeddings"])
    np.testing.assert_allclose(by_feature(x, ids), expected, atol=1e-6)


def test_forget_gates_are_those_of_the_equations():
    tree = mt.Tree(WORDS[:3], [2, 2, -1], RELATIONS)
    layer, ids = mt.layers.MTreeLSTM(3, 4, jit_compile=False), as_ids([tree], padded=True)
    x = tf.random.normal([1, 3, 2])
    layer(x, ids)
    h, cell = layer.node_states(x, ids)[0][0], layer.cell
    gates = tf.sigmoid(x[0, 2:] @ cell.forget_kernel + h[:2] @ cell.forget_recurrent_kernel)
    np.testing.assert_allclose(layer.forget_gates(x, ids)[0], [*np.mean(gates, 1), 0], atol=1e-6)


@pytest.fixture(scope="module", params=[True, False], ids=["kernel", "loop"])
def traced_layer(request):
    return tf.function(mt.layers.MTreeLSTM(2, 4, jit_compile=False, use_fused=request.param))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parents": [[1, -1, 1], [1, 0, -1]]}, "cycle"),
        ({"parents": [[1, -1, 1], [0, 2, -1]]}, "cycle"),
        ({"parents": [[1, -1, 1], [1, 0, -1]], "levels": [[0, 1, 0]] * 2}, "cycle"),
        ({"parents": [[1, -1, 1], [1, 2, 0]]}, "no root"),
        ({"parents": [[1, -1, 1], [-1, -1, 0]]}, "several roots"),
        ({"parents": [[1, -1, 1], [3, -1, 1]]}, "out of range"),
        ({"parents": [[1, -1, 1], [-2, -1, 1]]}, "out of range"),
        ({"length": [3, 0]}, "length"),
        ({"length": [3, 4]}, "length"),
        ({"relations": [[0, 0, 0], [0, 4, 0]]}, "num_relations=4"),
        ({"extra_edges": [[[0, 2]], [[1, 0]]]}, "cycle"),
        ({"extra_edges": [[[0, 2]], [[0, 3]]]}, "out of range"),
    ],
)
def test_bad_tensors_are_refused_with_the_trees_position(traced_layer, change, message):
    trees = {"parents": [[1, -1, 1]] * 2, "relations": [[0] * 3] * 2, "length": [3, 3]} | change
    if "extra_edges" in trees:
        trees |= {"extra_relations": [[0], [0]], "extra_length": [1, 1]}
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"(?s){message}.*batch:.*\[1\]"):
        traced_layer(tf.ones([2, 3, 2]), {key: tf.constant(v) for key, v in trees.items()})


def test_mistakes_in_building_a_model_say_what_to_do():
    batch = next(iter(mt.dataset(sentences(2), padded=True)))
    x = tf.ones([*batch["tokens"].shape, 2])
    for call, message in [
        (lambda: mt.layers.MTreeLSTM(2, 4)(x, batch), "TreeVectorization"),
        (lambda: mt.layers.MTreeLSTM(2)(x, batch), "num_relations"),
        (lambda: mt.layers.MTreeLSTM(2, 4)(x[..., 0], batch), "embedding"),
        (lambda: mt.layers.MTreeLSTM(2, 4)(x, {"a": batch, "b": batch}), "JoinPair"),
        (lambda: mt.layers.MTreeLSTM(0, 4), "units"),
        (lambda: mt.layers.MTreeLSTM(2, 4, use_fused="yes"), "use_fused"),
        (lambda: mt.layers.TreeVectorization()(batch), "adapt"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
