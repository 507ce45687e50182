"""When the default hides the names of code that it classifies."""

import ast
import random

import pytest

import tf_mtree as mt
from tf_mtree.tasks import code_recipe
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import adapt, load_corpus, resolve


@pytest.mark.parametrize(("told_by", "is_hidden"), [("name", False), ("operator", True)])
def test_names_are_hidden_only_where_they_do_not_tell_the_class(told_by, is_hidden, monkeypatch):
    monkeypatch.setattr(code_recipe, "_MANY", 100)
    rng, trees = random.Random(0), []
    for number in range(400):
        parts = {"name": rng.choice("xy"), "operator": rng.choice("+-")}
        code = "def f({name}): return {name} {operator} g{0}".format(number, **parts)
        trees.append(mt.from_ast(ast.parse(code), label=parts[told_by]))
    job = resolve(Job.of("classify", train=trees))[0]
    settings = adapt(job, load_corpus(job))
    assert settings.abstract_code == is_hidden and settings.readout == "max"
