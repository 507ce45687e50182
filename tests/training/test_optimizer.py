"""The fused optimizer against Keras' own."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_mtree.model.optimizer import FusedOptimizer

STOCK = {
    "adam": lambda: keras.optimizers.Adam(0.1, epsilon=1e-8),
    "adagrad": lambda: keras.optimizers.Adagrad(0.1),
    "adadelta": lambda: keras.optimizers.Adadelta(0.1),
    "sgd": lambda: keras.optimizers.SGD(0.1),
}


def kernel_and_table(start):
    return [keras.Variable(start), keras.Variable(start)]


def told(optimizer, kernel, table):
    own = getattr(optimizer, "inner_optimizer", optimizer)
    own.name_weights({"kernel": kernel, "table": table}, tables=[table])
    return optimizer


@pytest.mark.parametrize("rule", STOCK)
def test_steps_equal_keras(rule):
    rng = np.random.default_rng(0)
    start = rng.normal(size=(3, 2)).astype("float32")
    ours, theirs = (kernel_and_table(start) for _ in range(2))
    fused, stock = FusedOptimizer(rule, 0.1, l2=0.5, table_rule=rule), STOCK[rule]()
    told(fused, *ours).build(ours)
    step = tf.function(lambda gradients: fused.apply(gradients, ours))
    for _ in range(3):
        dense = tf.constant(rng.normal(size=(3, 2)), tf.float32)
        sparse = tf.IndexedSlices(dense, tf.constant([2, 0, 2]), tf.constant([3, 2]))
        step([dense, sparse])
        stock.apply([dense + 0.5 * theirs[0], tf.convert_to_tensor(sparse)], theirs)
    np.testing.assert_allclose([v.numpy() for v in ours], [v.numpy() for v in theirs], atol=1e-5)


def test_the_average_is_a_weighted_mean_of_the_steps_and_swaps_back():
    weight, fused = keras.Variable([10.0]), FusedOptimizer("sgd", 1.0, averaging=0.5)
    for _ in range(3):
        fused.apply([tf.constant([1.0])], [weight])
    fused.swap_averages([weight])
    assert fused.swapped and weight.numpy() == pytest.approx((9 * 1 + 8 * 2 + 7 * 4) / 7)
    fused.swap_averages([weight])
    assert weight.numpy() == 7
    fused.restart_averages([weight])
    for _ in range(2):
        fused.apply([tf.constant([1.0])], [weight])
    fused.swap_averages([weight])
    assert weight.numpy() == pytest.approx((6 * 1 + 5 * 2) / 3)


def test_constraints_hold_for_kernels_and_tables():
    weights = kernel_and_table([[1.0, 3.0]])
    for weight in weights:
        weight.constraint = keras.constraints.NonNeg()
    gradient = tf.constant([[2.0, 2.0]])
    told(FusedOptimizer("sgd", 1.0), *weights).apply(
        [gradient, tf.IndexedSlices(gradient, [0])], weights
    )
    assert [weight.numpy().tolist() for weight in weights] == [[[0, 1]]] * 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: FusedOptimizer("sgd", 1.0, global_clipnorm=5.0, loss_scale_factor=64.0),
        lambda: keras.optimizers.LossScaleOptimizer(FusedOptimizer("sgd", 1.0), 64.0),
    ],
    ids=["fixed", "dynamic"],
)
def test_a_scaled_loss_gives_the_steps_of_the_plain_one(make):
    weights = kernel_and_table([[1.0], [1.0]])
    optimizer = told(make(), *weights)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(weights[0]) + 2 * tf.gather(weights[1].value, [1])
        scaled = optimizer.scale_loss(loss)
    assert scaled == 64 * loss
    optimizer.apply(tape.gradient(scaled, weights), weights)
    assert [weight.numpy().ravel().tolist() for weight in weights] == [[0, 0], [1, -1]]


def test_its_config_keeps_every_option():
    options = {"l2": 0.5, "global_clipnorm": 2.0, "table_rule": "adagrad", "table_scale": 3.0}
    options |= {"averaging": 0.9, "loss_scale_factor": 8.0, "name": "mine", "rule": "adadelta"}
    schedule = keras.optimizers.schedules.CosineDecay(0.25, 10)
    config = keras.optimizers.serialize(FusedOptimizer(learning_rate=schedule, **options))
    again = keras.optimizers.deserialize(json.loads(json.dumps(config)))
    assert {name: getattr(again, name) for name in options} == options
    again.iterations.assign(5)
    assert float(again.learning_rate) == pytest.approx(0.125)
