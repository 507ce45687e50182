"""Keras' other backends get one error, whichever way the package is used."""

import os

import pytest

from tests.samples import python

WAYS = """
import tf_mtree as mt
trees = list(mt.read("examples/reviews.conllu"))  # Reading needs no Keras.
for way in ("mt.layers", "mt.TreeModel", "mt.TreeClassifier().fit(trees)", "mt.export"):
    try:
        eval(way)
    except mt.InputError as error:
        print(error)
"""


@pytest.mark.slow
def test_another_backend_is_named_with_the_fix(pytestconfig):
    pytest.importorskip("jax", reason="needs the bench extra")
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    first, *others = python(WAYS, env=environment, cwd=pytestconfig.rootpath).splitlines()
    assert "runs on jax" in first and "KERAS_BACKEND=tensorflow" in first and others == [first] * 3
