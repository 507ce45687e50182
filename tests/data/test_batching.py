"""Batches in each order, and how they reach a traced step."""

import time

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import RELATIONS, TINY, WORDS, sentences
from tf_mtree.data.batching import EpochBatches, draw, size_order
from tf_mtree.data.packing import Packed
from tf_mtree.data.sizes import NODE_BUDGET
from tf_mtree.heads.target import Target
from tf_mtree.model.predicting import Runner

BOTH = pytest.mark.parametrize("padded", [False, True])


def stars(sizes):
    return [mt.Tree(["good"] * n, [-1] + [0] * (n - 1), label=float(n)) for n in sizes]


def labels_of(data):
    return [y.numpy().astype(int).tolist() for _, y in data]


def test_a_seed_gives_the_order_that_stored_runs_were_trained_in():
    keras.utils.set_random_seed(0)
    batches = EpochBatches(Packed(stars(range(1, 11)), Target.of(float, False)), 3, max_nodes=24)
    assert labels_of(batches.dataset) == [[1, 2, 3], [4, 5, 6], [7, 8], [10, 9]]
    for seed in (8, 7):
        batches.shuffle(seed)
    assert labels_of(batches.dataset) == [[2, 1, 5], [3, 8], [6, 4, 7], [10, 9]]
    assert batches.steps == len(batches.dataset) == 4


def test_scoring_takes_trees_of_like_size_together():
    packed = Packed(stars([2, 9000, 1, 6000, 3, 5000]), Target.of(float, False))
    assert labels_of(draw(packed, size_order(packed))) == [[9000], [6000, 5000], [3, 2, 1]]


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("steps_per_execution", [1, 32])
def test_an_own_model_is_not_traced_again_for_every_width(padded, steps_per_execution):
    traces = []

    class Counting(keras.Model):
        def __init__(self):
            super().__init__()
            self.embed, self.dense = keras.layers.Embedding(8, 3), keras.layers.Dense(1)

        def call(self, ids):
            traces.append(ids["tokens"].shape)
            return self.dense(tf.reduce_sum(self.embed(ids["tokens"]), 1))

    vectorize = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)
    data = mt.dataset(stars(range(1, 42)), float, batch_size=2, padded=padded)
    data, model = data.map(lambda x, y: (vectorize(x), y)), Counting()
    assert all(spec.dtype == "int32" for spec in tf.nest.flatten(data.element_spec[0]))
    model(next(iter(data))[0])
    traces.clear()
    model.compile(keras.optimizers.SGD(1e-6), "mse", steps_per_execution=steps_per_execution)
    model.optimizer.build(model.trainable_variables)
    model.fit(data, epochs=2, shuffle=False, verbose=0)
    assert int(model.optimizer.iterations.numpy()) == 42
    # At most: the first width, any width, and the last batch's size.
    assert 1 <= len(traces) <= 3


def test_steps_that_overlap_keep_their_order_and_their_errors():
    def checked(x):
        if x[0] > 10:
            raise ValueError("too large")
        time.sleep(0.02 * (x[0] % 2 == 0))
        return x

    def results(count):
        runner = Runner(lambda x: tf.numpy_function(checked, [x["number"]], tf.int64))
        # Each batch fills the budget, so none are joined.
        batches = {"number": np.arange(count), "length": np.full(count, NODE_BUDGET)}
        found = list(runner.over(tf.data.Dataset.from_tensor_slices(batches).batch(1)))
        assert len(found) == count
        return np.concatenate(found).tolist()

    assert results(9) == list(range(9))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        results(20)


@pytest.mark.slow
def test_one_pair_is_answered_as_among_many_and_by_the_latest_weights():
    trees = sentences(16, dag=True)
    pairs = [mt.Pair(a, b, a.label) for a, b in zip(trees, trees[3:], strict=False)]
    pairs.append(mt.Pair(mt.Tree(["good"], [-1]), mt.Tree(["unseen\0", ""], [1, -1]), "pos"))
    model = mt.TreeModel.from_examples(pairs, seed=0, **TINY)
    before = model.predict(pairs)
    model.set_weights([1.5 * weight for weight in model.get_weights()])
    wanted = model(next(iter(model.dataset(pairs, labelled=False))))
    assert abs(wanted - before).numpy().max() > 1e-3
    np.testing.assert_allclose([model.predict(pair)[0] for pair in pairs], wanted, atol=1e-5)
