"""When the default hides the names of code that it classifies."""

import ast
import random

import pytest

import tf_mtree as mt
from tf_mtree.recipes import code_names
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import adapt, load_corpus
from tf_mtree.tasks.registry import resolve


@pytest.mark.parametrize(("told_by", "is_hidden"), [("name", False), ("operator", True)])
def test_names_are_hidden_only_where_they_do_not_tell_the_class(told_by, is_hidden, monkeypatch):
    monkeypatch.setattr(code_names, "_MANY", 100)
    rng, trees = random.Random(0), []
    for number in range(400):
        parts = {"name": rng.choice("xy"), "operator": rng.choice("+-")}
        code = "def f({name}): return {name} {operator} g{0}".format(number, **parts)
        trees.append(mt.from_ast(ast.parse(code), label=parts[told_by]))
    job = resolve(Job.of("classify", train=trees))[0]
    settings = adapt(job, load_corpus(job))
    assert settings.abstract_code == is_hidden and settings.readout == "max"


def test_the_bag_of_code_has_each_trees_own_runs_of_three():
    from tf_mtree.parts.blend import Blend

    trees = [mt.Tree(list(words), [-1] + [0] * (len(words) - 1)) for words in ("abcd", "e", "acbd")]

    def bags(some):
        batch = next(iter(mt.dataset(some, padded=True)))
        example, bucket, *_ = Blend(2**20, code=True).count(batch)
        return [set(bucket.numpy()[example == i]) for i in range(len(some))]

    together = bags(trees)
    assert together == [bags([tree])[0] for tree in trees]
    assert len(together[0] - together[2]) == 2
