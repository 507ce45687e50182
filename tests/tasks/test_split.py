"""The automatic dev split, and the classes that labels make."""

import dataclasses
import random
from collections import Counter

import numpy as np
import pytest

import tf_mtree as mt
from tf_mtree.heads import Classes
from tf_mtree.heads.target import Target
from tf_mtree.splits.holdout import Holdout
from tf_mtree.splits.key import InputKey
from tf_mtree.splits.split import Split
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve
from tf_mtree.trees.keys import input_key


def words(labels, start=0):
    return [mt.Tree([f"w{i}"], [-1], label=label) for i, label in enumerate(labels, start)]


def corpus_of(train, task="classify", **options):
    return load_corpus(resolve(Job.of(task, train=train, **options))[0])


def inputs(examples):
    return {example.tokens for example in examples}


@pytest.fixture(params=["listed", "streamed"])
def split(request, tmp_path):
    def split(examples, task="classify", folds=0):
        if request.param == "listed":
            return corpus_of(examples, task, folds=folds)
        mt.write_records(examples, tmp_path / "records")
        return corpus_of(tmp_path / "records", task, stream=True)

    return split


def test_the_hash_is_of_the_input_alone_and_never_changes():
    tree = mt.Tree(["a", "é"], [1, -1], features=[[0.5], [1]])
    assert (
        input_key(tree)
        == input_key(tree.replace(label=1, id=2, node_labels=[1, 2]))
        == 8489313654564920598
    )
    others = [
        tree.replace(parents=[-1, 0]),
        tree.replace(features=[[0.5], [2]]),
        mt.Pair(tree, tree),
    ]
    assert len({input_key(tree), *map(input_key, others)}) == 4


def test_equal_inputs_stay_on_one_side_whatever_their_labels(split):
    rng = random.Random(0)
    corpus = split([tree for _ in range(3) for tree in words(rng.choices("ab", k=300))])
    assert len(corpus.dev) == 135 and not inputs(corpus.dev) & inputs(corpus.train)
    assert not np.isin(corpus.split.dev, corpus.split.train).any()


def test_classes_keep_their_shares_and_none_is_taken_whole(split):
    rare = [f"rare{i // 2}" for i in range(40)] + [f"only{i}" for i in range(20)]
    corpus = split(words(["a"] * 200 + ["b"] * 100 + ["c"] * 20 + rare))
    dev = Counter(tree.label for tree in corpus.dev)
    assert [dev[label] for label in "abc"] == [30, 15, 3]
    assert {tree.label for tree in corpus.train} == set(corpus.target.labels)


def test_scores_keep_their_spread(split):
    corpus = split(words([0] * 200 + [i**3 for i in range(1, 101)] * 2), "regress")
    dev = [tree.label for tree in corpus.dev]
    assert (dev.count(0), sum(score > 50**3 for score in dev), len(dev)) == (30, 15, 60)


def test_the_order_of_the_rows_does_not_matter():
    trees = words("ab" * 50)
    assert inputs(corpus_of(trees, folds=0).dev) == inputs(corpus_of(trees[::-1], folds=0).dev)


def test_copies_are_held_out_only_where_nothing_else_can_be():
    with pytest.raises(mt.InputError, match=r"only one of its class.*--dev"):
        corpus_of(words("ab"))
    assert len(corpus_of(words("aab") * 4).dev) == 4
    for copies, dev in ((4, "a"), (20, "aaabbb")):
        job, _ = resolve(Job.of("classify", train=words("ab") * copies))
        corpus = load_corpus(job)
        assert len(corpus.dev) == len(dev) and len({tree.label for tree in corpus.dev}) == len(
            {*dev}
        )
        assert load_corpus(dataclasses.replace(job, split=corpus.split)).dev == corpus.dev


@pytest.mark.parametrize(("distinct", "copies"), [(5, 60), (100, 30), (12, 8)])
def test_every_frequent_input_is_trained_on(split, distinct, copies):
    trees = words("ab"[i % 2] for i in range(distinct))
    corpus = split(trees * copies, folds=None)
    assert inputs(corpus.train) == inputs(trees)
    assert len(corpus.dev) == pytest.approx(0.15 * distinct * (copies - 1), abs=1)


def test_frequent_inputs_stay_out_of_dev_where_the_others_are_enough():
    frequent = words("abab", start=1000)
    corpus = corpus_of(words("ab" * 200) + frequent * 40)
    assert len(corpus.dev) == 60 and not inputs(corpus.dev) & inputs(corpus.train)
    assert not inputs(corpus.dev) & inputs(frequent)


def test_a_stored_split_of_copies_outlives_its_rows_moving(tmp_path):
    rng = random.Random(0)
    trees = [tree.replace(label=rng.choice("ab")) for tree in words("a" * 5) * 60]
    first = corpus_of(trees)
    first.split.save(tmp_path / "split.npz")

    def dev(rows):
        job, _ = resolve(Job.of("classify", train=rows))
        return load_corpus(dataclasses.replace(job, split=Split.load(tmp_path / "split.npz"))).dev

    assert dev(trees) == first.dev
    assert Counter(t.tokens for t in dev(trees[:0:-1])) == Counter(t.tokens for t in first.dev)


def test_a_class_of_nodes_is_never_taken_whole():
    trees = [
        mt.Tree(["a", f"w{i}"], [-1, 0], node_labels=["x", f"once{i}" if i % 2 else None])
        for i in range(40)
    ]
    dev = corpus_of([*trees, trees[0].replace(node_labels=[None, None], tokens=["b", "c"])]).dev
    assert dev and {tree.node_labels for tree in dev} == {("x", None)}


def test_groups_and_sets_of_classes_are_kept_too():
    trees = [  # One input joins the first two groups.
        mt.Tree([f"w{i if i != 4 else 3}"], [-1], group=i // 4, label=["a", "b"][: 1 + (i < 80)])
        for i in range(400)
    ]
    held = Holdout(trees, InputKey(), Target(Classes(["a", "b"]))).draw(0.25)
    assert all(len(set(group)) == 1 for group in (held[:8], *held.reshape(-1, 4)))
    assert abs(held[:80].sum() - 20) <= 4 and held.sum() == 100


def test_what_earlier_runs_trained_on_stays_out_of_dev_along_a_chain():
    rows, corpus, trained = words("ab" * 200), None, set()
    # The second file lacks rows that the first run trained on, and the third has them again.
    for trees in (rows[:200], rows[100:300], rows):
        job, _ = resolve(Job.of("classify", train=trees, folds=0))
        if corpus:
            job = dataclasses.replace(
                job, init_from="run", origin_split=lambda _, c=corpus: c.split
            )
        corpus = load_corpus(job)
        assert corpus.dev and not inputs(corpus.dev) & trained
        trained |= inputs(corpus.train)


def test_labels_in_another_case_or_spacing_are_one_class():
    corpus = corpus_of(
        words(["POS", "pos", "pos", " pos", "not  so", "Not so ", "not  so", 1, "1 "])
    )
    assert [str(label) for label in corpus.target.labels] == ["1", "not so", "pos"]
    assert corpus.target.number("Pos\u00a0", "") == 2


def test_labels_on_nodes_keep_their_case_and_so_do_a_stored_runs():
    trees = [
        tree.replace(node_labels=[tree.label], label=None) for tree in words(["US", "us", "us "])
    ]
    assert corpus_of(trees).target.labels == ["US", "us"]
    both = corpus_of(words(["POS", "pos", "pos"]), merge_labels=False).target
    assert [both.number(label, "") for label in both.labels] == [0, 1]
