"""Prints the losses and weights of small models on one CPU device, and then on two."""

import json

import keras
import numpy as np
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences


def own_loop(strategy):
    """The loss that `train_step` tracks, over batches of 5, 5 and 1."""
    trees, steady = sentences(11), {"dropout": 0.0, "input_dropout": 0.0, "word_dropout": 0.0}
    with strategy.scope():
        model = mt.TreeModel.from_examples(trees, cell="bag-of-words", seed=0, **TINY | steady)
        data = strategy.experimental_distribute_dataset(model.dataset(trees, batch_size=5))
    step = tf.function(lambda batch: strategy.run(model.train_step, (batch,)), autograph=False)
    for batch in data:
        step.get_concrete_function(data.element_spec)(batch)
    return [float(model.get_metrics_result()["loss"])], model


def masked_labels(strategy, reduction):
    """The first replica gets two rows with five labels, and the second one row with one."""
    ids = np.array([[1, 2, 3], [2, 1, 0], [3, 0, 0]])
    keras.utils.set_random_seed(0)
    with strategy.scope():
        layers = [keras.layers.Embedding(4, 2, mask_zero=True)]
        layers += [keras.layers.Dense(1, kernel_regularizer="l2")]
        model = keras.Sequential([keras.Input((3,), dtype="int64"), *layers])
        model.compile(keras.optimizers.SGD(0.1), keras.losses.MeanSquaredError(reduction))
    data = tf.data.Dataset.from_tensors((ids, ids[..., None].astype("float32")))
    return [mt.DistributedFit(model, strategy).epoch(data)], model


if __name__ == "__main__":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    two = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    for strategy in (tf.distribute.get_strategy(), two):
        found = [own_loop(strategy)]
        found += [masked_labels(strategy, reduction) for reduction in ("sum", "mean")]
        rows = [[*losses, *model.trainable_weights[-1].numpy().tolist()] for losses, model in found]
        print(json.dumps(np.concatenate(rows).tolist()))
