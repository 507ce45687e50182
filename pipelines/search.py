"""Searches round a SICK task's `best` recipe, by cross-validation over train and dev."""

import argparse
import itertools
import json
import random
import statistics
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np
from study import common_options, hold_threads, processes
from tables import publish, table

import tf_mtree as mt
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.metrics import class_metrics, merit, score_metrics
from tf_mtree.tasks.registry import load_corpus, resolve

FOLDS = 5
# How many folds a round scores, and how many of its trials go on.
ROUNDS = ((1, 6), (3, 2), (5, 0))
_SHARED: dict[str, list[Any]] = {
    "overlap": [False, True],
    "second_pass": [0, 75],
    "units": [75, 150],
    "attention": [150, 300],
    "input_dropout": [0.0, 0.1, 0.3],
    "dropout": [0.1, 0.3],
    "learning_rate": [1e-3, 2e-3, 3e-3],
    "tune_vectors": [False, True],
}
SPACES = {
    "sick-entailment": _SHARED | {"word_lstm": [0], "epochs": [4, 6]},
    "sick-relatedness": _SHARED | {"word_lstm": [0, 50], "epochs": [3, 5]},
}


def pooled(task: str, data: Path | None) -> list[Any]:
    """Train and dev together, in a fixed random order."""
    corpus = load_corpus(resolve(Job.of(task, data=data))[0])
    pairs = [*corpus.train, *corpus.dev]
    return random.Random(0).sample(pairs, len(pairs))


def score(given: argparse.Namespace, settings: dict[str, Any], fold: int) -> float:
    """Trains on the other folds, and scores the last epoch on this one."""
    hold_threads(given.jobs)
    pairs = pooled(given.task, given.data)
    held, rest = pairs[fold::FOLDS], [p for i, p in enumerate(pairs) if i % FOLDS != fold]
    options = {"recipe": "best", "vectors": given.vectors, "dev": held, "seed": fold}
    model = mt.TreeModel.from_examples(rest, given.task, **options, **settings)
    model.fit(rest, epochs=settings["epochs"], verbose=0)
    outputs, labels = model.predict(held), [pair.label for pair in held]
    if model.labels:
        truth = np.array([model.labels.index(label) for label in labels])
        return class_metrics(truth, outputs, model.labels)["accuracy"]
    return merit("pearson", score_metrics(np.array(labels), outputs[:, 0]))[0]


class Search:
    """The scores of trials by fold. Each is kept in a file as it comes, and never made twice."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.file = options, options.runs / options.task / "folds.jsonl"
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.touch()
        self.known = dict(map(json.loads, self.file.read_text(encoding="utf-8").splitlines()))

    def _key(self, trial: dict[str, Any], fold: int) -> str:
        given = self.options
        job = Job.of(given.task, data=given.data, vectors=given.vectors, recipe="best", **trial)
        paths = [job.to_json()[name] for name in ("data", "vectors")]
        return json.dumps([*paths, vars(resolve(job)[1]), fold], sort_keys=True)

    def scores(self, trials: list[dict[str, Any]], folds: int) -> list[list[float]]:
        """Each trial's score on the first `folds` folds."""
        given = self.options
        wanted = {self._key(t, fold): (t, fold) for t in trials for fold in range(folds)}
        # A process for each run, because TensorFlow keeps something of each model.
        with ProcessPoolExecutor(given.jobs, processes(), max_tasks_per_child=1) as pool:
            started = {
                pool.submit(score, given, *run): key
                for key, run in wanted.items()
                if key not in self.known
            }
            for future in as_completed(started):
                self.known[key := started[future]] = found = future.result()
                with self.file.open("a", encoding="utf-8") as file:
                    print(json.dumps([key, found]), file=file)
                print(f"{found:.4f} for", *wanted[key], flush=True)
        return [[self.known[self._key(t, fold)] for fold in range(folds)] for t in trials]


def main() -> None:
    parser = common_options(__doc__, vectors=True)
    parser.add_argument("task", choices=SPACES)
    parser.add_argument("--trials", type=int, default=30)
    options = parser.parse_args()
    space, search = SPACES[options.task], Search(options)
    grid = [dict(zip(space, each, strict=True)) for each in itertools.product(*space.values())]
    trials = random.Random(0).sample(grid, min(options.trials, len(grid)))
    left, ranking = list(range(len(trials))), list[tuple[int, list[float]]]()
    for folds, kept in ROUNDS:
        found = zip(left, search.scores([trials[i] for i in left], folds), strict=True)
        ranked = sorted(found, key=lambda trial: -statistics.mean(trial[1]))
        left, ranking = [i for i, _ in ranked[:kept]], ranked[kept:] + ranking
    rows = {
        str(i): [
            str(len(found)),
            f"{statistics.mean(found):.4f}",
            *map(str, map(trials[i].get, space)),
        ]
        for i, found in ranking
    }
    publish(
        options.results / f"search-{options.task}.md",
        f"# The search for {options.task}",
        "Trials from best to worst. Compare scores only over the same number of folds. "
        "[The method](../../docs/results.md#the-best-recipes).",
        table(["Trial", "Folds", "Mean score", *space], rows),
    )


if __name__ == "__main__":
    main()
