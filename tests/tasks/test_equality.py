"""Two examples are equal if the model cannot tell them apart, in the split and in its checks."""

import ast
import csv
import random

import pytest

import tf_mtree as mt
from tests.strategies import random_parents
from tf_mtree.model.prepared import prepare
from tf_mtree.recipes import code_names
from tf_mtree.splits.key import InputKey
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve


def corpus_of(train, task="classify", **options):
    return load_corpus(resolve(Job.of(task, train=train, **options))[0])


def renumbered(tree, rng):
    order = rng.sample(range(len(tree)), len(tree))
    parents = [order.index(tree.parents[n]) if tree.parents[n] >= 0 else -1 for n in order]
    return mt.Tree([tree.tokens[n] for n in order], parents, [tree.relations[n] for n in order])


def nested(tree, node):
    below = sorted(nested(tree, child) for child in tree.children()[node])
    return tree.tokens[node], tree.relations[node], tuple(below)


def test_keys_are_equal_exactly_where_trees_are_but_for_their_numbering():
    rng, key, found = random.Random(0), InputKey(), set()
    for _ in range(2000):
        parents = random_parents(rng, rng.randint(1, 5), None)
        tree = mt.Tree(
            rng.choices("ab", k=len(parents)), parents, rng.choices("xy", k=len(parents))
        )
        assert key(tree) == key(renumbered(tree, rng))
        found.add((key(tree), nested(tree, tree.root)))
    assert len(found) == len({key for key, _ in found}) == len({tree for _, tree in found}) > 500


TREE = mt.Tree(["a", "b", "c"], [-1, 0, 0], ["r", "x", "x"], tags=["N", "V", "V"], label=0)


def test_a_key_never_changes():
    assert (
        InputKey(fields=("n",))(TREE.replace(fields={"n": [1, "é", None]})) == 1345111261929608274
    )


@pytest.mark.parametrize(
    ("change", "blind", "seeing"),
    [
        ({"tags": ["N", "N", "N"]}, {}, {"word_tags": True}),
        ({"tokens": ["a", "c", "b"]}, {}, {"word_lstm": 4}),
        ({"tokens": ["a", "c", "b"]}, {}, {"cell": "nary-lstm"}),
        ({"tokens": ["c", "b", "a"]}, {"cell": "bag-of-words"}, {"cell": "lstm"}),
        ({"relations": ["r", "x", "y"]}, {"cell": "child-sum"}, {}),
        ({"parents": [-1, 0, 1]}, {"structure": "sequence"}, {}),
        ({"extra_edges": [(2, 1, "x")]}, {"structure": "sequence"}, {}),
    ],
)
def test_a_change_counts_only_for_a_model_that_reads_it(change, blind, seeing):
    for options, is_equal in ((blind, True), (seeing, False)):
        key = corpus_of([TREE, TREE.replace(label=1)], dev=[TREE], **options).key
        assert (key(TREE) == key(TREE.replace(**change))) == is_equal


def write_threads(path, numbered, shuffled):
    """Each of 150 threads twice. Their labels are random, and each first post is unlike others."""
    rng, rows = random.Random(0), []
    for thread in range(150):
        label, parents = rng.choice("ab"), random_parents(rng, rng.randint(3, 6), None)
        texts = [" ".join(f"w{rng.randrange(300)}" for _ in range(5)) for _ in parents]
        for copy in range(2):
            posts = [*zip(range(len(parents)), parents, texts, strict=True)]
            posts = rng.sample(posts, len(posts)) if shuffled else posts
            rows += [[f"{thread}-{copy}", *post, label] for post in posts]
    with path.open("w", newline="") as file:
        csv.writer(file).writerow(
            ["thread", "id", "parent", "text", "label", "row_id"][: 5 + numbered]
        )
        csv.writer(file).writerows([*row, n][: 5 + numbered] for n, row in enumerate(rows))
    return path


@pytest.mark.parametrize(("numbered", "shuffled"), [(False, False), (True, False), (True, True)])
def test_copies_of_a_thread_stay_on_one_side_and_are_no_leak(tmp_path, numbered, shuffled):
    file = write_threads(tmp_path / "threads.csv", numbered, shuffled)
    folded = prepare("classify", train=file, nodes="thread,id,parent").corpus
    places = {(t.id.split("-")[0], f) for t, f in zip(folded.train, folded.folds, strict=True)}
    assert len(places) == 150 and len(set(folded.folds)) == 3
    corpus = prepare("classify", train=file, nodes="thread,id,parent", folds=0).corpus
    train, dev = ({t.id.split("-")[0] for t in side} for side in (corpus.train, corpus.dev))
    assert len(dev) > 15 and not train & dev
    other = list(corpus.reading.read(write_threads(tmp_path / "other.csv", True, not shuffled)))[:2]
    assert corpus.split.was_trained_on(other).tolist() == ["0" in train] * 2


def functions():
    rng = random.Random(0)
    for number, label in enumerate(rng.choices("ab", k=150)):
        for name in "xy":
            code = f"def f({name}):\n    print({name})\n    return g{number}({name}) + 1"
            yield mt.from_ast(ast.parse(code), label=label, id=number)


@pytest.mark.parametrize(
    "options", [{"abstract_code": True}, {}, {"task": "similarity", "copies": True}]
)
def test_code_that_differs_in_a_name_stays_on_one_side_where_names_are_hidden(options, monkeypatch):
    monkeypatch.setattr(code_names, "_MANY", 100)
    monkeypatch.setattr(code_names, "_names_tell", lambda _: False)
    if "task" not in options:
        folded = corpus_of(list(functions()), **options)
        assert len({(e.id, f) for e, f in zip(folded.train, folded.folds, strict=True)}) == 150
    corpus = corpus_of(list(functions()), folds=0, **options)
    assert corpus.dev and not {e.id for e in corpus.dev} & {e.id for e in corpus.train}
