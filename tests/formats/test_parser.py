"""Raw text, through a real stanza pipeline whose tiny models are trained here."""

import json
import random
import sys

import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY_OPTIONS, python, read_json

NOUNS, ADJECTIVES = ["film", "plot", "cast", "music"], ["good", "fine", "bad", "dull"]
TEXTS = [f"the {noun} is {adjective}" for noun in NOUNS for adjective in ADJECTIVES]

TRAIN = """
import json, sys
from stanza.models import parser, tagger
for module, arguments in zip((tagger, parser), json.load(sys.stdin)):
    module.main(arguments)
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    pytest.importorskip("stanza", reason="needs the parse extra")
    folder = tmp_path_factory.mktemp("stanza")
    columns = [("DET", 2, "det"), ("NOUN", 4, "nsubj"), ("AUX", 4, "cop"), ("ADJ", 0, "root")]
    with (folder / "train.conllu").open("w") as file:
        for text in TEXTS * 8:
            for i, (word, (tag, head, relation)) in enumerate(
                zip(text.split(), columns, strict=True), 1
            ):
                file.write(f"{i}\t{word}\t{word}\t{tag}\t{tag}\t_\t{head}\t{relation}\t_\t_\n")
            file.write("\n")
    common = f"--train_file {file.name} --eval_file {file.name} --lang en --shorthand en_tiny"
    common += " --no_pretrain --no_char --hidden_dim 32 --max_steps 60 --eval_interval 30"
    common += " --batch_size 200 --dropout 0 --word_dropout 0 --lr 0.01 --save_name tiny.pt"
    jobs = [
        [*common.split(), "--save_dir", str(folder / "en" / name)] for name in ("pos", "depparse")
    ]
    python(TRAIN, input=json.dumps(jobs), cwd=folder)
    chosen = {"tokenize": "tiny", "pos": "tiny", "lemma": "identity", "depparse": "tiny"}
    language = {name: {package: {}} for name, package in chosen.items()}
    language |= {
        "lang_name": "English",
        "packages": {"default": chosen},
        "default_processors": chosen,
    }
    (folder / "resources.json").write_text(json.dumps({"en": language}))
    return folder


def test_parse_gives_trees_and_remembers_them(models, tmp_path, mtree, monkeypatch):
    (tmp_path / "text").write_text("the film is good\n\n  the  plot is dull \n")
    command = ["parse", tmp_path / "text", "--parser-dir", models, "--pretokenized"]
    printed = mtree(*command)
    trees = [json.loads(line) for line in printed.splitlines()]
    assert [tree["tokens"][1] for tree in trees] == ["film", "plot"]
    options = {"dir": str(models), "tokenize_pretokenized": True, "download_method": None}
    pipeline = pytest.importorskip("stanza").Pipeline("en", **options)
    words = pipeline("the film is good").sentences[0].words
    assert trees[0]["parents"] == [word.head - 1 for word in words]
    assert trees[0]["relations"] == [word.deprel for word in words]
    monkeypatch.setattr("stanza.Pipeline", None)
    assert mtree(*command) == printed


def test_from_a_csv_of_sentences_through_a_search_to_a_request(models, tmp_path, mtree):
    texts = random.Random(0).sample(TEXTS * 8, 128)
    rows = [f"{text},{'pos' if text.endswith(('good', 'fine')) else 'neg'}\n" for text in texts]
    (tmp_path / "reviews.csv").write_text("".join(["text,label\n", *rows]))
    mtree(
        *("tune", "classify", "--train", tmp_path / "reviews.csv", "--out", tmp_path / "run"),
        *("--parser-dir", models, "--pretokenized", "--trials=2", "--epochs=10", *TINY_OPTIONS),
        *("--learning-rate=0.03", "--set=optimizer=adam"),
    )
    assert read_json(tmp_path / "run/config.json")["parser"]["model_dir"] == str(models)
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
