"""The right answer under the default recipe, for each kind of label."""

import csv
import json
import random

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, read_json, sentences, served, write_jsonl
from tests.serving.stand_in import assert_predicts_as

pytestmark = pytest.mark.slow

FAST = TINY | {"epochs": 10, "learning_rate": 0.05}
FLAGS = [*TINY_OPTIONS, "--epochs=10", "--learning-rate=0.05"]


def test_several_labels_from_a_table(tmp_path, mtree):
    rng, topics = random.Random(0), {"goal": "sport", "vote": "politics", "stock": "money"}
    words = [*topics, *(f"w{i}" for i in range(300))]
    texts = [rng.choices(words, [40] * 3 + [1] * 300, k=5) for _ in range(500)]
    with (tmp_path / "news.csv").open("w", newline="") as file:
        rows = ([" ".join(t), "|".join(topics[w] for w in topics if w in t)] for t in texts)
        csv.writer(file).writerows([["text", "label"], *rows])
    run, reading = tmp_path / "run", ["--parser=words", "--label-separator=|"]
    printed = mtree("train", "classify", "--train", file.name, *reading, "--out", run, *FLAGS)
    metrics = read_json(run / "metrics.json")
    assert metrics["metric"] == "macro_f1" and metrics["dev"]["macro_f1"] > 0.95
    assert metrics["baselines"]["tfidf"] > 0.9 > metrics["baselines"]["majority"]
    assert "micro-F1" in printed and "dev macro-F1 of simple models" in printed
    new = ["w1 goal w2 vote w9", "w3 w4 w5 w6 w7", "stock w5 w8 w1 w2"]
    found = list(mt.Run(run).predict(new))
    assert [p["labels"] for p in found] == [["politics", "sport"], [], ["money"]]
    answers = served(version := mt.export(run, tmp_path / "served"), new)
    assert_predicts_as(mt.Run(run), version, new)
    wanted = [list(p["probabilities"].values()) for p in found]
    np.testing.assert_allclose(answers["probabilities"], wanted, atol=1e-5)
    assert answers["chosen"].tolist() == [[False, True, True], [False] * 3, [True, False, False]]


def test_sets_stream_from_records(tmp_path):
    trees = [t.replace(label=sorted({"good", "bad"} & {*t.tokens})) for t in sentences(200)]
    mt.write_records(trees, tmp_path / "records")
    metrics = mt.train(
        "classify", tmp_path / "run", train=tmp_path / "records", stream=True, **FAST
    )
    assert mt.Run(tmp_path / "run").labels == ["bad", "good"] and metrics["dev"]["macro_f1"] > 0.9
    _, y = next(iter(mt.read_records(tmp_path / "records", ["bad", "good"], batch_size=200)))
    assert y.numpy().tolist() == [[word in t.tokens for word in ("bad", "good")] for t in trees]
    np.testing.assert_array_equal(
        next(iter(mt.dataset(trees, ["bad", "good"], batch_size=200)))[1], y
    )


def test_a_rare_class_is_found_by_default(tmp_path, mtree):
    def trees(count, seed):
        """A third of the trees with `odd` are positive, so none is likelier so than not."""
        rng = random.Random(seed)
        for _ in range(count):
            cue = rng.choices(["odd", "usual"], [15, 85])[0]
            label = "pos" if cue == "odd" and rng.random() < 1 / 3 else "neg"
            yield mt.Tree([cue, *rng.choices("abcdefghij", k=3)], [-1, 0, 0, 0], label=label)

    train, test, dev = (write_jsonl(tmp_path / f"{i}.jsonl", trees(1500, i)) for i in range(3))
    command = [
        "train",
        "classify",
        "--train",
        train,
        "--dev",
        dev,
        "--test",
        test,
        *TINY_OPTIONS,
        "--epochs=4",
    ]
    scores = {}
    for flag in ("--seed=0", "--metric=accuracy", "--class-weight=balanced"):
        mtree(*command, flag, "--out", run := tmp_path / flag[2:])
        assert ("chosen by macro F1" in mtree.messages) == ("metric" not in flag)
        scores[flag] = read_json(run / "metrics.json")["test"]["macro_f1"]
    # Always naming the majority has 0.49, and naming every `odd` tree about 0.71.
    assert min(scores["--seed=0"], scores["--class-weight=balanced"]) > 0.65
    assert scores["--metric=accuracy"] < 0.55
    assert json.loads(mtree("evaluate", run, "--json"))["per_class"]["pos"]["recall"] > 0.9


@pytest.mark.parametrize("stream", [False, True])
def test_timestamps_keep_their_minutes(tmp_path, stream):
    trees = [t.replace(label=1_700_000_000 + 60 * (t.label == "pos")) for t in sentences(200)]
    mt.write_records(trees, tmp_path / "records")
    metrics = mt.train(
        "regress", tmp_path / "run", train=tmp_path / "records", stream=stream, **FAST
    )
    assert metrics["dev"]["mean_mse"] > 800 and 0 < metrics["dev"]["mse"] < 100
    run, wanted = mt.Run(tmp_path / "run"), [tree.label for tree in trees[:20]]
    np.testing.assert_allclose(
        [p["score"] for p in run.predict(trees[:20])], wanted, atol=25, rtol=0
    )
    if stream:
        data = mt.read_records(tmp_path / "records", float)
        assert run.model.evaluate(data, verbose=0)[1] < 100
    else:
        assert run.model.evaluate(mt.dataset(trees, float), verbose=0)[1] < 100
        answers = served(mt.export(run, tmp_path / "served"), trees[:20])
        np.testing.assert_allclose(answers["score"], wanted, atol=25, rtol=0)


def test_edge_features_far_from_zero_are_learned(tmp_path):
    rng = random.Random(0)
    lengths = [rng.uniform(990, 1010) for _ in range(400)]
    trees = [
        mt.Tree(
            ["a", "b"], [-1, 0], edge_features=[[0], [x]], label="long" if x > 1000 else "short"
        )
        for x in lengths
    ]
    assert mt.train("classify", tmp_path, train=trees, **FAST)["dev"]["accuracy"] > 0.95
    assert mt.Run(tmp_path).forget_gates(trees[0])[0][1][1] > 0


def test_very_many_classes_get_the_bags_score_also_when_served(tmp_path):
    rng = random.Random(0)
    trees = [
        mt.Tree([f"cue{i % 400}", f"w{rng.randrange(900)}"], [-1, 0], label=i % 400)
        for i in range(1600)
    ]
    metrics = mt.train("classify", tmp_path / "run", train=trees, **TINY, epochs=1)
    assert min(metrics["dev"]["accuracy"], metrics["baselines"]["tfidf"]) > 0.9
    run = mt.Run(tmp_path / "run")
    answers = served(version := mt.export(run, tmp_path / "served", top=3), trees[:9])
    top, best = served(version, trees[:9], "top"), np.argsort(-answers["probabilities"])[:, :3]
    assert top.keys() == {"labels", "probabilities"}
    for key, values in top.items():
        np.testing.assert_array_equal(values, np.take_along_axis(answers[key], best, 1))
    np.testing.assert_allclose(answers["probabilities"], run.model.predict(trees[:9]), atol=1e-5)
