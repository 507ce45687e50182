"""The untouched default beside the best chain, on the jobs where structure should matter.

A finished run in the work folder is not repeated, so the script can be stopped and started again.
The table has the runs that are finished.
"""

import argparse
import functools
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import tf_mtree as mt
from benchmarks.measuring import kept, publish, table
from benchmarks.peers import chemprop_command
from benchmarks.tree_jobs import integrals, molecules, plans, relations, tagging

JOBS = {
    "molecules": molecules.JOB,
    "relations-encoder": relations.ON_ENCODER,
    "relations": relations.JOB,
    "plans": plans.JOB,
    "integrals": integrals.JOB,
    "tagging": tagging.JOB,
}
MODELS, SEEDS = ("tree", "chain"), (0, 1, 2)


def run(work: Path, name: str, model: str, seed: int) -> None:
    """Trains one model, and keeps its test scores and this process's CPU seconds beside it."""
    job, out = JOBS[name], work / f"{name}-{model}-{seed}"

    def scores() -> dict[str, float]:
        (folder := work / name).mkdir(parents=True, exist_ok=True)
        options = job.options(folder)
        options = job.chain(options) if model == "chain" else options
        mt.train(job.task, out, seed=seed, overwrite=True, **options)
        return job.scores(out) | {"cpu": time.process_time()}

    print(out.name, kept(out.with_suffix(".json"), scores), flush=True)


def finished(work: Path, name: str, model: str) -> list[dict[str, float]]:
    """The scores of each seed that has been run."""
    return [json.loads(file.read_bytes()) for file in sorted(work.glob(f"{name}-{model}-?.json"))]


def cell(runs: list[dict[str, float]], key: str, digits: int) -> str:
    """The mean over the seeds, and its range."""
    if not (values := [each[key] for each in runs]):
        return "not run"
    mean, low, high = (f"{of(values):.{digits}f}" for of in (np.mean, min, max))
    return f"{mean} ({low} to {high})" if values[1:] else mean


def beside_chemprop(work: Path) -> list[str]:
    """Tables of the errors on molecules, and a sentence on the time to reach Chemprop's."""
    titles = {"tree": "The default", "chain": "A chain", "chemprop": "Chemprop"}
    runs = {model: own for model in titles if (own := finished(work, "molecules", model))}
    seconds = {model: np.median([run["cpu"] for run in own]) for model, own in runs.items()}
    rows = [["Model", molecules.ERROR, *molecules.PARTS, "Seeds", "CPU seconds"]]
    for model, own in runs.items():
        parts = finished(work, "molecules", f"parts-of-{model}")
        alone = (cell(parts, part, 3) if parts else "" for part in molecules.PARTS)
        error = cell(own, molecules.ERROR, 3)
        rows.append([titles[model], error, *alone, str(len(own)), f"{seconds[model]:.0f}"])
    if not {"tree", "chemprop"} <= runs.keys():
        return [table(*rows)]
    ours, theirs = (np.mean([x[molecules.ERROR] for x in runs[m]]) for m in ("tree", "chemprop"))
    ratio = f"{seconds['chemprop'] / seconds['tree']:.1f} times"
    verdict = (
        f"The default reaches Chemprop's error {ratio} as fast as Chemprop does."
        if ours <= theirs
        else f"The default does not reach Chemprop's error, though its run is {ratio} as fast."
    )
    return [table(*rows), f"{verdict} Both times are of all epochs, with reading and predicting."]


def write_table(work: Path) -> None:
    rows = [["Job", "Test score", "The default", "A chain", "Seeds", "CPU seconds"]]
    for name, job in JOBS.items():
        both = [finished(work, name, model) for model in MODELS]
        seeds = ", ".join(str(len(runs)) for runs in both)
        seconds = ", ".join(f"{np.median([x['cpu'] for x in runs]):.0f}" for runs in both if runs)
        for key, digits in job.digits.items():
            rows.append([job.title, key, *(cell(x, key, digits) for x in both), seeds, seconds])
    publish(
        "why_a_tree",
        "The default beside a chain",
        "Means over the seeds, with their ranges. The last two columns give the default first. "
        "Seconds are medians of a whole run on one thread, beside other runs. "
        "[The method](../../docs/own-data.md#does-the-tree-pay).",
        table(*rows),
        "## Lipophilicity, beside Chemprop",
        *beside_chemprop(work),
        command="why_a_tree WORK",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the data and the runs")
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--chemprop", type=Path, help="its command, in an environment of its own")
    asked = parser.parse_args()
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", OMP_NUM_THREADS="1")
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as pool:
        for seed in asked.seeds:
            for name in asked.jobs:
                for model in asked.models:
                    pool.submit(run, asked.work.resolve(), name, model, seed).result()
    for model in MODELS:
        for done in asked.work.glob(f"molecules-{model}-?.json"):
            file = done.with_name(done.name.replace(model, f"parts-of-{model}"))
            kept(file, functools.partial(molecules.errors_of_parts, done.with_suffix("")))
    for seed in asked.seeds if asked.chemprop else ():
        out = asked.work / f"molecules-chemprop-{seed}"
        peer = functools.partial(chemprop_command.scores, asked.chemprop.absolute(), out, seed)
        kept(out.with_suffix(".json"), peer)
    write_table(asked.work)


if __name__ == "__main__":
    main()
