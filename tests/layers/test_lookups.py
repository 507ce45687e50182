"""The layer reads an embedding in front of it by its ids, unless that could change a result."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS, as_ids, sentences
from tf_mtree.layers import lookups, recursive
from tf_mtree.layers.tracing import step_function

TREES = sentences(6)
TARGETS = np.ones((6, 2), "float32")


@pytest.fixture
def found(monkeypatch):
    """For each call of the layer, whether it went by the ids."""
    calls = []

    def spy(vectors):
        calls.append(lookups.looked_up(vectors) is not None)
        return lookups.looked_up(vectors)

    monkeypatch.setattr(recursive, "looked_up", spy)
    return calls


class Encoder(keras.Model):
    def __init__(self, embedding, **options):
        super().__init__()
        self.vectorize = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)
        self.embed = embedding
        self.encode = mt.layers.MTreeLSTM(2, 4, 2, jit_compile=False, **options)

    def call(self, trees):
        ids = self.vectorize(trees)
        return self.encode(self.embed(ids["tokens"]), ids)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "tuned", "options"),
    [
        (keras.layers.Embedding, False, {"dropout": 0.5, "seed": 0}),
        (keras.layers.Embedding, True, {}),
        (mt.layers.Embedding, False, {"use_fused": False}),
    ],
)
def test_keras_steps_give_the_results_of_the_vectors(kind, tuned, options, found):
    data, results = mt.dataset(TREES, targets=TARGETS), []
    for eagerly in (True, False):
        keras.utils.set_random_seed(0)
        model = Encoder(kind(8, 3, trainable=tuned), **options)
        model(next(iter(data))[0])
        model.compile(keras.optimizers.SGD(1.0), "mse", run_eagerly=eagerly)
        model.optimizer.build(model.trainable_variables)
        found.clear()
        model.fit(data, verbose=0, shuffle=False)
        results.append([model.predict(data, verbose=0), *model.get_weights()])
        assert found == ([False, False] if eagerly else [not tuned, True])
    for by_vectors, by_ids in zip(*results, strict=True):
        np.testing.assert_allclose(by_ids, by_vectors, atol=1e-5)


class Saliency(Encoder):
    def call(self, trees):
        ids = self.vectorize(trees)
        x = self.embed(ids["tokens"])
        with tf.GradientTape() as tape:
            tape.watch(x)
            roots = self.encode(x, ids)
        self.size.assign(tf.norm(tape.gradient(roots, x)))
        return roots


class Adversarial(Encoder):
    def train_step(self, data):
        ids = self.vectorize(data[0])
        with tf.GradientTape() as tape:
            tape.watch(x := self.embed(ids["tokens"]))
            roots = self.encode(x, ids)
        self.size.assign(tf.norm(tape.gradient(roots, x)))
        return {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Saliency, Adversarial])
def test_frozen_vectors_keep_their_gradient_for_whoever_may_ask(kind, found):
    model = kind(keras.layers.Embedding(8, 3, trainable=False))
    model.size = keras.Variable(0.0, trainable=False)
    model.compile("sgd", "mse")
    model.fit(mt.dataset(TREES, targets=TARGETS), verbose=0, shuffle=False)
    assert found and not any(found) and model.size.numpy() > 0


def test_only_rows_of_one_table_count_and_a_bad_id_is_still_refused(found):
    ids, layer = dict(as_ids(TREES, padded=True)), mt.layers.MTreeLSTM(2, 4, 2)
    table = tf.random.normal([8, 6], seed=0)
    for gather, is_lookup in [
        (lambda tokens: tf.gather(table, tokens), True),
        (lambda tokens: tf.gather(tf.stack([table] * 6), tokens, batch_dims=1), False),
        (lambda tokens: tf.gather(tf.gather(table, tokens), tf.range(6), axis=2), False),
    ]:
        step = step_function(lambda ids, gather=gather: layer(gather(ids["tokens"]), ids))
        np.testing.assert_allclose(layer(gather(ids["tokens"]), ids), step(ids), atol=1e-6)
        assert found[-1] == is_lookup
        with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
            step(ids | {"tokens": ids["tokens"] + 8})
