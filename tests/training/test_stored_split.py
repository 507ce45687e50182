"""A run never scores what it trained on as if it had not, whatever becomes of its files."""

import json
import shutil

import pytest

import tf_mtree as mt
from tests.samples import TINY, read_json, write_jsonl

pytestmark = pytest.mark.slow

TREES = [mt.Tree([f"w{i}"], [-1], label="ab"[i % 2], id=i) for i in range(100)]
OPTIONS = TINY | {"epochs": 1, "cell": "bag-of-words"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("split")
    mt.train("classify", folder / "run", train=write_jsonl(folder / "data", TREES[:60]), **OPTIONS)
    return folder


@pytest.fixture
def run(trained):
    write_jsonl(trained / "data", TREES[:60])
    return mt.Run(trained / "run")


def ids(examples):
    return {example.id for example in examples}


def test_a_changed_file_gives_the_same_dev(run, trained):
    train, dev = ids(run.examples("train")), ids(run.examples("dev"))
    gone = {min(train), min(dev)}
    write_jsonl(trained / "data", [tree for tree in TREES[::-1] if tree.id not in gone])
    assert (ids(run.examples("train")), ids(run.examples("dev"))) == (train - gone, dev - gone)
    assert run.evaluate()["count"] == len(dev) - 1
    write_jsonl(trained / "data", [tree for tree in TREES if tree.id not in dev])
    with pytest.raises(mt.InputError, match="none of the examples that the run held out"):
        run.evaluate()


def test_a_file_that_repeats_training_inputs_is_also_scored_without_them(run, trained, mtree):
    file = write_jsonl(trained / "all", TREES)
    found = json.loads(mtree("evaluate", run.folder, file, "--json"))
    assert found["repeated"] == 51 and found["count"] == 100
    assert found["unseen"]["loss"] == pytest.approx(
        run.evaluate([*run.examples("dev"), *TREES[60:]])["loss"]
    )
    assert "without the 51 that repeat training inputs (49)" in mtree("evaluate", run.folder, file)
    assert "need a FILE" in mtree("evaluate", run.folder, "--column=text", fails=True)
    assert run.evaluate(run.examples("train"))["unseen"] is None


def test_a_run_that_starts_from_it_knows_what_it_saw(run, tmp_path):
    seen = run.examples("train")
    options = {"train": TREES[10:], "test": TREES[:10], "epochs": 1, "xla": False}
    metrics = mt.train("classify", tmp_path, init_from=run.folder, **options)
    assert not ids(mt.Run(tmp_path).examples("dev")) & ids(seen)
    assert metrics["test"]["repeated"] == len(ids(seen) & ids(TREES[:10]))
    assert "repeated" not in metrics["dev"] and metrics == read_json(tmp_path / "metrics.json")
    shutil.copy(run.folder / "config.json", tmp_path / "split.npz")
    with pytest.raises(mt.InputError, match="split is damaged"):
        mt.Run(tmp_path)
