"""Exports at an address, in TensorFlow's file system in memory."""

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences, served
from tf_mtree.exporting import remote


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


def test_a_version_that_another_export_has_added_is_not_written_over(tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/saved_model.pb").write_text("first")
    uploaded = remote.upload(tmp_path / "1", "ram://models/raced")
    (tmp_path / "1/saved_model.pb").write_text("second")
    with pytest.raises(mt.InputError, match="another export has added"):
        remote.upload(tmp_path / "1", "ram://models/raced")
    with tf.io.gfile.GFile(f"{uploaded}/saved_model.pb") as file:
        assert file.read() == "first"
