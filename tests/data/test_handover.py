"""Batches reach a `tf.function` in one trace, and behave as any others of `tf.data`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.data.test_pipeline import listed
from tests.samples import RELATIONS, WORDS, sentences

BOTH = pytest.mark.parametrize("padded", [False, True])
STARS = [mt.Tree(["a"] * n, [-1] + [0] * (n - 1), node_labels=["x"] * n) for n in range(1, 13)]


def stars(padded, **options):
    return mt.dataset(STARS, batch_size=3, padded=padded, **options)


def nodes(trees):
    return tf.reduce_sum(tf.cast(trees["parents"] == 0, tf.int32)) + tf.size(trees["length"])


@BOTH
def test_the_batches_are_those_of_tensorflows_own_iterator(padded):
    trees = [t.replace(features=np.ones((len(t), 2)) * len(t)) for t in sentences(10, dag=True)]
    pairs = [mt.Pair(a, b, a.label) for a, b in zip(trees, reversed(trees), strict=True)]
    data = mt.dataset(pairs, ["neg", "pos"], batch_size=4, padded=padded)
    wanted, optionals = list(tf.data.Dataset.__iter__(data)), iter(data)
    for batch, plain in zip(data, wanted, strict=True):
        for found in (batch, optionals.get_next_as_optional().get_value()):
            assert listed(found) == listed(plain)
            for part, other in zip(*map(tf.nest.flatten, (found, plain)), strict=True):
                assert (type(part), part.shape) == (type(other), other.shape)
                assert tf.type_spec_from_value(other).is_subtype_of(tf.type_spec_from_value(part))
            assert listed(next(iter(tf.data.Dataset.from_tensors(found)))) == listed(plain)
    rows = tf.data.Dataset.from_tensor_slices(batch)
    assert listed(next(iter(rows.ragged_batch(4)))[0]["a"]) == listed(batch[0]["a"])
    assert not optionals.get_next_as_optional().has_value()
    assert len(data) == len(list(data.as_numpy_iterator() if padded else data)) == 3


@BOTH
@pytest.mark.parametrize(
    "stage",
    [
        lambda data: data,
        lambda data: data.cache().shuffle(4).repeat().take(4).prefetch(1),
        lambda data: data.map(lambda x, y, w: (x | {"more": x["length"]}, y, 2 * w)),
    ],
)
def test_all_widths_share_a_trace_that_knows_the_batch_size(padded, stage):
    shapes = []

    @tf.function
    def step(x, y, weights):
        shapes.append([part.shape.as_list() for part in (x["parents"], x["length"], y)])
        return nodes(x)

    data = stage(stars(padded, labels=["x"], per_node=True))
    assert sorted(int(step(*batch)) for batch in data) == [6, 15, 24, 33]
    assert shapes == [[[3, None], [3], [3, None]]]


def test_a_width_that_cannot_vary_is_known_to_the_trace():
    shape = tf.function(lambda x: tf.constant(x.shape.as_list()))
    alike = mt.dataset([STARS[4]] * 2, padded=True)
    assert shape(next(iter(alike))["parents"]).numpy().tolist() == [2, 5]

    def with_table(x):
        table = tf.numpy_function(lambda n: np.ones((len(n), 7)), [x["length"]], tf.float64)
        return x | {"table": tf.ensure_shape(table, [None, None])}

    assert shape(next(iter(stars(True).map(with_table)))["table"]).numpy().tolist() == [3, 7]


@BOTH
def test_a_function_traced_on_a_batch_takes_other_tensors_and_is_saved(padded, tmp_path):
    module, batch = tf.Module(), next(iter(stars(padded)))
    other = next(tf.data.Dataset.__iter__(stars(padded).skip(1)))
    module.nodes = tf.function(nodes)
    concrete = module.nodes.get_concrete_function(batch)
    assert (int(concrete(batch)), int(concrete(other))) == (6, 15)
    with pytest.raises((TypeError, ValueError)):
        concrete(batch | {"length": batch["length"][:2]})
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert (int(loaded.nodes(batch)), int(loaded.nodes(other))) == (6, 15)
    assert int(tf.function(lambda: nodes(batch))()) == 6  # Captured, and not passed.


@BOTH
def test_an_iterator_goes_on_in_a_function_and_from_a_checkpoint(padded, tmp_path):
    data = stars(padded)
    iterator, restored = iter(data), iter(data)
    assert int(nodes(next(iterator))) == 6
    assert int(tf.function(lambda given: nodes(next(given)))(iterator)) == 15
    path = tf.train.Checkpoint(iterator=iterator).write(str(tmp_path / "state"))
    tf.train.Checkpoint(iterator=restored).read(path)
    assert int(tf.function(lambda: nodes(iterator.get_next_as_optional().get_value()))()) == 24
    assert [int(nodes(batch)) for batch in restored] == [24, 33]
    assert int(tf.function(lambda: nodes(next(iter(data))))()) == 6


def test_a_stage_may_give_anything():
    data = stars(False).map(lambda x: (x["parents"].to_sparse(), None, x["tokens"][:, :, None]))
    sparse, nothing, deep = next(iter(data))
    assert (len(sparse.values), nothing, deep.shape.rank) == (6, None, 3)
    assert [int(n) for n in stars(False).map(nodes)] == [6, 15, 24, 33]


@pytest.mark.slow
@BOTH
def test_keras_traces_its_steps_once(padded):
    traces = []

    class Counting(keras.Model):
        def __init__(self):
            super().__init__()
            self.vectorize = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)
            self.embed, self.encode = keras.layers.Embedding(8, 3), mt.layers.MTreeLSTM(2, 4)

        def call(self, trees):
            traces.append(not tf.executing_eagerly())
            ids = self.vectorize(trees)
            return self.encode(self.embed(ids["tokens"]), ids)

    data, model = stars(padded, targets=np.zeros((12, 2))), Counting()
    wanted = np.concatenate([model(x) for x, _ in data])
    traces.clear()
    np.testing.assert_allclose(model.predict(data, verbose=0), wanted, atol=1e-6)
    model.compile("sgd", "mse")
    model.optimizer.build(model.trainable_variables)
    model.fit(data, shuffle=False, verbose=0)
    assert sum(traces) == 2
