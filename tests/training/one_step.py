"""Trains on sharded records under the strategy named, and saves the losses and the weights."""

import sys

import keras
import numpy as np
import tensorflow as tf

import tf_mtree as mt
from tests.samples import RELATIONS, TINY, WORDS, sentences

TAGGED = [t.replace(label=None, node_labels=list(map(len, t.tokens))) for t in sentences(8)]
STEADY = {"dropout": 0.0, "input_dropout": 0.0, "word_dropout": 0.0, "learning_rate": 0.1}
STEADY |= {"optimizer": "sgd", "embedding_optimizer": "sgd"}


class Penalized(keras.Model):
    """Its loss has Keras' own terms, a constant, a mean over the batch, and a Keras loss object."""

    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
        extra = 100 + tf.reduce_mean(y_pred[:, 0]) + keras.losses.Huber()(y_pred * 0, y_pred)
        return 2 * super().compute_loss(x, y, y_pred, sample_weight) + extra


class PenalizedTreeModel(mt.TreeModel):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        extra = 100 + tf.reduce_sum(tf.square(self.get_layer("output").kernel))
        return super().compute_loss(x, y, y_pred, sample_weight, training) + extra


def make_models():
    trees = mt.Input()
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)(trees)
    layer = mt.layers.MTreeLSTM(4, 4, 2, embedding=mt.layers.Embedding(8, 4), bias_regularizer="l2")
    own = Penalized(trees, keras.layers.Dense(2, "softmax")(layer(ids["tokens"], ids)))
    own.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy")
    tagger = PenalizedTreeModel.from_examples(TAGGED, **TINY | STEADY)
    tagger.recipe_callbacks, rng = [], np.random.default_rng(0)
    for weight in (*own.trainable_weights, *tagger.trainable_weights):
        weight.assign(rng.normal(0, 0.5, weight.shape))
    return own, tagger


def steps(models, records, step):
    """Each step's loss and then the weights. `step` takes a model and a dataset of one batch.

    The batches have 4, 3 and 1 trees: even, uneven, and one that leaves a replica nothing.
    """
    found = []
    for size in (4, 3, 1):
        streamed = mt.read_records(records, ["neg", "pos"], batch_size=size)
        row = []
        for model, data in zip(
            models, [streamed, models[1].dataset(TAGGED, batch_size=size)], strict=True
        ):
            row += [
                [step(model, data.take(1))],
                *(w.numpy().ravel() for w in model.trainable_weights),
            ]
        found.append(np.concatenate(row))
    return found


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
        models = make_models()
    fits = {id(model): mt.DistributedFit(model, strategy) for model in models}
    np.save(out, steps(models, records, lambda model, data: fits[id(model)].epoch(data)))
