"""Each task's own script, on a tiny corpus; and which runs the table scripts keep."""

import argparse
import dataclasses
import importlib
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests import corpora
from tests.samples import TINY
from tf_mtree.tasks.registry import TASKS

PIPELINES = Path(__file__).parents[1] / "pipelines"
pytestmark = pytest.mark.slow


def semeval():
    """SICK in SemEval's three tables."""
    files = corpora.sick()
    header, *rows = files.pop("SICK.txt").splitlines(keepends=True)
    for name, part in (("train", "TRAIN"), ("trial", "TRIAL"), ("test_annotated", "TEST")):
        own = "".join(row for row in rows if row.endswith(f"\t{part}\n"))
        files[f"SICK_{name}.txt"] = header.replace("_label", "_judgment") + own
    return files


CORPORA = {"sick": semeval, "sst": corpora.sst, "snli": corpora.snli, "logic": corpora.logic}
TEST_COUNTS = {"sst_binary": 5, "snli": 7, "logic": 25}


@pytest.mark.parametrize("script", sorted(PIPELINES.glob("tasks/*.py")), ids=lambda path: path.stem)
def test_a_script_searches_and_exports_the_model_that_it_scored(script, tmp_path, monkeypatch):
    name, build, rates = script.stem, mt.TreeModel.from_examples, []

    def tiny(*arguments, **options):
        rates.append(options["learning_rate"])
        return build(*arguments, **options | TINY)

    monkeypatch.setattr(mt.TreeModel, "from_examples", tiny)
    monkeypatch.chdir(tmp_path)
    corpora.write(tmp_path, CORPORA[name.split("_")[0]]() | {"vectors.txt": corpora.vectors()})
    vectors = [] if name == "logic" else ["--vectors=vectors.txt"]
    monkeypatch.setattr(sys, "argv", [name, ".", "--trials=1", "--epochs=1", *vectors])
    names = runpy.run_path(str(script))
    scores = names["main"]()
    assert rates[-1] == rates[-2] != rates[0]  # The trial's rate, and not the default.

    test = names["read"](tmp_path, "test", *[range(13)] * (name == "logic"))
    assert len(test) == TEST_COUNTS.get(name, 8)
    version = tmp_path / "saved_models" / names["TASK"] / "1"
    loaded = tf.saved_model.load(version)
    served = loaded.signatures["examples"](tf.constant(mt.Client(version).examples(test)))
    if "mse" in scores:
        errors = np.ravel(served["score"]) - [pair.label for pair in test]
        assert np.mean(errors**2) == pytest.approx(scores["mse"], rel=1e-4)
    else:
        labels = np.reshape(served["labels"], [len(test), -1])[0].tolist()
        truth = [labels.index(str(example.label).encode()) for example in test]
        likelihoods = served["probabilities"].numpy()[range(len(test)), truth]
        assert -np.log(likelihoods).mean() == pytest.approx(scores["loss"], rel=1e-4)


def test_a_study_keeps_a_run_only_while_its_config_matches(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(PIPELINES)
    study = importlib.import_module("study")
    monkeypatch.setattr(study, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor())
    for copy in "ab":
        corpora.write(tmp_path / copy, corpora.sick() | {"vectors.txt": corpora.vectors()})

    def printed(copy):
        paths = {"data": tmp_path / copy, "vectors": tmp_path / copy / "vectors.txt"}
        options = argparse.Namespace(runs=tmp_path, jobs=1, epochs=1, **paths)
        (run,) = study.Study("sick-entailment", options).run_all([TINY])
        assert mt.Run(run.folder).config["data"] == str(tmp_path / copy)
        return capsys.readouterr().out

    assert "Training" in printed("a")
    assert printed("a") == ""
    assert "a change of data, vectors\n" in printed("b")
    recipes = TASKS["sick-entailment"].recipes
    revised = dataclasses.replace(recipes["paper"](None), l2=0.5)
    monkeypatch.setitem(recipes, "paper", lambda _: revised)
    assert "a change of l2\n" in printed("b")
    assert printed("b") == ""
