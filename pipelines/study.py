"""What the experiment scripts share: their options, and their runs."""

import argparse
import dataclasses
import gc
import json
import multiprocessing
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tf_mtree as mt
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import resolve

# The slides' names for a cell on a structure.
MODELS = {
    "LSTM": {"cell": "lstm"},
    "TreeLSTM (C)": {"cell": "child-sum", "structure": "constituency"},
    "N-ary TreeLSTM (C)": {"cell": "nary-lstm", "structure": "constituency"},
    "TreeLSTM (D)": {"cell": "child-sum"},
    "TreeLSTM (A)": {"cell": "child-sum", "structure": "amr"},
    "mTreeLSTM (A)": {"cell": "multiplicative", "structure": "amr"},
    "mTreeLSTM (D)": {"cell": "multiplicative"},
    "addTreeLSTM (D)": {"cell": "additive"},
    "fullTreeLSTM (D)": {"cell": "full"},
    "best": {"recipe": "best"},
}


def common_options(description: str, vectors: bool) -> argparse.ArgumentParser:
    """A parser of what every script takes."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--data", type=Path, help="the corpus folder; by default as for `mtree train`")
    if vectors:
        add("--vectors", default="glove", help="GloVe 840B or a subset; by default downloaded")
    add("--jobs", type=int, default=1, help="runs at once; one for each core is fastest")
    add("--runs", type=Path, default=Path("runs"))
    add("--results", type=Path, default=Path(__file__).parent / "results")
    return parser


def parse_options(description: str, rows: Iterable[str], seeds: int = 0) -> argparse.Namespace:
    """The options of a table's script. One with `seeds` also reads word vectors."""
    parser, rows = common_options(description, vectors=bool(seeds)), list(rows)
    add = parser.add_argument
    if seeds:
        add("--amr-vectors", help="other vectors for the AMR rows")
        add("--seeds", type=int, default=seeds)
    add("--only", nargs="+", choices=rows, default=rows, metavar="ROW", help="%(choices)s")
    add("--epochs", type=int, help="in place of the recipe's, for a trial run")
    add("--exports", type=Path, default=Path("saved_models"))
    return parser.parse_args()


class Result(NamedTuple):
    """A finished run."""

    folder: Path
    metrics: dict[str, Any]


def set_up_process(jobs: int) -> None:
    """Readies this process for one run, on its share of the cores."""
    gc.set_threshold(100_000)  # A corpus is millions of objects, and none is garbage.
    if jobs > 1:
        threads = max(1, (os.cpu_count() or 1) // jobs)
        os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["TF_NUM_INTEROP_THREADS"] = str(threads)


def _train(task: str, folder: Path, jobs: int, **options: Any) -> dict[str, Any]:
    set_up_process(jobs)
    return mt.train(task, folder, **options)


def _changes(task: str, folder: Path, options: dict[str, Any]) -> list[str]:
    """The options and settings in which the folder's run, if it has one, is not the one asked."""
    if not (folder / "config.json").exists():
        return []
    run, (job, settings) = mt.Run(folder), resolve(Job.of(task, **options))
    # A run remembers its parser, which these scripts never name.
    job = dataclasses.replace(job.continuing(run.job), parser_name=run.job.parser_name)
    asked = job.to_json() | {"settings": None} | vars(settings)
    found = run.job.to_json() | {"settings": None} | vars(run.description.settings)
    return [name for name in asked if asked[name] != found[name]]


def processes() -> multiprocessing.context.BaseContext:
    """Where runs are started."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["tensorflow", "keras"])  # Imported once for all runs.
    return multiprocessing.get_context("forkserver")


class Study:
    """The runs of one task. A run whose config matches is kept, and resumes if it broke off."""

    def __init__(self, task: str, options: argparse.Namespace) -> None:
        self.task, self.options = task, options
        self.rows: dict[str, list[Result]] = {}
        self.trials: dict[str, list[float]] = {}
        self._queue = ThreadPoolExecutor(options.jobs)

    def run_all(self, runs: Iterable[dict[str, Any]], score_test: bool = True) -> list[Result]:
        """Trains a model for each dict of options to `mt.train`."""
        started: list[Future[Result]] = [self._queue.submit(self._run, r, score_test) for r in runs]
        try:
            return [future.result() for future in started]
        finally:
            for future in started:
                future.cancel()

    def run_seeds(
        self, models: Mapping[Any, dict[str, Any]], seeds: Mapping[Any, Sequence[int]]
    ) -> dict[Any, list[Result]]:
        """Trains each model once for each of its seeds."""
        results = iter(self.run_all(models[k] | {"seed": s} for k in models for s in seeds[k]))
        return {key: [next(results) for _ in seeds[key]] for key in models}

    def _run(self, run: dict[str, Any], score_test: bool) -> Result:
        given = self.options
        run = dict(run)
        if given.epochs:
            run["epochs"] = given.epochs
        folder = given.runs / self.task / "-".join(map(str, run.values()))
        if "vectors" in given:
            run["vectors"] = (run.get("structure") == "amr" and given.amr_vectors) or given.vectors
        run["data"] = given.data
        changes = _changes(self.task, folder, run)
        if not changes and (done := folder / "metrics.json").exists():
            metrics = json.loads(done.read_text(encoding="utf-8"))
            if "test" in metrics or not score_test:
                return Result(folder, metrics)
        reason = f" anew, for a change of {', '.join(changes)}" if changes else ""
        print(f"Training {folder}{reason}", flush=True)
        run |= {"score_test": score_test, "resume": not changes, "overwrite": bool(changes)}
        # A process for each run, because XLA never frees what it has compiled.
        with ProcessPoolExecutor(1, processes()) as pool:
            started = pool.submit(_train, self.task, folder, given.jobs, **run)
            return Result(folder, started.result())

    def choose(
        self,
        models: Mapping[str, dict[str, Any]],
        candidates: Sequence[dict[str, Any]],
        objective: str = "accuracy",
    ) -> dict[str, dict[str, Any]]:
        """The candidate that does best on dev for each model, with seed 0. Test is not scored."""
        runs = (model | each | {"seed": 0} for model in models.values() for each in candidates)
        scores = iter(run.metrics["dev"][objective] for run in self.run_all(runs, score_test=False))
        self.trials |= {row: [next(scores) for _ in candidates] for row in models}
        return {row: candidates[np.argmax(self.trials[row])] for row in models}

    def train_rows(
        self,
        rows: Iterable[str],
        objective: str = "accuracy",
        candidates: Sequence[dict[str, Any]] = (),
    ) -> None:
        """Trains each row with every seed. A row of the paper first chooses among `candidates`."""
        models = {row: MODELS[row] for row in rows}
        searched = {row: model for row, model in models.items() if candidates and row != "best"}
        chosen = self.choose(searched, candidates, objective)
        models = {row: model | chosen.get(row, {}) for row, model in models.items()}
        self.rows = self.run_seeds(models, dict.fromkeys(models, range(self.options.seeds)))

    def available(self, amr: str) -> list[str]:
        """The chosen rows, less those on AMR if the corpus folder has no file matching `amr`."""
        has_amr = self.options.data and any(self.options.data.glob(amr))
        return [row for row in self.options.only if has_amr or not row.endswith("(A)")]

    def scores(self, row: str, name: str, factor: float = 1) -> list[float]:
        """A test metric of each seed; none if the row was not trained."""
        return [factor * run.metrics["test"][name] for run in self.rows.get(row, ())]

    def predictions(self, row: str, key: str) -> np.ndarray:
        """`[seeds, test examples]`."""
        files = (run.folder / "predictions.jsonl" for run in self.rows[row])
        lines = (file.read_text(encoding="utf-8").splitlines() for file in files)
        return np.array([[json.loads(line)[key] for line in run] for run in lines])

    def test_examples(self) -> list[Any]:
        """The test split in the order of the predictions, on sequences or trees of words."""
        row = min(self.rows, key=lambda row: row.endswith("(A)"))
        return mt.Run(self.rows[row][0].folder).examples("test")

    def hits(self) -> dict[str, np.ndarray]:
        """For each row `[seeds, test examples]`: 100 where it is right, and else 0."""
        truth = np.array([example.label for example in self.test_examples()])
        return {row: 100.0 * (self.predictions(row, "label") == truth) for row in self.rows}

    def export_best(self, objective: str = "accuracy") -> None:
        """Exports the run that is best on dev."""
        runs = (run for row in self.rows.values() for run in row)
        best = max(runs, key=lambda run: run.metrics["dev"][objective])
        print(f"Exported {mt.export(best.folder, self.options.exports / self.task, force=True)}")
