"""Raw text, through a real stanza pipeline with tiny models."""

import json
import random
import sys

import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY_OPTIONS, read_json
from tests.stanza_models import TEXTS


def test_parse_gives_trees_and_remembers_them(stanza_models, tmp_path, mtree, monkeypatch):
    (tmp_path / "text").write_text("the film is good\n\n  the  plot is dull \n")
    command = ["parse", tmp_path / "text", "--parser-dir", stanza_models, "--pretokenized"]
    printed = mtree(*command)
    trees = [json.loads(line) for line in printed.splitlines()]
    assert [tree["tokens"][1] for tree in trees] == ["film", "plot"]
    options = {"dir": str(stanza_models), "tokenize_pretokenized": True, "download_method": None}
    pipeline = pytest.importorskip("stanza").Pipeline("en", **options)
    words = pipeline("the film is good").sentences[0].words
    assert trees[0]["parents"] == [word.head - 1 for word in words]
    assert trees[0]["relations"] == [word.deprel for word in words]
    monkeypatch.setattr("stanza.Pipeline", None)
    assert mtree(*command) == printed


def test_from_a_csv_of_sentences_through_a_search_to_a_request(stanza_models, tmp_path, mtree):
    texts = random.Random(0).sample(TEXTS * 8, 128)
    rows = [f"{text},{'pos' if text.endswith(('good', 'fine')) else 'neg'}\n" for text in texts]
    (tmp_path / "reviews.csv").write_text("".join(["text,label\n", *rows]))
    mtree(
        *("tune", "classify", "--train", tmp_path / "reviews.csv", "--out", tmp_path / "run"),
        *(
            "--parser-dir",
            stanza_models,
            "--pretokenized",
            "--trials=2",
            "--epochs=10",
            *TINY_OPTIONS,
        ),
        *("--learning-rate=0.03", "--set=optimizer=adam"),
    )
    assert read_json(tmp_path / "run/config.json")["parser"]["model_dir"] == str(stanza_models)
    version = mtree("export", tmp_path / "run", "--out", tmp_path / "served").strip()
    body = mt.Client(tmp_path / "served").rest_body(["the cast is fine", "the film is bad"])
    loaded = tf.saved_model.load(version)
    inputs = {
        key: tf.constant(values) for key, values in json.loads(json.dumps(body))["inputs"].items()
    }
    assert loaded.signatures[body["signature_name"]](**inputs)["label"].numpy().tolist() == [
        b"pos",
        b"neg",
    ]
    (tmp_path / "new.txt").write_text("the music is dull\n")
    assert json.loads(mtree("predict", tmp_path / "run", tmp_path / "new.txt"))["label"] == "neg"


def test_constituency_trees_from_a_stanza_document():
    stanza = pytest.importorskip("stanza", reason="needs the parse extra")
    from stanza.models.constituency.tree_reader import read_trees

    document = stanza.Document([[{"id": 1, "text": "Hi"}]])
    with pytest.raises(mt.InputError, match="no constituency parse"):
        mt.from_stanza(document, "constituency")
    document.sentences[0].constituency = read_trees("(ROOT (S (UH Hi) (-RRB- -RRB-)))")[0]
    assert mt.from_stanza(document, "constituency")[0].tokens == ("Hi", ")", "", "")


def test_a_missing_model_names_the_command_that_gets_it(tmp_path):
    pytest.importorskip("stanza", reason="needs the parse extra")
    with pytest.raises(mt.InputError, match=r"stanza.download\('vi'"):
        mt.Parser("vi", model_dir=tmp_path).parse(["Xin chào"])


def test_a_missing_extra_names_the_command_that_gets_it(tmp_path, mtree, monkeypatch):
    monkeypatch.setitem(sys.modules, "stanza.resources.common", None)
    (tmp_path / "text").write_text("Dogs bark.\n")
    message = mtree("parse", tmp_path / "text", fails=True)
    assert "text:1: " in message and "pip install '.[parse]'" in message
