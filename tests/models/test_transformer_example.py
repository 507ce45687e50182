"""`examples/transformer.py`, on the real MiniLM."""

import runpy
from pathlib import Path

import keras
import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import sentences, served
from tf_mtree.formats.pretrained.revisions import pinned
from tf_mtree.formats.pretrained.transformer import Transformer

pytest.importorskip("transformers", reason="needs the encoder extra")
pytestmark = pytest.mark.slow

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/transformer.py"))


def test_its_bert_gives_the_vectors_that_transformers_does(example):
    trees = [
        mt.Tree(["An", "unbelievably", "warm", "film"], [3, 2, 3, -1]),
        mt.Tree(["Dull"], [-1]),
    ]
    tokenizer = example["load_tokenizer"](MINILM)
    pair = example["with_pieces"](mt.Pair(*trees), tokenizer)
    batch = next(iter(mt.dataset([pair.a, pair.b], padded=True)))
    words = example["WordVectors"](example["load_bert"](MINILM), tokenizer.encode("").ids)
    found = words(batch["features"], batch["length"]).numpy()
    expected = Transformer(*pinned(MINILM)).vectors([tree.words for tree in trees])
    for rows, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(rows[: len(wanted) - 1], wanted[:-1], atol=1e-3)


def test_it_is_fine_tuned_saved_loaded_and_exported(example, tmp_path):
    tokenizer, labels = example["load_tokenizer"](MINILM), example["LABELS"]
    both = zip(sentences(25), sentences(25, seed=1), strict=True)
    pairs = [mt.Pair(a, b, labels[a.label == "pos"]) for a, b in both]
    pairs = [example["with_pieces"](pair, tokenizer) for pair in pairs]
    model = example["build_model"](bert := example["load_bert"](MINILM, 1), tokenizer, pairs)
    before = bert.layers[-1].get_weights()
    example["fit"](model, bert, pairs, 2, tune=True)
    assert not np.array_equal(before, bert.layers[-1].get_weights())
    expected = model(next(iter(mt.dataset(pairs, batch_size=25))))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    version = mt.export(loaded, tmp_path / "export", labels=labels)
    np.testing.assert_allclose(served(version, pairs)["probabilities"], expected, atol=1e-4)
