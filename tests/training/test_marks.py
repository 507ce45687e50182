"""Questions about marked nodes, from a file to a served model."""

import csv
import json
import random

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences
from tf_mtree.serving.service import BadInstance, Question, Service

pytestmark = pytest.mark.slow

ASPECTS = ["soup", "staff", "wine", "music", "view", "bread"]
OPINIONS = {"pos": ["good", "fine", "lovely"], "neg": ["bad", "poor", "awful"]}


def reviews(count, seed=0):
    """Two rows for each sentence. Where their labels differ, only the mark tells them apart."""
    rng = random.Random(seed)
    for _ in range(count):
        both = list(zip(rng.sample(ASPECTS, 2), rng.choices(list(OPINIONS), k=2), strict=True))
        clauses = (f"the {aspect} was {rng.choice(OPINIONS[label])}" for aspect, label in both)
        text = f"on day {rng.randrange(10**6)} at {rng.randrange(10**6)} " + " but ".join(clauses)
        yield from ({"text": text, "aspect": aspect, "label": label} for aspect, label in both)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    with (folder / "reviews.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["text", "aspect", "label"])
        writer.writeheader()
        writer.writerows(reviews(150))
    mt.train("classify", folder / "run", train=file.name, parser="words", about="aspect", folds=0)
    return mt.Run(folder / "run")


def test_the_default_answers_a_question_about_one_span(run):
    assert run.description.settings.bag  # The numbers make it text, with many distinct words.
    assert run.evaluate(list(reviews(50, seed=1)))["accuracy"] > 0.95
    texts = [{tree.tokens for tree in run.examples(split)} for split in ("train", "dev")]
    assert not texts[0] & texts[1]


def test_the_default_for_few_words_answers_from_a_marked_nodes_sibling():
    def questions(count, rng):
        for _ in range(count):
            tokens, node = ["+", "*", "*", *rng.choices("abc", k=4)], rng.randrange(4)
            tree = mt.Tree(tokens, [-1, 0, 0, 1, 1, 2, 2], about=[[3 + node]])
            yield tree.replace(label=tokens[3 + (node ^ 1)])

    model = mt.TreeModel.from_examples(train := list(questions(300, rng := random.Random(0))))
    model.fit(train, epochs=20, verbose=0)
    assert model.evaluate(list(questions(100, rng)), verbose=0, return_dict=True)["accuracy"] > 0.95


def test_marks_in_the_text_stand_in_for_the_column(run):
    row = {"text": "the soup was bad but the wine was fine", "aspect": "wine"}
    by_column, by_marks = run.predict([row, "the soup was bad but the <e1>wine</e1> was fine"])
    assert by_column["label"] == "pos" and by_column["probabilities"] == by_marks["probabilities"]


def test_a_marked_model_refuses_other_numbers_of_spans(run):
    for given, cause in (
        ("the soup was bad", "no marked spans.*--about"),
        ({"text": "the soup was bad"}, "no 'aspect' here"),
        ("the <e1>soup</e1> was <e2>bad</e2>", "2 marked spans"),
    ):
        with pytest.raises(mt.InputError, match=cause):
            list(run.predict([given]))


def test_a_model_without_marks_refuses_them():
    model = mt.TreeModel.from_examples(trees := sentences(6), **TINY)
    marked = [tree.replace(about=[[0]]) for tree in trees]
    for given in (marked, mt.dataset(marked)):
        with pytest.raises(mt.InputError, match="Remove the marks"):
            model.predict(given, verbose=0)


def test_explain_finds_the_opinion_of_the_marked_aspect(run):
    falls = run.explain(text := "the <e1>soup</e1> was bad but the wine was fine")
    assert len(falls) == len(text.split()) and falls[3] > max(falls[-1], 0)


def test_the_export_and_the_server_answer_as_the_run_does(run, tmp_path):
    service, rows = Service(version := mt.export(run, tmp_path / "model")), list(reviews(3, seed=2))
    served, refused = service.answer([Question(rows), Question([rows[0], "the soup was bad"])])
    shares = [[p["probabilities"]["pos"] for p in found] for found in (served, run.predict(rows))]
    np.testing.assert_allclose(*shares, atol=1e-4)
    assert isinstance(refused, BadInstance) and refused.position == 1
    assert service.sample() == {"text": "...", "aspect": "..."}

    loaded, client = tf.saved_model.load(str(version)), mt.Client(version)
    found = loaded.signatures["examples"](tf.constant(client.examples(rows)))
    np.testing.assert_allclose(found["probabilities"][:, 1], shares[0], atol=1e-4)
    body = {key: tf.constant(x) for key, x in client.rest_body(rows)["inputs"].items()}
    with pytest.raises(tf.errors.InvalidArgumentError, match="span of `about` is empty"):
        loaded.signatures["serving_default"](**body | {"about": 0 * body["about"]})


def test_the_baselines_see_the_marks(tmp_path):
    trees = [t.replace(about=[[0]], label=t.tokens[0] in ("good", "film")) for t in sentences(200)]
    trees = [tree.replace(label=str(tree.label)) for tree in trees]
    mt.train("classify", tmp_path / "run", train=trees, epochs=1, cell="bag-of-words", bag=0)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["baselines"]["tfidf"] == 1


@pytest.mark.parametrize("kind", ["pairs", "nodes", "similarity"])
def test_other_kinds_of_model_see_the_marks(kind):
    def examples(place):
        trees = [t for t in sentences(12) if len(t) > 1]
        trees = [t.replace(about=[[place], [1]], node_labels=t.tokens) for t in trees]
        return [mt.Pair(t, t, t.label) for t in trees] if kind == "pairs" else trees

    options = {"per_node": True} if kind == "nodes" else {}
    task = "similarity" if kind == "similarity" else "classify"
    model = mt.TreeModel.from_examples(examples(0), task, **TINY | options)
    first, second = (model.predict(examples(place), verbose=0)[0] for place in (0, 1))
    assert not np.allclose(first, second, atol=1e-5)
