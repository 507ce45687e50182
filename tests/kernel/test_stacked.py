"""The kernels of `Rounds` and `Readout` against TensorFlow's own ops and gradients."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_mtree as mt
from tests.samples import as_ids, sentences
from tf_mtree.engine.kernel.stacked import rounds, shards

TREES = [*sentences(30, 3, dag=True), mt.Tree(["a"], [-1], ["root"])]
NODES = sum(map(len, TREES))


@pytest.fixture(autouse=True)
def many_shards(monkeypatch):
    monkeypatch.setattr("tf_mtree.engine.kernel.fusing.cores", lambda: 2)
    monkeypatch.setattr(shards, "_LEAST", 8)
    monkeypatch.setattr(shards, "_MOST", NODES // 5)


def outputs_and_gradients(layer, x, training):
    """With weights that are all different from their starts, such as 0 for a bias."""
    rng, ids = np.random.default_rng(0), as_ids(TREES)
    layer.build(x.shape, ids)
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(0, 0.5, weight.shape))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x, ids, training=training)
    of_y = tf.constant(rng.normal(size=y.shape), y.dtype)
    return [y, *map(tf.convert_to_tensor, tape.gradient(y, [x, *layer.trainable_weights], of_y))]


def assert_alike(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=2e-5 * np.abs(other).max(), rtol=1e-4)


@pytest.mark.parametrize(
    ("cell", "size", "dropout", "training"),
    [
        (lambda: mt.cells.MultiplicativeCell(3, 4, 2), 5, 0.3, True),
        (lambda: mt.cells.MultiplicativeCell(9, 4, 2), 18, 0.3, False),
        (lambda: mt.cells.ChildSumCell(3), 6, 0.3, True),
        (lambda: mt.cells.ChildSumCell(3), 4, 0.0, True),
    ],
)
def test_rounds_at_once_are_rounds_pass_by_pass(cell, size, dropout, training, monkeypatch):
    words, plans, make_plan = tf.random.stateless_normal([7, size], [0, 0]), [], rounds.make_plan
    x = tf.gather(words, tf.range(NODES) % 7)
    at_once, apart = (mt.layers.Rounds(cell(), 2, dropout=dropout, seed=0) for _ in range(2))
    apart._fuses = lambda training: False
    expected = outputs_and_gradients(apart, x, training)
    monkeypatch.setattr(rounds, "make_plan", lambda *given: plans.append(0) or make_plan(*given))
    assert_alike(outputs_and_gradients(at_once, x, training), expected)
    assert len(plans) == 6 * 2 * (1 if training else 2)  # For each shard and direction.


@pytest.mark.parametrize("readout", ["root+max+mean+sum+attention+attention", "max"])
@pytest.mark.parametrize("training", [True, False])
def test_the_readouts_kernel_gives_what_the_ops_do(readout, training):
    x = tf.round(3 * tf.random.stateless_normal([NODES, 11], [0, 0]))  # With ties.
    fused, plain = (mt.layers.Readout(readout, 3, use_fused=choice) for choice in (True, False))
    assert_alike(*(outputs_and_gradients(layer, x, training) for layer in (fused, plain)))


def test_a_nan_reaches_its_own_tree_and_no_other():
    keras.utils.set_random_seed(0)
    x, ids = np.ones((NODES, 4), "float32"), as_ids(TREES)
    x[0, 0] = np.nan
    nodes = mt.layers.Rounds(mt.cells.ChildSumCell(2))(x, ids)
    is_nan = np.isnan(mt.layers.Readout("max+sum+attention")(nodes, ids))
    assert is_nan[0].all() and not is_nan[1:].any()


@given(st.lists(st.integers(1, 60), max_size=20), st.integers(1, 4))
def test_shards_cover_the_nodes_with_whole_trees(lengths, cores):
    cuts = shards.cut(np.repeat(np.arange(len(lengths)), lengths), cores)
    assert [node for nodes in cuts for node in range(sum(lengths))[nodes]] == [*range(sum(lengths))]
    assert {nodes.stop for nodes in cuts} <= set(np.cumsum(lengths))
