"""`own_data --fields`: the untouched default on trees with fields, beside its peers and a chain."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import tf_mtree as mt
from benchmarks import field_jobs
from benchmarks.field_jobs import Splits
from benchmarks.measuring import kept, publish, table
from tf_mtree.data.field_kinds import find_kinds, samples_of
from tf_mtree.evaluation.baselines import boosting_options
from tf_mtree.evaluation.summaries import nodes_of, summaries
from tf_mtree.heads.base import Counted

PLANS, THREADS, NEURONS = "Plans", "Twitter16", "Neurons"
DEFAULT, CHAIN = "The default", "A chain of the same nodes"
ERRORS = {
    "q_error": "Median q-error",
    "q_error_95": "95th percentile",
    "log_error": "Mean log error",
    "picked_over_best": "Picked over best",
}


def labels(trees: Sequence[mt.Tree]) -> np.ndarray:
    return np.array([tree.label for tree in trees])


def as_chain(tree: mt.Tree) -> mt.Tree:
    """Each node below the one before it. The root stays the root, so only the branching is lost."""
    assert tree.root == 0
    return tree.replace(parents=range(-1, len(tree) - 1), relations=None)


def ours(splits: Splits, seed: int, contract: bool = False, chain: bool = False) -> np.ndarray:
    """The answers for test of `mt.train`'s procedure, without its folder and its baselines."""
    from tf_mtree.model.prepared import prepare
    from tf_mtree.training.trainer import Trainer

    for change in [mt.transforms.contract_chains] * contract + [as_chain] * chain:
        splits = {name: list(map(change, trees)) for name, trees in splits.items()}
    task = "classify" if isinstance(splits["train"][0].label, str) else "regress"
    given = {name: trees for name, trees in splits.items() if name != "test"}
    trainer = Trainer(prepare(task, **given, seed=seed, cell="child-sum" if chain else None))
    trainer.fit()
    outputs, classes = trainer.model.predict(splits["test"]), trainer.model.labels
    return np.array(classes)[outputs.argmax(1)] if classes else outputs[:, 0]


def planner(splits: Splits, seed: int) -> np.ndarray:
    """A line in log space through PostgreSQL's own cost."""
    train, test = (
        np.log1p([tree.fields["Total Cost"][0] for tree in splits[s]]) for s in ("train", "test")
    )
    return np.exp(np.polyval(np.polyfit(train, np.log(labels(splits["train"])), 1), test))


def boosting(splits: Splits, seed: int) -> np.ndarray:
    """The baseline that a run prints, with 500 rounds."""
    fields, y = find_kinds(samples_of(splits["train"])), labels(splits["train"])
    train, test = (nodes_of(splits[split], fields) for split in ("train", "test"))
    rows = Counted(summaries(train, train), y, np.ones(len(y)))
    options = boosting_options(len(y), rounds=500)
    return mt.heads.LogScores().boosted(rows, summaries(test, train), **options)[:, 0]


def tfidf(splits: Splits, seed: int, first_apart: bool = False) -> np.ndarray:
    """Logistic regression on all posts, with its penalty chosen by cross-validation on train."""

    def words(count: int | None) -> TfidfVectorizer:
        def analyzer(posts: Sequence[str | None]) -> list[str]:
            return " ".join(filter(None, posts[:count])).split()

        return TfidfVectorizer(analyzer=analyzer, sublinear_tf=True)

    search = GridSearchCV(LogisticRegression(max_iter=300), {"C": [10, 100, 1000]}, cv=3)
    model = make_pipeline(make_union(words(None), *[words(1)] * first_apart), search)
    train, test = ([tree.fields["text"] for tree in splits[s]] for s in ("train", "test"))
    return model.fit(train, labels(splits["train"])).predict(test)


def _quantiles(neuron: mt.Tree) -> list[float]:
    """Of each number, over the points and over the contracted chains, and a count of each type."""
    row = []
    for tree in (neuron, mt.transforms.contract_chains(neuron)):
        row += [len(tree), *map(tree.fields["type"].count, ("soma", "axon", "basal", "apical"))]
        for name in sorted(tree.fields.keys() - {"type"}):
            values = np.array(tree.fields[name], float)
            row += np.nanquantile(values, [0, 0.1, 0.25, 0.5, 0.75, 0.9, 1]).tolist()
    return row


def forest(splits: Splits, seed: int, row: Callable[[mt.Tree], Any]) -> np.ndarray:
    """A random forest of 300 trees."""
    model = RandomForestClassifier(300, random_state=seed)
    model.fit(list(map(row, splits["train"])), labels(splits["train"]))
    return model.predict(list(map(row, splits["test"])))


def scores(model: Callable[..., np.ndarray], splits: Splits, seed: int) -> dict[str, float]:
    """On one fold's test split."""
    start, truth = time.process_time(), labels(splits["test"])
    answers = model(splits, seed)
    found = {"cpu": time.process_time() - start, "count": len(truth)}
    if truth.dtype.kind == "U":
        return found | {"accuracy": 100 * np.mean(answers == truth)}
    head, groups = mt.heads.LogScores(), [tree.group for tree in splits["test"]]
    every = head.metrics(truth, answers[:, None]) | head.group_metrics(
        truth, answers[:, None], groups
    )
    return found | {key: every[key] for key in ERRORS}


def cell(runs: list[list[dict[str, float]]], key: str, digits: int) -> str:
    """The mean over seeds of the mean over all folds' examples, and its range."""
    values = [np.average([f[key] for f in run], weights=[f["count"] for f in run]) for run in runs]
    spread = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" if runs[1:] else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def main(work: Path, seeds: Sequence[int], minutes: float | None) -> None:
    """Runs seed by seed, the chains last. The table has each seed of which all folds were run."""
    deadline = time.monotonic() + 60 * (math.inf if minutes is None else minutes)
    read = {PLANS: field_jobs.plans, THREADS: field_jobs.threads, NEURONS: field_jobs.neurons}
    folds = functools.cache(lambda job: read[job](work))
    contracted, chained = (
        functools.partial(ours, **{name: True}) for name in ("contract", "chain")
    )
    rows: dict[tuple[str, str], tuple[Any, Sequence[int]]] = {
        (PLANS, "Gradient boosting"): (boosting, seeds[:1]),
        (PLANS, "PostgreSQL's cost"): (planner, seeds[:1]),
        (THREADS, DEFAULT): (ours, seeds),
        (THREADS, CHAIN): (chained, seeds),
        (THREADS, "TF-IDF"): (tfidf, seeds[:1]),
        (THREADS, "TF-IDF, first post apart"): (
            functools.partial(tfidf, first_apart=True),
            seeds[:1],
        ),
        (NEURONS, DEFAULT): (contracted, seeds),
        (NEURONS, CHAIN): (functools.partial(contracted, chain=True), seeds),
        (NEURONS, "Random forest"): (
            functools.partial(forest, row=functools.cache(_quantiles)),
            seeds,
        ),
    }
    runs: dict[tuple[str, str], list[Any]] = {row: [] for row in rows}
    order = [(row, seed) for row, (_, own) in rows.items() for seed in own]
    for (job, name), seed in sorted(order, key=lambda run: (run[0][1] == CHAIN, run[1], run[0][0])):
        found = []
        for fold in range(1 if job == PLANS else field_jobs.FOLDS):
            file = work / f"{job}-{name}-{seed}-{fold}.json".replace(" ", "_")
            if not file.exists() and time.monotonic() > deadline:
                break
            run = (rows[job, name][0], None if file.exists() else folds(job)[fold], seed)
            found.append(kept(file, functools.partial(scores, *run)))
        else:
            runs[job, name].append(found)
    times = [["Model", "Seeds", *ERRORS.values(), "CPU seconds"]]
    classes = [["Job", "Model", "Seeds", "Accuracy (%)", "CPU seconds a fold"]]
    for (job, name), own in runs.items():
        seconds = f"{np.median([fold['cpu'] for run in own for fold in run]):.0f}" if own else ""
        if job == PLANS:
            cells = (cell(own, k, 1 if k == "q_error_95" else 3) if own else "" for k in ERRORS)
            times.append([name, str(len(own)), *cells, seconds])
        else:
            accuracy = cell(own, "accuracy", 1) if own else "not run"
            classes.append([job, name, str(len(own)), accuracy, seconds])
    publish(
        "own_fields",
        "The default on trees with fields",
        "Means over the seeds, with their ranges. Seconds are medians for training and predicting "
        "on one thread. [The method](../../docs/fields.md#how-well-it-does).",
        "## The times of query plans",
        "The default's own scores are [beside a chain's](why_a_tree.md), and those on 400 plans "
        "[beside its intervals](how_sure.md).",
        table(*times),
        "## Classes, over five folds",
        table(*classes),
        command="own_data WORK --fields",
    )
