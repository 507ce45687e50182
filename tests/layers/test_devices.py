"""What a GPU would be given to do, as far as a CPU can show it."""

import json
import os

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS, as_ids, python, sentences
from tf_mtree.engine.loop import cell_loop

pytestmark = pytest.mark.slow


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr("tf_mtree.engine.modes.has_gpu", lambda: True)


def test_a_training_step_copies_little_between_host_and_device(request):
    code = "import runpy; runpy.run_module('tests.layers.copies', run_name='__main__')"
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}  # It makes CPU-only ops.
    printed = python(code, cwd=request.config.rootpath, env=environment)
    for found in json.loads(printed).values():
        assert 0 < len(found["sent"]) <= 16, found
        if tf.test.is_built_with_cuda():
            assert len(found["to host"]) == 1, found  # The step's result.
            assert len(found["to device"]) <= 7, found


class Late(keras.Model):
    """Keras sees no layer in it when it decides whether to compile its steps."""

    def build(self, shapes):
        self.tree = mt.layers.MTreeLSTM(2, 4, 2, embedding=mt.layers.Embedding(8, 2))

    def call(self, ids):
        return self.tree(ids["tokens"], ids)


def test_a_step_that_is_compiled_whole_is_refused_with_the_fix(gpu):
    batch, model = as_ids(sentences(8), padded=True), Late()
    model.compile("sgd", "mse", jit_compile=True)
    with pytest.raises(tf.errors.OpError, match=r"Give_model\.compile_jit_compile_False"):
        model.train_on_batch(batch, np.ones((8, 2), "float32"))
    model.compile("sgd", "mse", jit_compile=False)
    np.testing.assert_allclose(model.predict_on_batch(batch), model(batch), atol=1e-6)


def test_an_export_has_the_tiles_of_a_cpu(gpu, tmp_path, monkeypatch):
    for_gpu, schedule = [], cell_loop.schedule
    monkeypatch.setattr(cell_loop, "schedule", lambda *a: for_gpu.append(a[-1]) or schedule(*a))
    trees = mt.Input()
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=RELATIONS)(trees)
    embedding = mt.layers.Embedding(8, 2)
    layer = mt.layers.Recursive(mt.cells.ChildSumCell(2), embedding=embedding, jit_compile=False)
    model = keras.Model(trees, layer(ids["tokens"], ids))
    tf.function(model).get_concrete_function(next(iter(mt.dataset(sentences(2)))), training=True)
    assert for_gpu.pop() is True
    mt.export(model, tmp_path, labels=["neg", "pos"])
    assert set(for_gpu) == {False}
