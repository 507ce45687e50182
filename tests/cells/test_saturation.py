"""The LSTM cells' bounded memory."""

import keras
import numpy as np
import pytest

import tf_mtree as mt
from tests.cells import plain
from tests.cells.test_conformance import CELLS, IDS, SIZE
from tests.samples import TINY, as_ids, as_ragged, sentences


@pytest.mark.parametrize("name", ["child-sum", "additive", "multiplicative", "full", "nary-lstm"])
@pytest.mark.slow
def test_a_saturated_cell_follows_its_equations_after_a_round_trip(name, monkeypatch):
    def step(*arguments, usual=plain.step_of(name)):  # noqa: B008
        h, c = usual(*arguments)
        return h / np.tanh(c) * np.tanh(2.5 * c), np.tanh(2.5 * c)

    monkeypatch.setattr(plain, "step_of", lambda _: step)
    stored = keras.saving.serialize_keras_object(CELLS[name](saturation=2.5))
    cell = keras.saving.deserialize_keras_object(stored)
    trees = [mt.Tree(["good"] * 5, [1, 4, 3, 4, -1], [next(iter(IDS))] * 5)]
    x = np.random.default_rng(0).normal(size=(5, SIZE))
    layer = mt.layers.Recursive(cell, return_sequences=True, jit_compile=False)
    found = layer(as_ragged([x], "float32"), as_ids(trees)).values
    weights = {weight.name: weight.numpy() for weight in cell.weights}
    np.testing.assert_allclose(found, plain.outputs(name, weights, trees[0], x, IDS), atol=1e-5)


def test_the_ready_layer_keeps_its_saturation():
    config = mt.layers.MTreeLSTM(2, 3, saturation=2).get_config()
    assert mt.layers.MTreeLSTM.from_config(config).cell.saturation == 2


@pytest.mark.parametrize("value", [-1, float("nan"), "2", None])
def test_a_saturation_that_is_no_gain_is_refused(value):
    with pytest.raises(ValueError, match="`saturation` must be a number from 0"):
        mt.cells.NaryLSTMCell(2, saturation=value)


def test_the_setting_reaches_the_cell_or_says_why_it_cannot():
    model = mt.TreeModel.from_examples(sentences(8), saturation=2.0, **TINY | {"top_down": False})
    assert model.get_layer("tree").cell.saturation == 2
    with pytest.raises(mt.InputError, match="saturation needs a Tree-LSTM cell, and not lstm"):
        mt.TreeModel.from_examples(sentences(8), saturation=2.0, cell="lstm", **TINY)
