"""Exports at an address, in TensorFlow's file system in memory."""

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences, served


@pytest.mark.slow
def test_versions_are_written_checked_and_read_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trees, options = sentences(9), TINY | {"cell": "bag-of-words"}
    model, address = mt.TreeModel.from_examples(trees, **options), "ram://models/reviews"
    assert [model.export(address), mt.export(model, f"{address}/")] == [
        f"{address}/{n}" for n in "12"
    ]
    found = served(f"{address}/2", trees)["probabilities"]
    np.testing.assert_allclose(found, model.predict(trees), atol=1e-6)
    assert mt.Client(address).rest_body(trees) and tf.io.gfile.exists(f"{address}/models.config")
    renamed = [tree.replace(label=tree.label[::-1]) for tree in trees]
    with pytest.raises(mt.InputError, match=f"{address}/2: its labels differ"):
        mt.TreeModel.from_examples(renamed, **options).export(address)
    assert not list(tmp_path.iterdir())
