"""What the default recipe does for users' own data."""

import itertools
import json
import random
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, TINY_OPTIONS, WORDS, read_json, sentences, served, write_jsonl
from tf_mtree.evaluation.baselines import Labelled, baseline_scores
from tf_mtree.model.prepared import prepare

pytestmark = pytest.mark.slow

FAST = TINY | {"epochs": 10, "learning_rate": 0.05, "dropout": 0.0}


def served_labels(version, examples):
    return [label.decode() for label in served(version, examples)["label"]]


def test_a_node_without_a_word_is_read_by_its_tag(tmp_path, mtree):
    rows = [
        f"({op} {a} {b}),{op}\n" for a, b, op in itertools.product("abcd", "abcd", ["add", "mul"])
    ]
    data, run = tmp_path / "sums.csv", tmp_path / "run"
    data.write_text("".join(["tree,label\n", *rows * 3]))
    trees = list(mt.read(data))
    wanted = [tree.label for tree in trees]
    assert trees[0].tokens == trees[1].tokens
    assert mt.train("classify", run, train=data, **FAST)["dev"]["accuracy"] == 1
    assert [json.loads(x)["label"] for x in mtree("predict", run, data).splitlines()] == wanted
    model = mt.Run(run).model
    np.testing.assert_allclose(model.predict(mt.dataset(trees)), model.predict(trees), atol=1e-6)

    version = mt.export(run, tmp_path / "served")
    assert served_labels(version, trees) == wanted
    # A client of the first release knows these inputs and no others.
    request = {"tokens": [["a", "b", ""]], "parents": [[2, 2, -1]], "length": [3]}
    request["relations"] = [["0", "1", "0"]]
    loaded = tf.saved_model.load(version)
    answer = loaded.signatures["serving_default"](**{k: tf.constant(v) for k, v in request.items()})
    untagged = mt.Tree(["a", "b", ""], [2, 2, -1], ["0", "1", "0"])
    np.testing.assert_allclose(answer["probabilities"], model.predict([untagged]), atol=1e-6)


def test_words_own_tags_are_read_on_request(tmp_path):
    trees = [mt.Tree(["bear"], [-1], tags=[tag], label=tag) for tag in ("NOUN", "VERB")]
    plain = mt.TreeModel.from_examples(trees, **FAST).embed(trees)
    np.testing.assert_array_equal(*plain)
    mt.train("classify", tmp_path / "run", train=trees * 30, word_tags=True, **FAST)
    assert [p["label"] for p in mt.Run(tmp_path / "run").predict(trees)] == ["NOUN", "VERB"]
    assert served_labels(mt.export(tmp_path / "run", tmp_path / "out"), trees) == ["NOUN", "VERB"]


@pytest.mark.parametrize("bag", [None, 0], ids=["default", "without the bag"])
def test_unknown_words_are_read_by_their_pieces(tmp_path, bag):
    rng = random.Random(0)
    names = ("".join(rng.choices("bcdfgh", k=6)) for _ in range(300))
    verbs = itertools.cycle(["read", "write"])
    trees = [
        mt.Tree(["def", f"{name}_{verb}_it"], [-1, 0], label=verb)
        for name, verb in zip(names, verbs, strict=False)
    ]
    mt.train("classify", tmp_path / "run", train=trees, bag=bag, **FAST)
    run = mt.Run(tmp_path / "run")
    assert run.description.settings.pieces and bool(run.description.settings.bag) == (bag is None)
    new = [mt.Tree(["def", word], [-1, 0]) for word in ("nowReadIt", "nowWriteIt")]
    assert [prediction["label"] for prediction in run.predict(new)] == ["read", "write"]
    answers = served(mt.export(run, tmp_path / "served"), new)
    np.testing.assert_allclose(answers["probabilities"], run.model.predict(new), atol=1e-5)
    assert answers.keys() == {"label", "labels", "probabilities"}


def test_probabilities_are_calibrated_on_dev():
    def noisy(trees):
        return [t.replace(label="neg" if t.label == "pos" else "pos") for t in trees[:50]] + trees[
            50:
        ]

    model, test = mt.TreeModel.from_examples(sentences(100), seed=0, **FAST), sentences(200, 2)
    model.fit(sentences(100), epochs=15, verbose=0)
    before = model.predict(test)
    model.optimizer.learning_rate = 0.0
    model.fit(sentences(100), validation_data=noisy(sentences(200, 1)), verbose=0)
    after = model.predict(test)
    assert before.max(1).mean() > 0.97 and after.max(1).mean() == pytest.approx(0.75, abs=0.05)
    np.testing.assert_array_equal(before.argmax(1), after.argmax(1))


def test_a_run_reports_simple_models_and_its_worst_mistakes(tmp_path, mtree):
    data, run = write_jsonl(tmp_path / "train.jsonl", sentences(100)), tmp_path / "run"
    options = ["--epochs=10", "--learning-rate=0.05", "--out", run, *TINY_OPTIONS]
    printed = mtree("train", "classify", "--train", data, "--dev", data, "--test", data, *options)
    assert "test accuracy of simple models: majority" in printed
    assert read_json(run / "metrics.json")["test_baselines"]["tfidf"] == 1.0
    majority = max(Counter(tree.label for tree in sentences(100)).values()) / 100
    assert read_json(run / "metrics.json")["baselines"] == {"majority": majority, "tfidf": 1.0}
    assert f"majority {majority:.4f}, linear model on TF-IDF 1.0000" in printed

    rows = [("good", "pos"), ("bad", "neg"), ("bad", "pos"), ("good", "pos")]
    test = write_jsonl(tmp_path / "test.jsonl", [mt.Tree([w], [-1], label=y) for w, y in rows])
    found = json.loads(mtree("evaluate", run, test, "--errors=5", "--json"))
    assert found["per_class"] == {
        "neg": {"precision": 0.5, "recall": 1.0, "count": 1},
        "pos": {"precision": 1.0, "recall": 2 / 3, "count": 3},
    }
    assert [mistake["place"] for mistake in found["errors"]] == [f"{test}:3"]
    printed = mtree("evaluate", run, test, "--errors=5")
    assert "test.jsonl:3: is pos, predicted neg" in printed
    assert ["pos", "1.0000", "0.6667", "3"] in map(str.split, printed.splitlines())


@pytest.mark.parametrize("in_folds", [False, True])
def test_simple_models_are_scored_on_test_and_choose_nothing_by_it(in_folds):
    train, test = sentences(100), sentences(40, 2)
    other = {"pos": "neg", "neg": "pos"}
    flipped = [tree.replace(label=other[tree.label]) for tree in test]
    about = prepare("classify", train=train, dev=train).description
    folds = np.arange(100) % 4 if in_folds else None

    def scores(**splits):
        splits = {name: Labelled(trees, about.pack(trees)) for name, trees in splits.items()}
        return baseline_scores(about, splits, (), folds=folds)

    right, wrong = (scores(train=train, dev=train, test=trees) for trees in (test, flipped))
    assert right["test"]["tfidf"] == 1 and wrong["test"]["tfidf"] == 0
    assert right["dev"] == wrong["dev"] == scores(train=train, dev=train)["dev"]
    # Only a fit that saw a row can know its label, if that goes by a word of its own.
    noise = [mt.Tree([f"w{i}"], [-1], label=tree.label) for i, tree in enumerate(train)]
    assert (scores(train=noise, dev=noise)["dev"]["tfidf"] < 0.7) == in_folds


def test_huge_scores_are_learnt_and_reported(tmp_path, mtree):
    trees = [tree.replace(label=1e20 * (1 + (tree.label == "pos"))) for tree in sentences(100)]
    data, run = write_jsonl(tmp_path / "train.jsonl", trees), tmp_path / "run"
    options = ["--epochs=10", "--learning-rate=0.05", "--out", run, *TINY_OPTIONS]
    assert "TF-IDF" in mtree("train", "regress", "--train", data, *options)
    metrics = read_json(run / "metrics.json")
    assert (
        max(metrics["dev"]["mse"], metrics["baselines"]["tfidf"]) < metrics["baselines"]["mean"] / 2
    )
    assert mtree("evaluate", run, data, "--errors=2").count("train.jsonl:") == 2


def conllu(path, trees, upos):
    def lines(tree):
        for i, (word, head) in enumerate(zip(tree.tokens, tree.parents, strict=True)):
            yield f"{i + 1}\t{word}\t_\t{upos(word)}\t_\t_\t{head + 1}\tdep\t_\t_\n"

    path.write_text("\n".join("".join(lines(tree)) for tree in trees))
    return path


def test_a_tagger_never_reads_the_column_that_it_predicts(tmp_path, mtree):
    tags = dict(zip(WORDS, ["ADJ", "ADJ", "NOUN", "NOUN", "DET", "ADV"], strict=True))
    trees, run = sentences(60), tmp_path / "run"
    data = conllu(tmp_path / "right.conllu", trees, tags.get)
    options = ["--epochs=10", "--learning-rate=0.05", "--set=word_tags=true", *TINY_OPTIONS]
    options += ["--per-node", "--label-column", "upos", "--out", run]
    mtree("train", "classify", "--train", data, *options)
    assert not {f"<{tag}>" for tag in tags.values()} & {
        *mt.Run(run)._vectorization.get_vocabulary()
    }

    printed = mtree("predict", run, data, "--probabilities")
    for tree, line in zip(trees, map(json.loads, printed.splitlines()), strict=True):
        likeliest = [max(shares, key=shares.get) for shares in line["node_probabilities"]]
        assert line["node_labels"] == likeliest == [tags[word] for word in tree.tokens]
    wrong = conllu(tmp_path / "wrong.conllu", trees, lambda _: "DET")
    assert mtree("predict", run, wrong, "--probabilities") == printed.replace(data.name, wrong.name)
    assert "is DET, predicted" in mtree("evaluate", run, wrong, "--errors=1")


def test_the_sequence_models_print_no_masking_warning(tmp_path, recwarn):
    for name, choice in {"cell": "lstm", "word_lstm": 2}.items():
        mt.train(
            "classify", tmp_path / name, train=sentences(9), **FAST | {name: choice, "epochs": 1}
        )
        assert mt.Run(tmp_path / name).model.predict(sentences(2)).shape == (2, 2)
    assert [str(w.message) for w in recwarn if "mask" in str(w.message)] == []
