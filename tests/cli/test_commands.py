"""The commands, from files to printed results."""

import json
import shutil
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tf_mtree as mt
from tests.samples import (
    TINY,
    TINY_OPTIONS,
    WORDS,
    python,
    read_json,
    sentences,
    with_phrase_labels,
    write_jsonl,
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run with every default left alone."""
    folder = tmp_path_factory.mktemp("defaults")
    train = write_jsonl(folder / "train.jsonl", sentences(270))
    mt.train(
        "classify",
        folder / "run",
        train=train,
        test=write_jsonl(folder / "test.jsonl", sentences(50, 1)),
    )
    return folder


@pytest.mark.slow
def test_the_defaults_learn_and_stop_early(trained):
    metrics = read_json(trained / "run/metrics.json")
    assert metrics["test"]["accuracy"] >= 0.96 > metrics["test"]["majority"]
    assert (metrics["folds"], metrics["dev"]["count"]) == (3, 270)
    logs = EventAccumulator(str(trained / "run/logs"), {"tensors": 0}).Reload()
    assert len(logs.Tensors("dev/accuracy")) == metrics["epochs"]
    assert metrics["epochs"] < mt.Run(trained / "run").config["settings"]["epochs"]


@pytest.mark.slow
def test_predict_and_evaluate_repeat_the_run(trained, mtree):
    printed = mtree("predict", trained / "run", trained / "test.jsonl")
    assert printed == (trained / "run/predictions.jsonl").read_text()
    first = json.loads(printed.splitlines()[0])
    assert (first["id"], list(first["probabilities"])) == ("s0", ["neg", "pos"])
    metrics = json.loads(mtree("evaluate", trained / "run", "--json"))
    assert metrics == read_json(trained / "run/metrics.json")["test"]


def test_unknown_relations_get_a_warning_and_unknown_labels_an_error(trained, tmp_path, mtree):
    odd = mt.Tree(["new", "good"], [1, -1], ["obl", "root"], label="meh")
    path = write_jsonl(tmp_path / "odd.jsonl", [odd])
    assert json.loads(mtree("predict", trained / "run", path))["label"] == "pos"
    assert "100% of the relations are unknown" in mtree.messages
    message = mtree("evaluate", trained / "run", path, fails=True)
    assert "odd.jsonl:1: the label 'meh' is unknown" in message


@pytest.mark.slow
def test_show_draws_gates_and_predictions(trained, tmp_path, mtree):
    path = write_jsonl(
        tmp_path / "one.jsonl", [mt.Tree(["good", "film"], [1, -1], ["amod", "root"])]
    )
    assert mtree("show", path) == "1.\nfilm\n└─ amod ─ good\n"
    mtree("show", path, "--run", trained / "run", "--out", tmp_path / "tree.svg")
    svg = ElementTree.parse(tmp_path / "tree.svg")
    assert svg.find("{*}line").get("stroke").startswith("rgb(")
    assert "predicted pos" in svg.find("{*}text").text


def test_a_folder_is_never_overwritten_unasked(trained, tmp_path, mtree):
    command = ["train", "classify", "--train", trained / "train.jsonl", "--out"]
    before = (trained / "run/metrics.json").read_bytes()
    assert "already exists" in mtree(*command, trained / "run", fails=True)
    assert "other files" in mtree(*command, trained, "--overwrite", fails=True)
    units = mt.Run(trained / "run").config["settings"]["units"]
    assert f"units={units}, not 9" in mtree(
        *command, trained / "run", "--resume", "--units=9", fails=True
    )
    other = ["train", "classify", "--train", trained / "test.jsonl", "--out", trained / "run"]
    assert "have changed" in mtree(*other, "--resume", fails=True)
    assert (trained / "run/metrics.json").read_bytes() == before


def test_a_run_from_the_future_or_with_code_in_it_is_refused(trained, tmp_path, mtree):
    import keras

    run = shutil.copytree(trained / "run", tmp_path / "run")
    with zipfile.ZipFile(run / "model.keras") as archive:
        assert b"Lambda" not in archive.read("config.json")
    inputs = keras.Input((1,))
    keras.Model(inputs, keras.layers.Lambda(lambda x: x)(inputs)).save(run / "model.keras")
    assert "damaged or unsafe" in mtree("predict", run, trained / "test.jsonl", fails=True)
    (run / "config.json").write_text(
        json.dumps(read_json(run / "config.json") | {"format_version": 99})
    )
    assert "format version 99" in mtree("predict", run, trained / "test.jsonl", fails=True)


@pytest.mark.slow
def test_regression_on_pairs_with_vectors(tmp_path, mtree):
    trees = sentences(400)
    pairs = [
        mt.Pair(a, b, 1000 + 50 * (a.label == "pos") + 100 * (b.label == "pos"))
        for a, b in zip(trees[::2], trees[1::2], strict=True)
    ]
    vectors = tmp_path / "vectors.txt"
    rows = zip(["spare", *WORDS], np.eye(7).tolist(), strict=True)
    vectors.write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in rows))
    printed = mtree(
        *("train", "regress", "--train", write_jsonl(tmp_path / "pairs.jsonl", pairs)),
        *("--vectors", vectors, "--keep-words=1", "--epochs=20", "--learning-rate=0.03"),
        *("--out", tmp_path / "run", *TINY_OPTIONS, "--set=dropout=0"),
    )
    assert "Vectors cover 100.0%" in mtree.messages and "pearson" in printed
    metrics = read_json(tmp_path / "run/metrics.json")
    assert metrics["epochs"] == 20 and metrics["dev"]["mse"] < 0.1 * metrics["dev"]["mean_mse"]
    assert "spare" in mt.Run(tmp_path / "run")._vectorization.get_vocabulary()


@pytest.mark.slow
def test_node_labels_with_some_missing_on_binarised_trees(tmp_path, mtree):
    def labelled(tree):
        labels = [None if word == "the" else len(word) for word in tree.tokens]
        return tree.replace(label=None, node_labels=labels)

    path = write_jsonl(tmp_path / "nodes.jsonl", trees := list(map(labelled, sentences(200))))
    command = ["train", "classify", "--train", path, "--cell=nary-lstm", "--out", tmp_path / "run"]
    message = mtree(*command, fails=True)
    assert "nodes.jsonl:" in message and "--binarize" in message
    mtree(*command, "--binarize", "--epochs=8", "--learning-rate=0.03", *TINY_OPTIONS)
    lines = mtree("predict", tmp_path / "run", path).splitlines()
    right = [
        truth == found
        for tree, line in zip(trees, lines, strict=True)
        for truth, found in zip(tree.node_labels, json.loads(line)["node_labels"], strict=True)
        if truth is not None
    ]
    assert np.mean(right) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [["--recipe=best"], ["--recipe=paper", "--cell=lstm"]], ids=" ".join
)
def test_the_logic_task_needs_no_file_and_reads_typed_formulas(tmp_path, mtree, model):
    options = ["--max-size=1", "--epochs=1", "--batch-size=256", "--out", tmp_path / "run"]
    printed = mtree("train", "logic", *model, *options, "--set=hidden=8")
    assert "Accuracy by formula size" in printed
    assert {"1", "7", "12"} <= read_json(tmp_path / "run/metrics.json")["test"]["by_size"].keys()
    (tmp_path / "pairs").write_text("not (a and b)\t(not a) or (not b)\n")
    assert (
        len(json.loads(mtree("predict", tmp_path / "run", tmp_path / "pairs"))["probabilities"])
        == 7
    )
    (tmp_path / "pairs").write_text("a, b\na and b or c, a\n")
    assert "pairs:2: " in mtree("predict", tmp_path / "run", tmp_path / "pairs", fails=True)


@pytest.mark.slow
def test_the_sick_model_has_the_slides_size(shared, tmp_path):
    options = {"data": shared / "data/sick", "train_share": 0.02, "epochs": 1, "score_test": False}
    vectors = shared / "data/vectors/glove.840B.300d.sick.txt.gz"
    assert (
        mt.train("sick-entailment", tmp_path, vectors=vectors, **options)["parameters"] == 360_803
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"word_lstm": 4, "top_down": True, "readout": "max", "recurrent_dropout": 0.1},
        {
            "supervise_nodes": True,
            "optimizer": "adagrad",
            "learning_rate": 0.5,
            "input_dropout": 0.1,
        },
        {"supervise_nodes": True, "top_down": True, "readout": "max", "state": "c"},
        {"cell": "bag-of-words"},
        {"averaging": 0.9, "initial_scale": "unit", "batch_size": 4},
    ],
    ids=lambda settings: "+".join(list(settings)[:2]),
)
def test_other_architectures_learn_and_reload_to_the_same_predictions(tmp_path, settings):
    trees = [with_phrase_labels(tree) for tree in sentences(100)]
    options = {"epochs": 10, "learning_rate": 0.05, "batch_size": 16, **TINY} | settings
    metrics = mt.train("classify", tmp_path, train=trees, dev=trees, **options)
    assert metrics["dev"]["accuracy"] > 0.9 > 0.7 > metrics["dev"]["majority"]
    assert mt.Run(tmp_path).evaluate(trees) == metrics["dev"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sick-entailment", "--data=missing"], "not a folder"),
        (["classify"], "--train"),
        (["classify", "--train=missing.csv"], "missing.csv: No such file"),
        (["logic", "--set=unit=3"], "Try units"),
        (["logic", "--set=dropout=1"], "below 1"),
        (["logic", "--structure=amr"], "operator"),
        (["logic", "--recipe=fast"], "quick"),
    ],
)
def test_bad_options_say_what_to_give_and_write_nothing(tmp_path, mtree, arguments, message):
    assert message in mtree("train", *arguments, "--out", tmp_path / "run", fails=True)
    assert not (tmp_path / "run").exists()


def test_convert_skips_and_counts_only_when_asked(tmp_path, mtree):
    (tmp_path / "trees").write_text("(1 a)\n\x1b[2J\n(2 b)\n")
    assert "trees:2: " in mtree("convert", tmp_path / "trees", fails=True)
    assert mtree("convert", tmp_path / "trees", "--skip-invalid").count("\n") == 2
    assert "skipped 1 invalid" in mtree.messages and "\x1b" not in mtree.messages


def test_convert_reads_standard_input_without_tensorflow():
    printed = python(
        "import sys; from tf_mtree.cli.main import run\n"
        "run(['convert', '-']); print('tensorflow' in sys.modules, 'keras' in sys.modules)",
        input="( Dogs bark )\n",
    )
    tree = '{"tokens": ["Dogs", "bark", ""], "parents": [2, 2, -1], "relations": ["0", "1", "0"]}'
    assert printed == f"{tree}\nFalse False\n"
