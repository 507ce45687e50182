"""The default on 400 examples beside simple models, and its intervals on 400 and on all.

A finished run in the work folder is not repeated, so the script can be stopped and started again.
The rows for all the data come from the runs of `benchmarks.why_a_tree`.
"""

import argparse
import functools
import random
import time
from pathlib import Path
from typing import Any

import numpy as np

import tf_mtree as mt
from benchmarks import field_jobs, own_fields
from benchmarks.field_jobs import Splits
from benchmarks.measuring import kept, publish, table
from benchmarks.tree_jobs import molecules
from benchmarks.why_a_tree import cell, finished
from tf_mtree.heads.conformal import conformal_quantile, on_scale

FEW, DRAWS, COVERAGE = 400, (0, 1, 2), 0.9
ERRORS = {
    "plans": {
        "q_error": "Median q-error",
        "log_error": "Mean log error",
        "picked_over_best": "Picked over best",
        "mae": "Mean absolute error (ms)",
    },
    "molecules": {"mae": "Mean absolute error"},
}
PEERS = {"plans": "Gradient boosting", "molecules": "A random forest"}
INTERVALS = {
    "coverage": ("Coverage (%)", 1),
    "width": ("Mean width", 2),
    "constant_coverage": ("One width: coverage (%)", 1),
    "constant_width": ("One width", 2),
    "matched_width": ("One width, at the same coverage of test", 2),
}


@functools.cache
def plans() -> list[Splits]:
    return field_jobs.few_plans(Path())


def drawn_rows(draw: int) -> list[int]:
    """The positions of a draw's molecules in the training file."""
    return random.Random(draw).sample(range(len(molecules.rows("train"))), FEW)


def interval_scores(model: Any, dev: Any, test: list[mt.Tree]) -> dict[str, float]:
    """The intervals on test, beside one width that is calibrated on the same packed `dev`."""
    head = model.head
    errors = on_scale(head, model.held_out_outputs(dev)[:, 0]) - on_scale(head, dev.truth()[0])
    margin = conformal_quantile(abs(errors), COVERAGE)
    truth = on_scale(head, own_fields.labels(test))
    rows = model.outputs_and_intervals(model.description.pack(test))
    (scores,), (low, high) = (on_scale(head, x).T for x in rows)
    coverage = np.mean((low <= truth) & (truth <= high))
    return {
        "coverage": 100 * coverage,
        "width": np.mean(high - low),
        "constant_coverage": 100 * np.mean(abs(scores - truth) <= margin),
        "constant_width": 2 * margin,
        "matched_width": 2 * np.quantile(abs(scores - truth), coverage),
    }


def plan_scores(answers: np.ndarray, test: list[mt.Tree]) -> dict[str, float]:
    head, truth = mt.heads.LogScores(), own_fields.labels(test)
    groups = [tree.group for tree in test]
    return head.metrics(truth, answers) | head.group_metrics(truth, answers, groups)


def default(job: str, draw: int, work: Path) -> dict[str, float]:
    """`mt.train`'s procedure on a draw, without its folder and its baselines."""
    from tf_mtree.model.prepared import prepare
    from tf_mtree.training.trainer import Trainer

    if job == "plans":
        options = plans()[draw]
    else:
        rows, file = molecules.rows("train"), work / f"molecules-{draw}.csv"
        lines = (f"{rows[row]['smiles']},{rows[row]['logd']}\n" for row in drawn_rows(draw))
        file.write_text("smiles,logd\n" + "".join(lines), encoding="utf-8")
        options = molecules.options(work) | {"train": file}
    start = time.process_time()
    trainer = Trainer(data := prepare("regress", **options))
    trainer.fit()
    model, test = trainer.model, data.corpus.test
    scores = data.description.metrics(data.test, model.outputs_of(data.test), test)
    scores["cpu"] = time.process_time() - start
    scores["dev"] = trainer.scores.progress.history[trainer.scores.progress.best_epoch - 1]["dev"]
    return scores | interval_scores(model, data.dev, test)


def peer(job: str, draw: int, work: Path) -> dict[str, float]:
    """Boosting on the plans' fields, or a forest on counted Morgan fingerprints."""
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
    from sklearn.ensemble import RandomForestRegressor

    if job == "plans":
        splits, start = plans()[draw], time.process_time()
        scores = plan_scores(own_fields.boosting(splits, draw)[:, None], splits["test"])
        return scores | {"cpu": time.process_time() - start}
    start, every, morgan = time.process_time(), molecules.rows("train"), GetMorganGenerator(2)

    def arrays(rows: list[dict[str, str]]) -> tuple[np.ndarray, np.ndarray]:
        counts = [morgan.GetCountFingerprintAsNumPy(Chem.MolFromSmiles(x["smiles"])) for x in rows]
        return np.array(counts), np.array([float(row["logd"]) for row in rows])

    forest = RandomForestRegressor(300, max_features=0.3, random_state=draw)
    forest.fit(*arrays([every[row] for row in drawn_rows(draw)]))
    counts, truth = arrays(molecules.rows("test"))
    return {"mae": np.mean(abs(forest.predict(counts) - truth)), "cpu": time.process_time() - start}


def on_all_data(folder: Path) -> dict[str, float]:
    run = mt.Run(folder)
    dev = run.description.pack(run.examples("dev"))
    return interval_scores(run.model, dev, run.examples("test"))


def write_table(work: Path) -> None:
    few, intervals = [], [["Data", "Runs", *(title for title, _ in INTERVALS.values())]]
    for job, errors in ERRORS.items():
        rows = [[job.capitalize(), "Draws", *errors.values(), "CPU seconds"]]
        for name, title in {"default": "The default", "peer": PEERS[job]}.items():
            runs = finished(work, job, name)
            seconds = f"{np.median([run['cpu'] for run in runs]):.0f}" if runs else ""
            rows.append([title, len(runs), *(cell(runs, key, 3) for key in errors), seconds])
        few.append(table(*rows))
        for name, title in {"default": f"{FEW} {job}", "all": f"All {job}"}.items():
            runs = finished(work, job, name)
            cells = (cell(runs, key, digits) for key, (_, digits) in INTERVALS.items())
            intervals.append([title, len(runs), *cells])
    publish(
        "how_sure",
        "Intervals, and a few hundred examples",
        "Test scores of the untouched default, as means over the runs with their ranges. The plans "
        "and the molecules are those of [the other table](why_a_tree.md), and the molecules' test "
        "split has scaffolds that training lacks.",
        "## 400 examples",
        "Each draw has 400 training examples, the plans by whole queries, and no dev file. The "
        "recipe for plans was chosen on the dev file and on training plans outside the draw. "
        "Boosting is the baseline that a run prints, with 500 rounds. The forest has 300 trees, on "
        "counted Morgan fingerprints of radius 2. Seconds are medians on one thread, beside other "
        "runs.",
        *few,
        "## Intervals",
        "These are the 90% intervals. A plan's width is the natural logarithm of `high / low`. "
        "*One width* is a conformal interval of constant width round the same scores, from the "
        "same held-out examples. The last column is the constant width that would cover just as "
        "much of test as the model's intervals do, which only test itself can tell.",
        table(*intervals),
        command="how_sure WORK --all-data WHY_A_TREE_WORK",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the scores")
    parser.add_argument("--jobs", nargs="*", choices=ERRORS, default=list(ERRORS))
    parser.add_argument("--draws", nargs="*", type=int, choices=DRAWS, default=DRAWS)
    parser.add_argument("--all-data", type=Path, help="the work folder of why_a_tree")
    asked = parser.parse_args()
    (work := asked.work.resolve()).mkdir(parents=True, exist_ok=True)
    for job in asked.jobs:
        for draw in asked.draws:
            for model in (default, peer):
                file = work / f"{job}-{model.__name__}-{draw}.json"
                print(file.stem, kept(file, functools.partial(model, job, draw, work)), flush=True)
        for done in sorted(asked.all_data.glob(f"{job}-tree-?.json")) if asked.all_data else ():
            file = work / done.name.replace("tree", "all")
            kept(file, functools.partial(on_all_data, done.with_suffix("")))
    write_table(work)


if __name__ == "__main__":
    main()
