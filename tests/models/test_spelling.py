"""Training looks a word's pieces up, where prediction hashes them."""

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tf_mtree.model.optimizer import FusedOptimizer
from tf_mtree.parts.embedders.spelled import Spelling

WORDS = ["readLine", "read_line", "", "x", "Größe42"]


def spelling():
    layer = Spelling(mt.layers.Embedding(len(WORDS) + 2, 3), WORDS, buckets=16)
    layer.build((None,))
    for weight in layer.weights:
        weight.assign(np.random.default_rng(0).normal(size=weight.shape))
    return layer


@pytest.mark.parametrize("words", [[*WORDS[::-1], "x"], ["x", "neverSeen", "readLine"]])
def test_a_traced_training_step_equals_an_eager_one_that_hashes(words):
    def stepped(training, wrap):
        layer, optimizer = spelling(), FusedOptimizer("adam", 0.1, table_rule="adagrad")
        optimizer.name_weights({}, tables=layer.weights)
        optimizer.build(layer.trainable_weights)

        def step(tokens):
            with tf.GradientTape() as tape:
                loss = tf.nn.l2_loss(vectors := layer(tokens, training=training))
            optimizer.apply(tape.gradient(loss, layer.trainable_weights), layer.trainable_weights)
            return vectors

        return [wrap(step)(tf.constant(words)), *layer.get_weights()]

    found, expected = stepped(True, tf.function), stepped(False, lambda step: step)
    assert not np.allclose(found[-1], spelling().get_weights()[-1])
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)
