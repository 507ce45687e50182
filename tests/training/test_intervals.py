"""A score's interval, from training to the server."""

import json
import random

import keras
import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, read_json, served, write_jsonl
from tf_mtree.model.prepared import prepare
from tf_mtree.serving.service import Question, Service
from tf_mtree.training.dev_intervals import DevIntervals

pytestmark = pytest.mark.slow

FAST = TINY | {"epochs": 3, "learning_rate": 0.03}
SPREADS = {"train": 1, "bus": 6}


def journeys(count, seed=0):
    """A journey takes 50 minutes, give or take far more by bus than by train."""
    rng = random.Random(seed)
    legs = rng.choices(list(SPREADS), k=count)
    return [mt.Tree(["by", x], [-1, 0], label=rng.gauss(50, SPREADS[x])) for x in legs]


def at_nodes(tree):
    tree = tree.replace(label=None, node_labels=[None, tree.label])
    return (
        tree
        if tree.tokens[1] == "bus"
        else mt.Tree(["train"], [-1], node_labels=tree.node_labels[1:])
    )


CASES = {
    "trees": (lambda tree: tree, {}),
    "logarithms": (lambda tree: tree, {"head": "log-scores"}),
    "pairs": (lambda tree: mt.Pair(tree, tree, label=tree.label), {"head": "scale"}),
    "nodes": (at_nodes, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_intervals_hold_the_truth_and_are_wider_where_it_varies(case, tmp_path):
    change, options = CASES[case]
    splits = {"train": journeys(200), "dev": journeys(500, 1), "test": journeys(1000, 2)}
    given = {name: list(map(change, trees)) for name, trees in splits.items()}
    metrics = mt.train("regress", tmp_path / "run", coverage=0.8, **given, **FAST, **options)
    run, test = mt.Run(tmp_path / "run"), given["test"]
    predictions = list(run.predict(test))
    low, high = np.array([np.reshape(p["interval"], (-1, 2))[-1] for p in predictions]).T
    truth = np.array([tree.label for tree in splits["test"]])
    by_bus = np.array([tree.tokens[1] == "bus" for tree in splits["test"]])
    assert metrics["test"]["coverage"] == np.mean((low <= truth) & (truth <= high))
    assert metrics["test"]["coverage"] == pytest.approx(0.8, abs=0.05)
    assert metrics["test"]["interval_width"] == pytest.approx(np.mean(high - low))
    assert (high - low)[by_bus].mean() > 2 * (high - low)[~by_bus].mean()
    assert run.evaluate() == metrics["test"]
    with (tmp_path / "run" / "predictions.jsonl").open() as lines:
        assert json.loads(next(lines))["interval"] == predictions[0]["interval"]
    if case in ("logarithms", "nodes"):
        version = mt.export(run, tmp_path / "export")
        assert "interval" in served(version, test[:8])
        rows = [
            json.loads(x) for x in write_jsonl(tmp_path / "x", test[:8]).read_text().splitlines()
        ]
        (answers,) = Service(version).answer([Question(rows, False)])
        for answer, own, wanted in zip(
            answers, run.model.intervals(test[:8]), predictions[:8], strict=True
        ):
            np.testing.assert_allclose(answer["interval"], wanted["interval"], rtol=1e-5)
            np.testing.assert_allclose(own, wanted["interval"], rtol=1e-5)


def test_too_few_labels_give_no_interval_until_the_coverage_is_lowered(tmp_path, mtree):
    data, run = write_jsonl(tmp_path / "train.jsonl", journeys(40)), tmp_path / "run"
    command = ["train", "regress", "--train", data, "--epochs=1", "--out", run, *TINY_OPTIONS]
    assert "No 90% intervals: they need 9 dev labels" in mtree(*command)
    before = json.loads(mtree("predict", run, data).splitlines()[0])
    assert "50% intervals, calibrated on dev (6): coverage 0.6667, interval width" in mtree(
        *command, "--coverage=0.5", "--resume"
    )
    after = json.loads(mtree("predict", run, data).splitlines()[0])
    low, high = after.pop("interval")
    assert before == after and low < after["score"] < high
    assert read_json(run / "metrics.json")["intervals"]["asked"] == 0.5
    assert "coverage cannot be 90" in mtree(*command, "--coverage=90", "--overwrite", fails=True)


def test_no_label_chooses_the_epoch_of_its_own_error():
    dev = [tree.replace(label=0.0) for tree in journeys(10)]
    intervals = DevIntervals(prepare("regress", train=journeys(20), dev=dev))
    first = np.ones((10, 1), "float32")
    lucky = np.where(np.arange(10)[:, None] % 5 == 0, 0, 1.01 * first)  # Better on one part alone.
    kept = intervals.after_epoch(intervals.after_epoch({}, first), lucky)
    np.testing.assert_allclose(kept["scores"], [1, 1.01, 1.01, 1.01, 1.01] * 2)


def test_fit_calibrates_on_validation_data_and_keeps_no_stale_interval(tmp_path):
    train, test = journeys(100), journeys(500, 2)
    model = mt.TreeModel.from_examples(train, "regress", **TINY)
    model.fit(train, validation_data=journeys(300, 1), verbose=0)
    (low, high), truth = model.intervals(test).T, np.array([tree.label for tree in test])
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.05)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded.intervals(test).T, [low, high])
    model.fit(train, verbose=0)
    with pytest.raises(ValueError, match="no intervals"):
        model.intervals(test)
