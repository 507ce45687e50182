"""Trains on sharded records under the strategy named, and saves the weights after each pass."""

import sys

import keras
import numpy as np
import tensorflow as tf

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS


def make_model():
    trees = mt.Input()
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)(trees)
    layer = mt.layers.MTreeLSTM(4, 4, 2, embedding=mt.layers.Embedding(8, 4), bias_regularizer="l2")
    model = keras.Model(trees, keras.layers.Dense(2, "softmax")(layer(ids["tokens"], ids)))
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(0, 0.5, weight.shape) for weight in model.weights])
    model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy")
    return model


def global_batches(records):
    """Batches of 4, 3 and 1: even, uneven, and one that leaves a replica nothing."""
    return [mt.read_records(records, ["neg", "pos"], batch_size=size).take(1) for size in (4, 3, 1)]


if __name__ == "__main__":
    name, records, out = sys.argv[1:]
    if name == "mirrored":
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    else:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    assert strategy.num_replicas_in_sync == 2
    with strategy.scope():
        model = make_model()
    fit, steps = mt.DistributedFit(model, strategy), []
    for batch in global_batches(records):
        fit.epoch(batch)
        steps.append(np.concatenate([weight.ravel() for weight in model.get_weights()]))
    np.save(out, steps)
