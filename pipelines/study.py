"""What the experiment scripts share: their options, their runs and their tables."""

import argparse
import json
import multiprocessing
import statistics
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import tf_mtree as mt

RESULTS = Path(__file__).parent / "results"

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
}


def parse_options(description: str, seeds: int) -> argparse.Namespace:
    """The options that every script takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the corpus folder")
    parser.add_argument("--vectors", type=Path, required=True, help="GloVe 840B, or a subset")
    parser.add_argument("--amr-vectors", type=Path, help="other vectors for the AMR rows")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--epochs", type=int, help="in place of the recipe's, for a trial run")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS), metavar="ROW")
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--exports", type=Path, default=Path("saved_models"))
    return parser.parse_args()


def _train(task: str, folder: Path, **options: Any) -> dict[str, Any]:
    return mt.train(task, folder, resume=True, **options)


class Study:
    """The runs of one task. A finished run is not trained again, and a broken one resumes."""

    def __init__(self, task: str, options: argparse.Namespace) -> None:
        self.task, self.options = task, options
        self.folders: dict[str, list[Path]] = {}
        self.metrics: dict[str, list[dict[str, Any]]] = {}

    def run(self, row: str, seed: int, score_test: bool, **settings: Any) -> tuple[Path, Any]:
        """Trains one row with one seed, and returns its folder and metrics."""
        given, model = self.options, MODELS[row] | settings
        folder = given.runs / self.task / "-".join(map(str, [*model.values(), seed]))
        if (done := folder / "metrics.json").exists():
            metrics = json.loads(done.read_text(encoding="utf-8"))
            if "test" in metrics or not score_test:
                return folder, metrics
        print(f"Training {folder}", flush=True)
        vectors = (model.get("structure") == "amr" and given.amr_vectors) or given.vectors
        model |= {"data": given.data, "vectors": vectors, "epochs": given.epochs, "seed": seed}
        # A process for each run, because XLA never frees what it has compiled.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return folder, pool.submit(
                _train, self.task, folder, score_test=score_test, **model
            ).result()

    def best_rate(self, row: str, rates: Sequence[float], objective: str) -> float:
        """The learning rate that does best on dev with seed 0. Test is not scored."""
        scores = [
            self.run(row, 0, False, learning_rate=rate)[1]["dev"][objective] for rate in rates
        ]
        return rates[int(np.argmax(scores))]

    def add(self, row: str, **settings: Any) -> None:
        """Trains a row with every seed."""
        runs = [self.run(row, seed, True, **settings) for seed in range(self.options.seeds)]
        self.folders[row], self.metrics[row] = [f for f, _ in runs], [m for _, m in runs]

    def predictions(self, row: str, key: str) -> np.ndarray:
        """`[seeds, test examples]`."""
        files = (folder / "predictions.jsonl" for folder in self.folders[row])
        lines = (file.read_text(encoding="utf-8").splitlines() for file in files)
        return np.array([[json.loads(line)[key] for line in run] for run in lines])

    def export_best(self, objective: str) -> None:
        """Exports the run that is best on dev."""
        runs = [
            (metrics["dev"][objective], folder)
            for row, folders in self.folders.items()
            for folder, metrics in zip(folders, self.metrics[row], strict=True)
        ]
        print(f"Exported {mt.export(max(runs)[1], self.options.exports / self.task, force=True)}")

    def publish(self, *paragraphs: str) -> None:
        """Prints the tables, and writes them to the results folder."""
        text = "\n\n".join(filter(None, paragraphs)) + "\n"
        self.options.results.mkdir(parents=True, exist_ok=True)
        (self.options.results / f"{self.task}.md").write_text(text, encoding="utf-8")
        print(text)


def spread(values: Sequence[float], published: float | None, digits: int = 1) -> str:
    """`mean ± deviation (published)`."""
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    beside = "" if published is None else f" ({published:.{digits}f})"
    return f"{statistics.mean(values):.{digits}f}{deviation}{beside}"


def table(header: Sequence[str], rows: Mapping[str, Sequence[str]]) -> str:
    """A Markdown table; nothing if there are no rows."""
    lines = [header, ["---"] * len(header), *([name, *cells] for name, cells in rows.items())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def paired_bootstrap(
    difference: Callable[[np.ndarray], float], size: int, digits: int
) -> list[str]:
    """A difference between two models, its 95% interval over test examples, and the verdict."""
    samples = np.random.default_rng(0).integers(size, size=(2000, size))
    low, high = np.percentile([difference(sample) for sample in samples], [2.5, 97.5])
    verdict = "holds" if low > 0 else "reversed" if high < 0 else "not shown"
    interval = f"{low:+.{digits}f} to {high:+.{digits}f}"
    return [f"{difference(np.arange(size)):+.{digits}f}", interval, verdict]
