"""Searches."""

import keras_tuner
import pytest

import tf_mtree as mt
from tests import corpora
from tests.samples import (
    TINY,
    TINY_OPTIONS,
    finish,
    free_port,
    read_json,
    sentences,
    start,
    wait_for,
    write_jsonl,
)
from tests.trial_in_process import trial_in_process
from tf_mtree.tuning import trials

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("data") / "train.jsonl", sentences(60))


def test_the_hypermodel_works_with_a_stock_tuner(data, tmp_path):
    fixed = {name: value for name, value in TINY.items() if name != "units"}
    model = mt.HyperModel("classify", train=data, cell="child-sum", **fixed)
    tuner = keras_tuner.Hyperband(model, model.objective, 3, 2, directory=tmp_path, seed=1)
    tuner.oracle.max_trials = 4
    tuner.search(verbose=0)
    done = list(tuner.oracle.trials.values())
    assert all(trial.status == "COMPLETED" and 0 <= trial.score <= 1 for trial in done)
    assert any("tuner/trial_id" in trial.hyperparameters for trial in done)
    searched = model.options(tuner.get_best_hyperparameters()[0]).keys()
    assert {"units", "dropout", "optimizer", "learning_rate", "batch_size"} <= searched
    assert "cell" not in searched


@pytest.mark.parametrize("method", ["random", "bayesian", "hyperband"])
def test_each_method_outlives_failed_trials(data, tmp_path, monkeypatch, capsys, method):
    """Trials run in this process here, and only the second one trains."""
    calls = []

    def run_trial(search, job, settings, parent):
        calls.append(settings)
        folder = trials.trial_folder(search, settings)
        note = {"trial": folder.name, "settings": settings, "error": "it diverged"}
        if len(calls) == 2:
            options = job | {"settings": job["settings"] | settings}
            note = note | {"dev": mt.train(**options, out=folder, score_test=False)["dev"]}
        trials.files.write_json(folder.with_suffix(".json"), note)
        return note

    monkeypatch.setattr(trials, "run_trial", run_trial)
    result = mt.tune(
        "classify", tmp_path, train=data, test=data, method=method, trials=5, epochs=2, **TINY
    )
    assert len(calls) >= 4 and "Traceback" not in capsys.readouterr().err
    assert ["dev" in trial for trial in result["ranking"]] == [True] + [False] * (len(calls) - 1)
    assert result["dev"] == result["ranking"][0]["dev"] and "test" in result


def test_a_search_replaces_a_run_only_once_it_has_succeeded(data, tmp_path, monkeypatch):
    options = TINY | {"epochs": 1, "cell": "bag-of-words"}
    before = mt.train("classify", tmp_path, train=data, **options)
    options |= {"train": sentences(30), "test": sentences(4, 1), "trials": 1}
    monkeypatch.setattr(trials, "run_trial", lambda *_: {"error": "it diverged"})
    with pytest.raises(mt.InputError, match="every trial failed"):
        mt.tune("classify", tmp_path, overwrite=True, **options)
    assert mt.Run(tmp_path).evaluate() == before["dev"]
    monkeypatch.setattr(trials, "run_trial", trial_in_process(score_test=False))
    result = mt.tune("classify", tmp_path, resume=True, **options)
    assert mt.Run(tmp_path).evaluate() == result["test"] and result["test"]["count"] == 4
    assert len(trials.finished_trials(tmp_path / "search")) == 1


def test_a_diverging_trial_is_reported_by_its_own_process(data, tmp_path, mtree):
    command = ["tune", "regress", "--train", tmp_path / "scores.jsonl", "--out", tmp_path / "run"]
    write_jsonl(command[3], [tree.replace(label=len(tree)) for tree in sentences(60)])
    message = mtree(*command, "--trials=1", "--learning-rate=1e30", *TINY_OPTIONS, fails=True)
    assert "every trial failed: training diverged" in message


def test_a_killed_search_resumes_as_a_chief_with_two_workers_of_which_one_dies(data, tmp_path):
    command = ["tune", "classify", "--train", data, "--test", data, "--epochs=1", "--trials=3"]
    command += ["--out", tmp_path, *TINY_OPTIONS]
    process = start(*command)
    wait_for(lambda: trials.finished_trials(tmp_path / "search"), process)
    process.kill()
    process.communicate()
    first = trials.finished_trials(tmp_path / "search")[0]
    kept = tmp_path / "search" / first["trial"] / "metrics.json"
    written = kept.stat().st_mtime_ns

    oracle = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": str(free_port())}
    names = ("chief", "tuner0", "tuner1")
    chief, doomed, other = (
        start(*command, "--resume", KERASTUNER_TUNER_ID=name, **oracle) for name in names
    )
    wait_for(lambda: len(list(tmp_path.glob("search/*/config.json"))) >= 3, doomed)
    doomed.kill()
    doomed.communicate()
    printed = finish(chief, other)
    assert "Trials by dev accuracy" in printed[0] and printed[1] == ""
    done = trials.finished_trials(tmp_path / "search")
    assert len(done) == 3 and kept.stat().st_mtime_ns == written
    assert "test" not in read_json(kept)
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["dev"]["accuracy"] == max(trial["dev"]["accuracy"] for trial in done)
    assert "test" in metrics and (tmp_path / "ranking.svg").exists()


@pytest.mark.parametrize("task", ["sick-entailment", "sst-fine"])
def test_a_search_around_best_draws_architectures_that_build(tmp_path, task):
    data = corpora.write(tmp_path, getattr(corpora, task.split("-")[0])())
    model = mt.HyperModel(task, data=data, recipe="best", **TINY)
    hp = keras_tuner.HyperParameters()
    model.options(hp)
    hp.values |= {
        choice.name: choice.values[-1] for choice in hp.space if hasattr(choice, "values")
    }
    assert model.options(hp)["top_down"] is True
    kinds = [type(layer).__name__ for layer in model.build(hp).layers]
    assert kinds.count("Bidirectional") == 2  # The LSTM over the words, and the two passes.
