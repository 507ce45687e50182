"""The time that a query plan takes, from PostgreSQL's estimates."""

from pathlib import Path

from benchmarks import field_jobs
from benchmarks.measuring import DATA
from benchmarks.own_fields import as_chain
from benchmarks.tree_jobs.job import Job, Options, stored_scores

ERRORS = {
    "Median q-error": "q_error",
    "Mean log error": "log_error",
    "Picked over best": "picked_over_best",
}


def options(folder: Path) -> Options:
    files = {split: DATA / f"plans/{split}.jsonl.gz" for split in ("train", "dev", "test")}
    reading = {"columns": ["plan.Plan"], "children": "Plans", "label_column": "ms"}
    return files | reading | {"context": "work_mem_kb", "group": "query"}


def chain(options: Options) -> Options:
    """An LSTM each way, of which the first reads a node's descendants before the node."""
    (splits,) = field_jobs.plans(DATA)
    chains = {split: list(map(as_chain, trees)) for split, trees in splits.items()}
    return chains | {"cell": "child-sum"}


def scores(run: Path) -> dict[str, float]:
    return {name: stored_scores(run)[key] for name, key in ERRORS.items()}


JOB = Job("Query plans", "regress", options, scores, dict.fromkeys(ERRORS, 3), chain)
