"""Users' own embedders, cells and heads, and a model's encoder inside another model."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, python, sentences, served
from tests.serving.stand_in import assert_predicts_as

pytestmark = pytest.mark.slow

TRAIN, TEST = sentences(160), sentences(30, 1)
FAST = {"hidden": 8, "xla": False, "learning_rate": 0.05, "dropout": 0.0, "seed": 0}


@keras.saving.register_keras_serializable("tests")
class SumCell(mt.cells.Cell):
    def build(self, input_shape):
        self.w = self.add_weight(shape=(input_shape[-1], self.units))
        self.u = self.add_weight(shape=(self.units, self.units))

    def message(self, child, parent, edge):
        return child

    def update(self, inputs, received):
        return (tf.tanh(inputs @ self.w + received[0] @ self.u),)


@keras.saving.register_keras_serializable("tests")
@dataclass
class Table(mt.embedders.WordEmbedder):
    size: int

    def adapt(self, data):
        self._count = data.num_tokens
        assert {word for tree in data for word in tree.tokens} == set(data.words)

    def make_layer(self):
        return mt.layers.Embedding(self._count, self.size, "he_normal")


@keras.saving.register_keras_serializable("tests")
class Levels(mt.embedders.Embedder):
    """A node's vector depends on where it stands, so nothing may be shared."""

    def vectors(self, trees, ids):
        return keras.layers.Embedding(10, 4)(ids["levels"])


def test_own_parts_learn_resume_start_another_run_and_export(tmp_path):
    def options():
        return FAST | {"train": TRAIN, "readout": "max", "cell": SumCell(12), "embedder": Table(6)}

    mt.train("classify", tmp_path / "run", epochs=7, **options())
    metrics = mt.train("classify", tmp_path / "run", epochs=8, resume=True, test=TEST, **options())
    run = mt.Run(tmp_path / "run")
    layer = run.model.network.tree_layer
    assert isinstance(layer.cell, SumCell) and layer.embedding.output_dim == 6
    assert metrics["epochs"] == 8 and metrics["test"]["accuracy"] > 0.9
    wanted = run.model.predict(TEST)
    np.testing.assert_allclose(
        served(mt.export(run, tmp_path / "out"), TEST)["probabilities"], wanted, atol=1e-5
    )
    later = mt.TreeModel.from_examples(TRAIN, init_from=run.folder, **FAST)
    np.testing.assert_allclose(later.embed(TEST), run.embed(TEST), atol=1e-6)


def test_an_embedder_that_reads_more_than_the_word_shares_nothing():
    cell = mt.cells.MultiplicativeCell(4, relation_size=2)
    both = mt.embedders.Joined([Table(3), Levels()])
    model = mt.TreeModel.from_examples(TRAIN, embedder=both, cell=cell, **FAST)
    layer = model.network.tree_layer
    assert layer.cell is cell and cell.num_relations == 4
    assert layer.embedding is None and cell.kernel.shape[0] == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": "lstm", "top_down": True}, "top_down needs a tree cell"),
        ({"cell": "bag-of-words", "readout": "max"}, "readout needs a tree cell"),
        ({"cell": SumCell(4), "units": 8}, "units is an option of a part"),
        ({"embedder": Table(4), "pieces": 8}, "pieces is an option of a part"),
        ({"cell": SumCell}, "a part as an object"),
        ({"embedder": keras.layers.Dense(2)}, "Subclass `mt.embedders.Embedder`"),
        ({"head": "vector"}, "Use classes, sets"),
        ({"metric": "mse"}, "Use one of accuracy, macro-f1"),
    ],
)
def test_what_would_be_ignored_is_refused(options, message):
    with pytest.raises(mt.InputError, match=message):
        mt.TreeModel.from_examples(TEST, **options)


def test_the_examples_head_gives_honest_intervals_by_every_route(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/interval_head.py"))
    run, trees = example["main"](tmp_path / "run"), example["journeys"](500, 3)
    scores = run.evaluate(trees, errors=1)
    assert scores["coverage"] == pytest.approx(0.8, abs=0.07) and len(scores["errors"]) == 1
    train, bus = run.predict([mt.Tree(["journey", leg], [-1, 0]) for leg in ("train", "bus")])
    assert bus["high"] - bus["low"] > 3 * (train["high"] - train["low"]) > 0
    version = mt.export(run, tmp_path / "served")
    assert_predicts_as(run, version, trees[:5])
    printed = python(
        "import sys, tf_mtree as mt\n"
        "print(mt.Client(sys.argv[1]).rest_body([mt.Tree(['bus'], [-1])])['inputs']['tokens'])\n"
        "try:\n    mt.Run(sys.argv[2])\nexcept mt.InputError as error:\n    print(error)",
        version,
        run.folder,
    )
    assert "[['bus']]" in printed and "a part of your own, 'examples>Interval'" in printed


@pytest.mark.parametrize("pairs", [False, True])
def test_the_encoder_goes_into_another_model(pairs, tmp_path):
    examples = [mt.Pair(t, t, t.label) for t in TRAIN] if pairs else TRAIN
    model = mt.TreeModel.from_examples(examples, **TINY | FAST, pieces=16)
    before, trees = model.embed(TEST), mt.Input()
    vectors = model.encoder(trees)
    found = keras.Model(trees, vectors)(next(iter(mt.dataset(TEST))))
    np.testing.assert_allclose(found, before, atol=1e-6)
    outer = keras.Model(trees, keras.layers.Dense(1)(vectors))
    outer.compile(keras.optimizers.Adam(0.05), "mse")
    data = mt.dataset(TEST, targets=[len(tree) for tree in TEST], padded=True)
    outer.fit(data, epochs=2, verbose=0, shuffle=False)
    assert np.abs(model.embed(TEST) - before).max() > 0.01
    outer.save(tmp_path / "outer.keras")
    batch = next(iter(data))[0]
    np.testing.assert_allclose(
        keras.saving.load_model(tmp_path / "outer.keras")(batch), outer(batch), atol=1e-6
    )


def test_heads_load_without_tensorflow():
    code = "import sys, tf_mtree as mt; print(mt.heads.Sets(['a']).names, 'keras' in sys.modules)"
    assert python(code) == "['a'] False\n"
