"""Runs from lists of examples, runs that start from another, and runs of other releases."""

import json
import shutil

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, read_json, sentences, write_jsonl

pytestmark = pytest.mark.slow

TRAIN, TEST = sentences(100), sentences(20, 1)
OPTIONS = TINY | {"epochs": 10, "learning_rate": 0.05}
STILL = {"epochs": 1, "learning_rate": 0.0, "hidden": 8}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "first"
    mt.train("classify", folder, train=iter(TRAIN), dev=TRAIN[:30], test=TEST, **OPTIONS)
    return folder


def with_news(trees):
    """A new word and a new relation, both commoner than any old one."""
    return [*trees, *[mt.Tree(["aaa"] * 9, [-1] + [0] * 8, ["acl"] * 9, label=trees[0].label)] * 20]


def test_lists_train_as_their_files_do_and_stay_with_the_run(run, tmp_path):
    splits = {"train": TRAIN, "dev": TRAIN[:30], "test": TEST}
    files = {name: write_jsonl(tmp_path / name, trees) for name, trees in splits.items()}
    metrics = mt.train("classify", tmp_path / "run", **files, **OPTIONS)
    assert metrics == read_json(run / "metrics.json") and metrics["test"]["accuracy"] > 0.9
    assert mt.Run(run).examples("test") == TEST and mt.Run(run).evaluate() == metrics["test"]


def test_a_run_from_lists_resumes_only_on_the_same(run, tmp_path):
    options = OPTIONS | {"out": shutil.copytree(run, tmp_path / "run"), "resume": True}
    options |= {"dev": TRAIN[:30], "epochs": 11}
    with pytest.raises(mt.InputError, match="have changed"):
        mt.train("classify", train=TRAIN[1:], **options)
    assert len(list(mt.read(tmp_path / "run/examples-train.jsonl"))) == 100
    assert mt.train("classify", train=TRAIN, **options)["epochs"] == 11


def test_a_run_starts_from_the_encoder_and_the_head_of_another(run, tmp_path, mtree):
    data = write_jsonl(tmp_path / "more.jsonl", with_news(TRAIN))
    command = ["train", "classify", "--train", data, "--init-from", run, "--out", tmp_path / "run"]
    command += ["--dev", data]
    assert "has units=8" in mtree(*command, "--units=9", fails=True)
    mtree(*command, *(f"--set={name}={value}" for name, value in STILL.items()))
    old, new = mt.Run(run), mt.Run(tmp_path / "run")
    np.testing.assert_allclose(new.embed(TEST), old.embed(TEST), atol=1e-6)
    assert [p["label"] for p in new.predict(TEST)] == [p["label"] for p in old.predict(TEST)]
    assert new._vectorization.get_vocabulary() == [*old._vectorization.get_vocabulary(), "aaa"]
    assert new._vectorization.get_relations() == [*old._vectorization.get_relations(), "acl"]


def test_other_labels_get_a_new_head(run):
    old, renamed = mt.Run(run).model, [tree.replace(label=tree.label[::-1]) for tree in TRAIN]
    new = mt.TreeModel.from_examples(renamed, init_from=run, hidden=8)
    assert new.labels == ["gen", "sop"]
    np.testing.assert_allclose(new.embed(TEST), old.embed(TEST), atol=1e-6)
    assert not np.allclose(*(model.get_layer("output").kernel for model in (old, new)), atol=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {"cell": "full", "top_down": True, "pieces": 16, "word_lstm": 2},
        {"cell": "lstm", "word_dropout": 0.1},
    ],
    ids=lambda settings: settings["cell"],
)
def test_other_backbones_are_taken_over_whole(tmp_path, settings):
    mt.train("classify", tmp_path, train=TEST, **OPTIONS | settings | {"epochs": 1})
    scores = with_news([tree.replace(label=len(tree)) for tree in TEST])
    new = mt.TreeModel.from_examples(scores, "regress", init_from=tmp_path, xla=False)
    np.testing.assert_allclose(new.embed(TEST), mt.Run(tmp_path).embed(TEST), atol=1e-6)


def test_attention_is_taken_over_where_it_fits_and_else_left(tmp_path):
    pairs = [mt.Pair(a, b, a.label) for a, b in zip(TEST, TEST[::-1], strict=True)]
    aligning = {"attention": 3, "second_pass": 2, "overlap": True, "calibrate": False, "bag": 0}
    mt.train("classify", tmp_path, train=pairs, **OPTIONS | aligning | {"epochs": 1})
    old = mt.Run(tmp_path).model
    same = mt.TreeModel.from_examples(pairs, init_from=tmp_path, **TINY | aligning)
    np.testing.assert_allclose(same.predict(pairs), old.predict(pairs), atol=1e-6)
    single = mt.TreeModel.from_examples(TEST, init_from=tmp_path, xla=False)
    np.testing.assert_allclose(single.embed(TEST), old.embed(TEST), atol=1e-6)


def test_embed_prints_a_vector_for_each_example(run, tmp_path, mtree):
    printed = mtree("embed", run, write_jsonl(tmp_path / "test.jsonl", TEST))
    lines, model = list(map(json.loads, printed.splitlines())), mt.Run(run).model
    assert isinstance(model, mt.TreeModel)
    assert [line["id"] for line in lines] == [tree.id for tree in TEST]
    found = np.array([line["embedding"] for line in lines], "float32")
    np.testing.assert_array_equal(found, model.embed(TEST))
