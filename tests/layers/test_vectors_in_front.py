"""The layer reads the very vectors that it is given, so whoever asks gets their gradient."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS, sentences

TREES = sentences(6) * 2


class Saliency(keras.Model):
    """Predicts the gradient of the roots by a frozen stock embedding's output."""

    def __init__(self, use_fused):
        super().__init__()
        self.vectorize = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)
        self.embed = keras.layers.Embedding(8, 3, trainable=False)
        self.encode = mt.layers.MTreeLSTM(2, 4, 2, jit_compile=False, use_fused=use_fused)

    def call(self, trees):
        ids = self.vectorize(trees)
        x = self.embed(ids["tokens"])
        with tf.GradientTape() as tape:
            tape.watch(x)
            roots = self.encode(x, ids)
        return tape.gradient(roots, x)

    def predict_step(self, trees):
        ids = self.vectorize(trees)
        x = self.embed(ids["tokens"])
        return tf.gradients(self.encode(x, ids), x)[0]


@pytest.mark.parametrize("use_fused", ["auto", pytest.param(False, marks=pytest.mark.slow)])
def test_a_predict_step_gets_the_gradient_of_an_embeddings_output(use_fused):
    model, data = Saliency(use_fused), mt.dataset(TREES, padded=True)
    expected = tf.convert_to_tensor(model(next(iter(data)))).numpy()
    assert np.abs(expected[6:]).max() > 0
    np.testing.assert_allclose(model.predict(data, verbose=0), expected, atol=1e-6)
