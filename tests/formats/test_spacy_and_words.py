"""Raw text through spaCy's real English model, and with no parser at all."""

import csv
import importlib.util
import itertools
import json
import sys

import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, read_json
from tests.stanza_models import TEXTS

needs_model = pytest.mark.skipif(
    not importlib.util.find_spec("en_core_web_sm"), reason="needs spaCy's en_core_web_sm"
)


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def served_labels(version, texts):
    body = json.loads(json.dumps(mt.Client(version).rest_body(texts)))
    loaded = tf.saved_model.load(str(version))
    inputs = {key: tf.constant(values) for key, values in body["inputs"].items()}
    return [
        label.decode() for label in loaded.signatures["serving_default"](**inputs)["label"].numpy()
    ]


@needs_model
@pytest.mark.slow
def test_spacy_gives_one_tree_a_text_and_remembers_it(tmp_path, mtree, monkeypatch):
    import spacy

    (tmp_path / "text").write_text("The dog  barks.\nIt rains. We stay in.\n")
    printed = mtree("parse", tmp_path / "text", "--parser", "spacy")
    one, two = map(json.loads, printed.splitlines())
    assert (one["parents"], one["relations"]) == ([1, 2, -1, 2], ["det", "nsubj", "ROOT", "punct"])
    assert one["tags"] == ["DET", "NOUN", "VERB", "PUNCT"]
    assert two["tokens"][-1] == "" and [two["parents"][i] for i in (1, 4, 7)] == [7, 7, -1]

    spacy.load("en_core_web_sm").to_disk(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    parser = mt.Parser(pretokenized=True, name="spacy:model")
    assert parser.get_config()["name"] == f"spacy:{tmp_path / 'model'}"
    assert parser.parse(["Don't pay 2\xa01/2."])[0].words == ["Don't", "pay", "2\xa01/2."]
    with pytest.raises(mt.InputError, match="spacy download de_core_news_sm"):
        mt.Parser("de", name="spacy").parse(["Hallo"])
    monkeypatch.setitem(sys.modules, "spacy", None)
    assert mtree("parse", tmp_path / "text", "--parser", "spacy:en_core_web_sm") == printed
    with pytest.raises(mt.InputError, match=r"pip install '.\[spacy\]'"):
        mt.Parser(name="spacy").parse(["Something new"])


@needs_model
@pytest.mark.slow
def test_from_a_csv_of_sst_through_spacy_to_the_export(shared, tmp_path, mtree, monkeypatch):
    monkeypatch.setitem(sys.modules, "stanza.resources.common", None)
    trees = (tree for tree in mt.read(shared / "data/sst/trees/dev.txt") if tree.label != 2)
    rows = [(" ".join(tree.words), "pos" if tree.label > 2 else "neg") for tree in trees][::3]
    data, run = write_csv(tmp_path / "sst.csv", rows), tmp_path / "run"
    options = ["--parser=spacy", "--epochs=8", "--learning-rate=0.02", *TINY_OPTIONS]
    mtree("train", "classify", "--train", data, "--dev", data, "--out", run, *options)
    assert read_json(run / "config.json")["parser"]["name"] == "spacy:en_core_web_sm"
    assert json.loads(mtree("evaluate", run, data, "--json"))["accuracy"] > 0.9
    predicted = [json.loads(line)["label"] for line in mtree("predict", run, data).splitlines()]
    version = mtree("export", run, "--out", tmp_path / "served").strip()
    assert served_labels(version, [text for text, _ in rows]) == predicted


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't (ever) pay $1,200.50!", "Do n't ( ever ) pay $ 1,200.50 !"),
        ("it 's great , is n't it", "it 's great , is n't it"),
        ("good,bad--'ugly'", "good , bad -- ' ugly '"),
        ("यह फ़िल्म अच्छी है।", "यह फ़िल्म अच्छी है ।"),
        ("很好，ok", "很 好 ， ok"),
        ("long " * 5000, "long " * 5000),
    ],
    ids=range(6),
)
def test_words_are_split_without_a_library(text, words):
    (tree,) = mt.Parser(name="words").parse([text])
    assert tree.words == words.split() and tree == mt.transforms.chain(tree)


@pytest.mark.slow
@pytest.mark.parametrize(
    "choice", [{"structure": "sequence"}, {"cell": "lstm"}, {"cell": "bag-of-words"}], ids=str
)
def test_a_model_that_reads_no_parse_needs_no_parser(tmp_path, mtree, monkeypatch, choice):
    for module in ("stanza", "stanza.resources.common", "spacy"):
        monkeypatch.setitem(sys.modules, module, None)
    rows = [(f"{text}!", "pos" if text.endswith(("good", "fine")) else "neg") for text in TEXTS]
    data, run = write_csv(tmp_path / "texts.csv", rows * 8), tmp_path / "run"
    mt.train("classify", run, train=data, epochs=12, learning_rate=0.03, **TINY, **choice)
    assert json.loads(mtree("evaluate", run, data, "--json"))["accuracy"] == 1
    (tmp_path / "new.txt").write_text("the music is dull!\n")
    assert json.loads(mtree("predict", run, tmp_path / "new.txt"))["label"] == "neg"
    texts, labels = zip(*itertools.islice(rows, 4), strict=True)
    assert served_labels(mt.export(run, tmp_path / "served"), texts) == list(labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--parser=corenlp"], "Use stanza, spacy[:MODEL], words, smiles, formula or tree-sitter"),
        (["--parser=spacy", "--structure=constituency"], "Use --parser stanza"),
        (["--parser=spacy", "--parser-dir=models"], "spacy:FOLDER"),
    ],
)
def test_options_that_no_parser_takes_are_refused_first(mtree, options, message):
    assert message in mtree("train", "classify", "--train=absent.csv", *options, fails=True)
