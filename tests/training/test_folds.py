"""Few examples: a model for each fold, side by side."""

import random
from collections import Counter

import keras
import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, sentences, served, with_phrase_labels
from tf_mtree.model.prepared import prepare
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve

FAST = TINY | {"folds": 2, "epochs": 4, "batch_size": 8, "learning_rate": 0.05, "dropout": 0.0}


def noise(count, labels=("a", "b")):
    """Trees that each have words of their own, so that a label can only be learned by heart."""
    rng = random.Random(0)
    words = ([f"{rng.getrandbits(40):x}" for _ in range(4)] for _ in range(count))
    return [mt.Tree(own, [-1, 0, 0, 0], label=rng.choice(labels)) for own in words]


def corpus_of(train, **options):
    return load_corpus(resolve(Job.of("classify", train=train, **options))[0])


@pytest.mark.parametrize(
    ("count", "options", "folds"),
    [
        (100, {}, 3),
        (1000, {"epochs": 11}, 3),
        (99, {}, 0),
        (1001, {}, 0),
        (100, {"epochs": 10}, 0),
        (100, {"folds": 0}, 0),
        (100, {"dev": noise(5)}, 0),
        (100, {"recipe": "paper"}, 0),
        (30, {"folds": 4}, 4),
    ],
)
def test_the_default_takes_folds_for_a_few_hundred_examples(count, options, folds):
    corpus = corpus_of(noise(count), **options)
    assert corpus.split.fold_count == folds
    assert not folds or len(corpus.train) == len(corpus.dev) == count


def test_groups_and_equal_inputs_stay_in_a_fold_and_classes_are_spread():
    trees = [tree.replace(group=row // 2) for row, tree in enumerate(noise(200))]
    trees += [tree.replace(group=None) for tree in trees[:20]]
    folds = corpus_of(trees).folds
    assert (folds[:200:2] == folds[1:200:2]).all() and (folds[:20] == folds[200:]).all()
    assert np.ptp(np.bincount(folds)) <= 4
    plain = noise(200)
    folds = corpus_of(plain).folds
    assert np.ptp([*Counter(folds[[tree.label == "a" for tree in plain]]).values()]) <= 1
    np.testing.assert_array_equal(corpus_of(plain[::-1]).folds[::-1], folds)


def test_folds_that_cannot_be_made_are_refused_only_if_they_were_asked_for():
    lumpy = [tree.replace(group=min(row, 50)) for row, tree in enumerate(noise(120))]
    assert corpus_of(lumpy).folds is None
    for options, message in [
        ({"train": lumpy, "folds": 5}, "no 5 even folds"),
        ({"train": noise(20), "dev": noise(5), "folds": 5}, "no --dev"),
        ({"train": noise(20), "folds": 1}, "--folds cannot be 1"),
    ]:
        with pytest.raises(mt.InputError, match=message):
            corpus_of(**options)
    with pytest.raises(mt.InputError, match="holds nothing out"):
        mt.TreeModel.from_examples(noise(20), folds=2)


@pytest.mark.slow
def test_every_example_is_learned_and_none_is_scored_by_what_learned_it(tmp_path):
    trees, options = noise(120), FAST | {"word_dropout": 0.0}
    metrics = mt.train("classify", tmp_path / "run", train=trees, **options)
    run = mt.Run(tmp_path / "run")
    assert run.model.has_bag and metrics["folds"] == 2
    assert metrics["train_count"] == metrics["dev"]["count"] == 120
    assert max(metrics["dev"]["accuracy"], metrics["baselines"]["tfidf"]) < 0.65
    assert run.evaluate() == metrics["dev"] and len(run.examples("dev")) == 120
    learned = run.evaluate(trees)
    assert learned["repeated"] == 120 and learned["accuracy"] > 0.8

    # A run that starts from it has to leave each example in its fold.
    more = mt.train("classify", tmp_path / "more", train=trees[30:], init_from=run.folder, epochs=1)
    np.testing.assert_array_equal(mt.Run(tmp_path / "more").split.folds, run.split.folds[30:])
    assert more["dev"]["accuracy"] < 0.65
    data = prepare("similarity", train=sentences(40), dev=sentences(9), init_from=run.folder)
    assert mt.TreeModel.for_data(data).network.folds == 0


@pytest.mark.slow
def test_a_model_in_folds_resumes_and_exports_with_its_intervals_and_shares(tmp_path):
    trees = [tree.replace(label=3.0 ** tree.tokens.count("good")) for tree in sentences(80)]
    options = FAST | {"train": trees, "head": "log-scores", "sum_nodes": True}

    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    whole = mt.train("regress", tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        stop = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
        mt.train("regress", tmp_path / "run", callbacks=[stop], **options)
    assert mt.train("regress", tmp_path / "run", resume=True, **options) == whole
    assert whole["dev"]["log_error"] < 0.7 * whole["baselines"]["mean"]

    run, new = mt.Run(tmp_path / "run"), sentences(5, 1)
    predictions, answers = list(run.predict(new)), served(mt.export(run, tmp_path / "out"), new)
    for key in ("score", "interval"):
        np.testing.assert_allclose(answers[key], [p[key] for p in predictions], rtol=1e-4)
    assert run.shares(new[0]).sum() == pytest.approx(predictions[0]["score"], rel=1e-4)
    assert run.embed(new).shape == (5, 2 * TINY["units"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nodes", "supervised"])
def test_a_fold_s_node_labels_do_not_reach_its_model(kind):
    trees = [with_phrase_labels(tree) for tree in sentences(16)]
    options = {"per_node": True} if kind == "nodes" else {"supervise_nodes": True}
    cell = mt.cells.ChildSumCell(4)
    data = prepare("classify", train=trees, folds=2, cell=cell, l2=0.0, xla=False, **options)
    model = mt.TreeModel.for_data(data)
    before = model.cell.get_weights(), model.get_weights()
    model.train_on_batch(*data.train.batch(np.flatnonzero(data.train.folds == 0).astype("int32")))
    assert all(map(np.array_equal, before[0], model.cell.get_weights()))
    assert not all(map(np.array_equal, before[1], model.get_weights()))
