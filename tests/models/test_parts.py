"""A model holds its parts, and its optimizer knows their tables."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences

pytestmark = pytest.mark.slow

TREES = sentences(12)


@keras.saving.register_keras_serializable("tests")
class Lookup(keras.layers.Layer):
    """Its table is not named `embeddings`, and its dense kernel is."""

    def __init__(self, count=20, **kwargs):
        super().__init__(**kwargs)
        self.count = count

    def build(self, input_shape):
        self.rows = self.add_weight((self.count, 4), name="rows")
        self.kernel = self.add_weight((4, 4), name="embeddings")

    def call(self, ids):
        return tf.gather(self.rows, ids) @ self.kernel


@keras.saving.register_keras_serializable("tests")
@dataclass
class OwnWords(mt.embedders.WordEmbedder):
    def adapt(self, data):
        self._count = data.num_tokens

    def make_layer(self):
        return Lookup(self._count)


@keras.saving.register_keras_serializable("tests")
class OwnDepths(mt.embedders.Embedder):
    def vectors(self, trees, ids):
        return Lookup()(ids["levels"])


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


@pytest.mark.parametrize("embedder", [OwnWords(), OwnDepths()], ids=["owned", "apart"])
def test_a_table_under_any_name_gets_the_table_rule(embedder, tmp_path):
    options = {"units": 4, "xla": False, "l2": 0.1, "embedding_scale": 0.0, "seed": 0}
    model = reloaded(mt.TreeModel.from_examples(TREES, embedder=embedder, **options), tmp_path)
    before = {weight.name: weight.numpy() for weight in model.weights}
    model.fit(TREES, verbose=0)
    moved = {w.name: not np.array_equal(w.numpy(), before[w.name]) for w in model.weights}
    assert moved["embeddings"] and not moved["rows"]


def test_a_table_under_any_name_grows_by_a_later_runs_words(tmp_path):
    options = {"embedder": OwnWords(), "units": 4, "xla": False}
    mt.train("classify", tmp_path, train=TREES, dev=TREES, epochs=1, **options)
    more = [*TREES, mt.Tree(["novel"], [-1], label="pos")]
    old = mt.Run(tmp_path).model.embedder.layer.rows.numpy()
    new = mt.TreeModel.from_examples(more, init_from=tmp_path).embedder.layer.rows.numpy()
    np.testing.assert_array_equal(new[:-1], old)


def test_a_flag_marks_a_table_that_is_not_looked_up_by_ids_alone():
    class Flagged(keras.layers.Layer):
        def build(self, ids_shape):
            self.rows = self.add_weight((20, 4), name="rows")
            self.rows.is_table = True

        def call(self, ids):
            return tf.gather(self.rows, ids[0] + ids[1])

    class Both(mt.embedders.Embedder):
        def vectors(self, trees, ids):
            return Flagged()([ids["tokens"], ids["levels"]])

    model = mt.TreeModel.from_examples(TREES, embedder=Both(), units=4)
    assert [table.name for table in model.network.tables] == ["rows"]


@pytest.mark.parametrize(
    "options",
    [{}, {"top_down": True, "pieces": 8}, {"members": 2}, {"word_lstm": 2}, {"cell": "lstm"}],
    ids=str,
)
def test_the_parts_are_those_that_compute_also_after_loading(options, tmp_path):
    model = mt.TreeModel.from_examples(TREES, **TINY | options, seed=0)
    loaded = reloaded(model, tmp_path)
    for each in (model, loaded):
        (words,), weights = each.embedder.word_embedders(), set(map(id, each.weights))
        assert each.embedder is each.embedder and words.size == 8
        assert words.layer.weights and set(map(id, words.layer.weights)) <= weights
        assert each.head.labels == ["neg", "pos"]
        if "cell" in options:
            assert each.cell is None
        else:
            assert each.cell.units == 8 and id(each.cell.kernel) in weights
    assert type(loaded.embedder) is type(model.embedder)
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())


@pytest.mark.parametrize(
    ("release", "name"),
    [("24c1a51", "sequence"), ("24c1a51", "quick"), ("48db596", "pairs"), ("2e324e2", "aligned")],
)
def test_an_earlier_releases_model_has_its_embedder(release, name, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / f"release/{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = mt.Run(tmp_path / "runs" / name).model
    (words,) = model.embedder.word_embedders()
    assert list(map(id, words.layer.weights)) == list(map(id, model.network.tables))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attention": 4}, "attention needs labelled pairs"),
        ({"members": 2, "top_down": True}, "members needs a named tree cell"),
        ({"members": 2, "cell": "lstm"}, "members needs a tree cell, and not lstm"),
        ({"sum_nodes": True}, "sum_nodes needs head=log-scores"),
        ({"worlds": 2}, "worlds needs pairs of words"),
        ({"supervise_nodes": True, "abstract_code": True}, "abstract_code needs one label"),
        ({"task": "similarity", "batch_size": 2}, "batch_size from 4"),
        ({"task": "similarity", "attention": 4}, "attention needs labelled pairs"),
        ({"cell": mt.cells.ChildSumCell(4), "saturation": 2}, "not a cell that is given as an"),
    ],
)
def test_a_part_refuses_an_option_that_does_not_fit(options, message):
    with pytest.raises(mt.InputError, match=message):
        mt.TreeModel.from_examples(TREES, **options)
