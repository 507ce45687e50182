"""Raw text, through a real stanza pipeline with tiny models."""

import json
import random
import shutil
import sys

import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, read_json
from tests.stanza_models import TEXTS
from tests.trial_in_process import trial_in_process
from tf_mtree.tuning import trials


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


def test_a_word_that_holds_a_space_stays_whole(stanza_models):
    import stanza
    from stanza.models.constituency.parse_tree import Tree

    document = stanza.Document([[{"id": 1, "text": "Hà Nội"}, {"id": 2, "text": "đẹp"}]])
    words = [Tree("Np", [Tree("Hà Nội")]), Tree("A", [Tree("đẹp")])]
    document.sentences[0].constituency = Tree("ROOT", [Tree("S", words)])
    (tree,) = mt.from_stanza(document, "constituency")
    assert (tree.words, tree.tags) == (["Hà Nội", "đẹp"], ("Np", "A", "S", "ROOT"))
    parser = mt.Parser(model_dir=stanza_models, pretokenized=True)
    trees = parser.parse(["\xa0the 2\xa01/2\tis good", "the film"])
    assert [tree.words for tree in trees] == [["the", "2\xa01/2", "is", "good"], ["the", "film"]]


@pytest.mark.parametrize("alias", ["english", "English", "eng", "EN", "british"])
def test_a_language_has_other_names(stanza_models, tmp_path, monkeypatch, alias):
    folder = shutil.copytree(stanza_models, tmp_path / "models")
    resources = read_json(folder / "resources.json") | {"british": {"alias": "en"}}
    (folder / "resources.json").write_text(json.dumps(resources))

    def parse(language):
        return mt.Parser(language, model_dir=folder, pretokenized=True).parse(TEXTS[:1])

    assert parse(alias) == parse("en")
    (folder / "en/depparse/tiny.pt").unlink()
    with pytest.raises(mt.InputError, match=r"stanza.download\('en'"):  # Not the cached parse.
        parse(alias)


def test_constituency_is_for_some_languages_only(stanza_models):
    with pytest.raises(mt.InputError, match=r"only for da, de, en, .*--structure dependency"):
        mt.Parser("french", "constituency", stanza_models).parse(["Bonjour"])
    with pytest.raises(mt.InputError, match=r"stanza.download\('en'"):
        mt.Parser("english", "constituency", stanza_models, True).parse(["Hello"])


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "tune"])
def test_a_sequence_run_that_recorded_stanza_keeps_it(
    stanza_models, tmp_path, monkeypatch, command
):
    monkeypatch.setattr("stanza.resources.common.DEFAULT_MODEL_DIR", str(stanza_models))
    data, run = tmp_path / "texts.csv", tmp_path / "run"
    data.write_text("text,label\n" + "".join(f"{text},{text[-1]}\n" for text in TEXTS))
    options = {"train": data, "cell": "bag-of-words", "pretokenized": True, "epochs": 1, **TINY}
    if command == "tune":  # The trial runs in this process, which knows the models' folder.
        options["trials"] = 1
        monkeypatch.setattr(trials, "run_trial", trial_in_process(resume=True))
    getattr(mt, command)("classify", run, parser="stanza", **options)
    for path in run.rglob("config.json"):
        config = read_json(path)
        del config["parser_name"]
        path.write_text(json.dumps(config))
    assert next(mt.Run(run).read(data)).tags == ("DET", "NOUN", "AUX", "ADJ")
    if command == "tune":
        (run / "config.json").unlink()  # As if the search had been killed.
    getattr(mt, command)("classify", run, resume=True, **options)
    assert mt.Run(run).config["parser"] == mt.Parser(pretokenized=True).get_config()
