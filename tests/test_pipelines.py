"""The experiment scripts, on tiny corpora with tiny models."""

import argparse
import importlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tf_mtree as mt
from tests import corpora
from tests.samples import TINY

PIPELINES = Path(__file__).parents[1] / "pipelines"


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Runs a script in this process, and returns its tables' cells by their row's name."""
    monkeypatch.syspath_prepend(PIPELINES)
    monkeypatch.chdir(tmp_path)
    study = importlib.import_module("study")
    monkeypatch.setattr(study, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor())
    train = mt.train
    monkeypatch.setattr(mt, "train", lambda *a, **options: train(*a, **options | TINY))

    def script(name, files, *rows, exports=False):
        if not exports:
            monkeypatch.setattr(study.Study, "export_best", lambda *_: None)
        corpora.write(tmp_path, files | {"vectors.txt": corpora.vectors()})
        options = [] if name == "logic" else ["--vectors=vectors.txt", "--seeds=1"]
        options += ["--data=.", "--results=out", "--epochs=1", "--only", *rows]
        monkeypatch.setattr(sys, "argv", [name, *options])
        importlib.import_module(name).main()
        pages = (page.read_text(encoding="utf-8") for page in sorted(tmp_path.glob("out/*.md")))
        lines = "".join(pages).splitlines()
        table = (line[2:-2].split(" | ") for line in reversed(lines) if line.startswith("|"))
        return {row[0]: row[1:] for row in table} | {"text": "\n".join(lines)}

    return script


def scored(folder):
    return json.loads(Path("runs", folder, "metrics.json").read_text())["test"]


@pytest.mark.slow
def test_entailment_as_a_command_exports_and_then_skips_finished_runs(tmp_path):
    corpora.write(tmp_path, corpora.sick() | {"vectors.txt": corpora.vectors()})
    command = [sys.executable, PIPELINES / "sick_entailment.py", "--data=.", "--results=out"]
    command += ["--vectors=vectors.txt", "--seeds=1", "--epochs=1", "--jobs=2", "--only=LSTM"]
    first, again = (
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
        for _ in range(2)
    )
    assert ("Training" in first, "Training" in again) == (True, False)
    accuracy = 100 * scored(tmp_path / "runs/sick-entailment/lstm-0-1")["accuracy"]
    assert f"| LSTM | {accuracy:.1f} (77.3) |" in again
    assert (tmp_path / "saved_models/sick-entailment/1/saved_model.pb").exists()


@pytest.mark.slow
def test_relatedness_picks_its_candidate_on_dev(script, tmp_path):
    rows = script("sick_relatedness", corpora.sick(), "TreeLSTM (D)", "best")
    trials = [json.loads(p.read_text()) for p in tmp_path.glob("runs/*/child-sum*/metrics.json")]
    *others, chosen = sorted(trials, key=lambda metrics: metrics["dev"]["pearson"])
    assert ["test" in metrics for metrics in others] == [False] * 3
    assert rows["TreeLSTM (D)"][0] == f"{chosen['test']['pearson']:.4f} (0.8631)"
    assert rows["best"][2] == f"{scored('sick-relatedness/best-0-1')['mse']:.4f}"


@pytest.mark.slow
def test_sst_runs_on_amr_graphs_that_the_user_supplies(script, monkeypatch):
    monkeypatch.setattr(importlib.import_module("sst"), "CANDIDATES", [{"l2": 0.001}])
    rows = script("sst", corpora.sst(), "mTreeLSTM (A)", "best")
    accuracy = 100 * scored("sst-binary/multiplicative-amr-0.001-0-1")["accuracy"]
    assert rows["mTreeLSTM (A)"][1] == f"{accuracy:.1f} (83.2)"
    assert rows["TreeLSTM (A)"] == ["not measured (44.4)", "not measured (82.9)"]


@pytest.mark.slow
def test_snli_says_that_a_sample_is_not_comparable(script):
    rows = script("snli", corpora.snli(), "TreeLSTM (A)", "mTreeLSTM (A)")
    assert "Not comparable with the published figures:** trained on 19 pairs" in rows["text"]
    ours, other = (scored(f"snli/{c}-amr-0-1")["accuracy"] for c in ("multiplicative", "child-sum"))
    assert rows["mTreeLSTM (A) beats TreeLSTM (A)"][0] == f"{100 * (ours - other):+.1f}"


@pytest.mark.slow
def test_logic_draws_both_figures(script, tmp_path, monkeypatch):
    logic = importlib.import_module("logic")
    fewer = {"CUT_OFFS": (6,), "PERCENTAGES": (30, 100), "GENERATED_PAIRS": 9, "SEEDS": (7,)}
    fewer["CANDIDATES"] = logic.CANDIDATES[-1:]
    for name, value in fewer.items():
        monkeypatch.setattr(logic, name, value)
    rows = script("logic", corpora.logic(), "LSTM", "best", exports=True)
    (run,) = Path("runs/logic").glob("paper-child-sum-sequence-c-6-1.0-*")
    by_size = scored(run.relative_to("runs"))["by_size"]
    assert rows["LSTM"][:12] == [f"{100 * by_size[str(size)]:.1f}" for size in range(1, 13)]
    assert "(72." in rows["LSTM"][12]
    deep = [scored("logic/best-6-7-1")["by_size"][str(size)] for size in range(7, 13)]
    assert rows["≤6"][:2] == ["1", f"{100 * np.mean(deep):.1f}"]
    assert len(list(tmp_path.glob("out/*.png"))) == 2
    assert (tmp_path / "saved_models/logic/1/saved_model.pb").exists()


def test_every_logic_model_gets_the_same_search_and_the_same_epochs(monkeypatch):
    monkeypatch.syspath_prepend(PIPELINES)
    logic, study = map(importlib.import_module, ("logic", "study"))
    asked = {False: [], True: []}

    def run(_, options, score_test):
        asked[score_test].append(options)
        suits = (options["optimizer"] == "adam") == (options["cell"] == "child-sum")
        return study.Result(options, {"dev": {"accuracy": suits}})

    monkeypatch.setattr(study.Study, "_run", run)
    runs = logic.train_paper(study.Study("logic", argparse.Namespace(jobs=1)), list(logic.MODELS))
    own = ("cell", "structure", "state")
    tried = [{k: v for k, v in options.items() if k not in own} for options in asked[False]]
    assert tried == tried[: len(logic.CANDIDATES)] * len(logic.MODELS)
    assert {run["cell"] for run in asked[True] if run["optimizer"] == "adam"} == {"child-sum"}
    epochs = {(run["train_share"], run["epochs"]) for run in asked[True]}
    assert len(epochs) == len(logic.PERCENTAGES)
    assert [run.folder["seed"] for run in runs["TreeRNN", 6, 100]] == [0, 1, 2]


@pytest.mark.slow
def test_the_best_row_alone_leaves_the_papers_table_alone(script, tmp_path):
    rows = script("sick_entailment", corpora.sick(), "best")
    assert rows["best"][0] == f"{100 * scored('sick-entailment/best-0-1')['accuracy']:.1f}"
    assert [page.name for page in tmp_path.glob("out/*")] == ["sick-entailment-best.md"]


def test_seeds_choose_the_candidate_by_its_mean_and_the_restart_on_dev(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PIPELINES)
    seeds, study = map(importlib.import_module, ("seeds", "study"))
    dev = {1: [0.9, 0.5, 0.5], 2: [0.7, 0.8, 0.6]}
    tested = []

    def run(_, options, score_test):
        seed = seeds.SEEDS.index(options["seed"])
        tested.extend([options["units"]] * score_test)
        scores = {"dev": dev[options["units"]][seed], "test": [0.6, 0.5, 0.7][seed]}
        return study.Result(tmp_path, {split: {"accuracy": s} for split, s in scores.items()})

    monkeypatch.setattr(study.Study, "_run", run)
    row = seeds.ROWS["sst-binary"]._replace(candidates=[{"units": 1}, {"units": 2}])
    monkeypatch.setitem(seeds.ROWS, "sst-binary", row)
    monkeypatch.setattr(sys, "argv", ["seeds", "sst-binary", f"--results={tmp_path}"])
    seeds.main()
    page = (tmp_path / "seeds-sst-binary.md").read_text(encoding="utf-8")
    assert tested == [2, 2, 2]
    assert "| Test | 60.0 ± 10.0 | 50.0 | 85.7 |" in page
    assert "| **B, test** | 60.0 | 50.0 | 70.0 |" in page


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PIPELINES)
    monkeypatch.chdir(tmp_path)
    search = importlib.import_module("search")
    monkeypatch.setattr(search, "ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
    corpora.write(tmp_path, corpora.sick() | {"vectors.txt": corpora.vectors()})
    return search


def test_the_search_gives_more_folds_to_the_better_trials_and_repeats_none(search, monkeypatch):
    asked = []

    def score(_, settings, fold):
        asked.append((settings["units"], fold))
        return settings["units"] / 10

    monkeypatch.setattr(search, "score", score)
    monkeypatch.setitem(search.SPACES, "sick-entailment", {"units": range(1, 9)})
    monkeypatch.setattr(sys, "argv", ["search", "sick-entailment", "--data=.", "--results=out"])
    for _ in range(2):
        search.main()
    folds = {8: 5, 7: 5, 6: 3, 5: 3, 4: 3, 3: 3, 2: 1, 1: 1}
    assert sorted(asked) == sorted((units, i) for units in folds for i in range(folds[units]))
    lines = Path("out/search-sick-entailment.md").read_text(encoding="utf-8").splitlines()
    rows = [line[2:-2].split(" | ")[1:] for line in lines[-8:]]
    assert rows == [[str(count), f"0.{units}000", str(units)] for units, count in folds.items()]


@pytest.mark.slow
def test_a_fold_is_scored_on_pairs_of_train_and_dev_that_it_did_not_learn(search, monkeypatch):
    seen = {}
    for name, method in (("fit", mt.TreeModel.fit), ("predict", mt.TreeModel.predict)):

        def spy(model, pairs, name=name, method=method, **options):
            seen[name] = {pair.id for pair in pairs}
            return method(model, pairs, **options)

        monkeypatch.setattr(mt.TreeModel, name, spy)
    given = argparse.Namespace(task="sick-entailment", data=Path(), vectors="vectors.txt", jobs=1)
    accuracy = search.score(given, TINY | {"epochs": 1, "attention": 4}, fold=2)
    count = corpora.SIZES["train"] + corpora.SIZES["dev"]
    assert sorted(map(int, [*seen["fit"], *seen["predict"]])) == list(range(1, count + 1))
    assert len(seen["predict"]) == len(range(2, count, search.FOLDS))
    assert accuracy in [right / len(seen["predict"]) for right in range(count)]


def test_the_bootstrap_tells_a_gain_from_noise(monkeypatch):
    monkeypatch.syspath_prepend(PIPELINES)
    rng, claims = np.random.default_rng(0), importlib.import_module("tables").accuracy_claims
    hits = {name: 100.0 * (rng.random((3, 900)) < p) for name, p in (("a", 0.8), ("b", 0.7))}
    hits["shuffled"] = rng.permutation(hits["a"], axis=1)
    found = claims(hits, [("a", "b"), ("b", "a"), ("a", "shuffled"), ("a", "absent")])
    assert [row[2] for row in found.values()] == ["holds", "reversed", "not shown"]
