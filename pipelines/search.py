"""Searches round a task's `best` recipe without the test split."""

import argparse
import itertools
import json
import random
import statistics
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np
from study import common_options, processes, set_up_process
from tables import publish, table

import tf_mtree as mt
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.loading import load_corpus
from tf_mtree.tasks.registry import resolve

FOLDS = 5
# How many folds a round scores, and how many of its trials go on.
ROUNDS = {"sick": ((1, 6), (3, 2), (5, 0)), "sst": ((1, 4), (3, 0)), "logic": ((1, 6), (3, 0))}
TRIALS = {"sick": 30, "sst": 15, "logic": 16}
_SICK: dict[str, list[Any]] = {
    "overlap": [False, True],
    "second_pass": [0, 75],
    "units": [75, 150],
    "attention": [150, 300],
    "input_dropout": [0.0, 0.1, 0.3],
    "dropout": [0.1, 0.3],
    "learning_rate": [1e-3, 2e-3, 3e-3],
    "tune_vectors": [False, True],
}
_SST: dict[str, list[Any]] = {
    "root_weight": [1.0, 4.0, 10.0],
    "word_dropout": [0.0, 0.2],
    "pieces": [0, 8192],
    "hidden": [0, 150],
    "input_dropout": [0.3, 0.45],
    "dropout": [0.1, 0.3],
    "learning_rate": [4e-3, 7e-3],
    "embedding_scale": [0.05, 0.15],
    "averaging": [0.99, 0.997],
    "epochs": [6, 8],
}
SPACES: dict[str, dict[str, list[Any]]] = {
    "logic": {
        "saturation": [0.0, 3.0],
        "parent_relations": [False, True],
        "forget_bias": [0.0, -20.0],
        "units": [4, 8],
        "initial_scale": ["unit"],
        "learning_rate": [4e-2],
        "epochs": [3],
    },
    "sst-fine": _SST,
    "sst-binary": _SST,
    "sick-entailment": _SICK | {"word_lstm": [0], "epochs": [4, 6]},
    "sick-relatedness": _SICK | {"word_lstm": [0, 50], "epochs": [3, 5]},
}


def split(task: str, data: Path | None, fold: int) -> tuple[list[Any], list[Any]]:
    """What a fold learns from, and what it is scored on."""
    max_size = 3 if task == "logic" else None
    corpus = load_corpus(resolve(Job.of(task, data=data, recipe="best", max_size=max_size))[0])
    if task == "logic":  # Every trial gets dev right, so the folds are of far longer formulas.
        return list(corpus.train), list(mt.logic.generate(1000, "train", size=50, seed=fold))
    examples = [e for e in (*corpus.train, *corpus.dev) if e.label is not None]
    examples = random.Random(0).sample(examples, len(examples))
    return [e for i, e in enumerate(examples) if i % FOLDS != fold], examples[fold::FOLDS]


def score(given: argparse.Namespace, settings: dict[str, Any], fold: int) -> float:
    """Trains for a fold, with its number as the seed, and scores the last epoch."""
    set_up_process(given.jobs)
    rest, held = split(given.task, given.data, fold)
    options = {"recipe": "best", "vectors": given.vectors, "dev": held, "seed": fold}
    model = mt.TreeModel.from_examples(rest, given.task, **options, **settings)
    model.fit(rest, epochs=settings["epochs"], verbose=0)
    truth = np.array([model.head.encode(example.label, "") for example in held])
    return model.description.objective.merit(model.head.metrics(truth, model.predict(held)))[0]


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
    parser.add_argument("--trials", type=int, help=f"by default {TRIALS}")
    options = parser.parse_args()
    options.vectors = None if options.task == "logic" else options.vectors
    space, search = SPACES[options.task], Search(options)
    grid = [dict(zip(space, each, strict=True)) for each in itertools.product(*space.values())]
    corpus = options.task.partition("-")[0]
    trials = random.Random(0).sample(grid, min(options.trials or TRIALS[corpus], len(grid)))
    left, ranking = list(range(len(trials))), list[tuple[int, list[float]]]()
    for folds, kept in ROUNDS[corpus]:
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
