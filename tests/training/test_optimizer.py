"""The fused optimizer against Keras' own."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_mtree.models.optimizer import FusedOptimizer

STOCK = {
    "adam": lambda: keras.optimizers.Adam(0.1, epsilon=1e-8),
    "adagrad": lambda: keras.optimizers.Adagrad(0.1),
    "adadelta": lambda: keras.optimizers.Adadelta(0.1),
    "sgd": lambda: keras.optimizers.SGD(0.1),
}


@pytest.mark.parametrize("rule", STOCK)
def test_steps_equal_keras(rule):
    rng = np.random.default_rng(0)
    start = rng.normal(size=(3, 2)).astype("float32")
    ours, theirs = ([keras.Variable(start), keras.Variable(start)] for _ in range(2))
    fused, stock = (
        FusedOptimizer(rule, 0.1, l2=0.5, tables=ours[1:], table_rule=rule),
        STOCK[rule](),
    )
    fused.build(ours)
    step = tf.function(lambda gradients: fused.apply(gradients, ours))
    for _ in range(3):
        dense = tf.constant(rng.normal(size=(3, 2)), tf.float32)
        sparse = tf.IndexedSlices(dense, tf.constant([2, 0, 2]), tf.constant([3, 2]))
        step([dense, sparse])
        stock.apply([dense + 0.5 * theirs[0], tf.convert_to_tensor(sparse)], theirs)
    np.testing.assert_allclose([v.numpy() for v in ours], [v.numpy() for v in theirs], atol=1e-5)


def test_the_average_is_a_weighted_mean_of_the_steps_and_is_lent_only():
    weight, fused = keras.Variable([10.0]), FusedOptimizer("sgd", 1.0, averaging=0.5)
    for _ in range(3):
        fused.apply([tf.constant([1.0])], [weight])
    with fused.averaged([weight]):
        assert weight.numpy() == pytest.approx((9 * 1 + 8 * 2 + 7 * 4) / 7)
    assert weight.numpy() == 7
