"""A dev or test label of a class that training lacks is a mistake, and stops nothing."""

import json

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY_OPTIONS, sentences, with_phrase_labels, write_jsonl
from tf_mtree.heads import Classes, Sets
from tf_mtree.heads.calibration import Calibration, DevOutputs


def truth_of(head, labels):
    return np.array([head.encode_for_scoring(label, "") for label in labels], head.dtype)


def test_an_unknown_class_is_wrong_whatever_is_predicted():
    head, outputs = Classes(["a", "b"]), np.array([[0.8, 0.2], [0.4, 0.6], [0.1, 0.9]])
    truth = truth_of(head, ["a", "b", "c"])
    metrics = head.metrics(truth, outputs)
    assert (metrics["accuracy"], metrics["count"], metrics["unknown"]) == (2 / 3, 3, 1)
    assert metrics["per_class"]["b"] == {"precision": 0.5, "recall": 1.0, "count": 1}
    assert metrics["confusion"]["b"] == {"a": 0, "b": 1}
    assert metrics["loss"] == pytest.approx(-np.log([0.8, 0.6]).mean())
    assert np.isnan(head.faults(truth, outputs)).tolist() == [True, True, False]
    assert head.metrics(truth[2:], outputs[2:])["accuracy"] == 0
    assert "unknown" not in head.metrics(truth[:2], outputs[:2])


def test_a_set_with_unknown_classes_is_wrong_and_its_known_ones_still_count():
    head, outputs = Sets(["a", "b"]), np.array([[0.9, 0.1], [0.9, 0.9], [0.1, 0.1]])
    metrics = head.metrics(truth_of(head, [("a",), ("a", "b", "c"), ("c", "d")]), outputs)
    assert (metrics["accuracy"], metrics["unknown"], metrics["macro_f1"]) == (1 / 3, 3, 1)
    assert metrics["micro_f1"] == 2 * 3 / (6 + 3)


@pytest.mark.parametrize(
    ("head", "labels", "same"),
    [
        (Classes(["a", "b"]), ["a", "b", "a", "c"], ["a", "b", "a"]),
        (Sets(["a", "b"]), ["a", "b", ("a", "c"), "c"], ["a", "b", "a", ()]),
    ],
)
def test_calibration_leaves_unknown_classes_out(head, labels, same):
    def fitted(labels):
        outputs = np.array([[0.8, 0.2], [0.3, 0.7], [0.4, 0.6], [0.1, 0.9]])[: len(labels)]
        dev = DevOutputs(outputs, 0 * outputs[:, :1], truth_of(head, labels), np.ones(len(labels)))
        return Calibration.fitted(dev, thresholds=True)

    np.testing.assert_equal(vars(fitted(labels)), vars(fitted(same)))


def as_set(tree):
    return tree.replace(label=[tree.label, *["long"] * (len(tree) > 3)])


KINDS = {
    "classes": (lambda tree: tree, {"label": "meh"}, "meh"),
    "sets": (as_set, {"label": ["pos", "meh"]}, ["pos", "meh"]),
    "nodes": (lambda t: with_phrase_labels(t).replace(label=None), {"node_labels": ["meh"]}, "meh"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_train_and_evaluate_count_it(kind, tmp_path, mtree):
    relabel, odd, shown = KINDS[kind]
    train = write_jsonl(tmp_path / "train.jsonl", map(relabel, sentences(60)))
    held = [*map(relabel, sentences(20, 1)), mt.Tree(["novel"], [-1], **odd)]
    path, run = write_jsonl(tmp_path / "held.jsonl", held), tmp_path / "run"
    files = ("--train", train, "--dev", path, "--test", path, "--out", run)
    mtree("train", "classify", *files, "--epochs=1", *TINY_OPTIONS)
    metrics = json.loads((run / "metrics.json").read_text())
    scores = mt.Run(run).evaluate(path, errors=1000)
    assert metrics["dev"]["unknown"] == metrics["test"]["unknown"] == scores["unknown"] == 1
    assert scores["count"] == (sum(map(len, held)) if kind == "nodes" else 21)
    assert scores["accuracy"] == pytest.approx(1 - len(scores["errors"]) / scores["count"])
    assert [e["label"] for e in scores["errors"] if e["place"].endswith(":21")] == [shown]
    alone = write_jsonl(
        tmp_path / "alone.jsonl", [mt.Tree(["a"], [-1], label="x", node_labels=["x"])]
    )
    assert "alone.jsonl:1: the label 'x' is unknown" in mtree("evaluate", run, alone, fails=True)
