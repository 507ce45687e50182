"""The untouched default on users' kinds of data, beside TF-IDF and our LSTM.

A finished run in the work folder is not repeated, so the script can be stopped and started again.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import tf_mtree as mt
from benchmarks import own_fields, own_jobs
from benchmarks.measuring import kept, publish, table

JOBS = {
    "Functions by package": own_jobs.functions,
    "SST sentences, raw text": own_jobs.sentences,
}
ARITHMETIC = {
    "Arithmetic, operator trees": functools.partial(own_jobs.arithmetic, form="operators"),
    "Arithmetic, binary brackets": functools.partial(own_jobs.arithmetic, form="binary"),
}
# A sequence needs its brackets, and so reads the expressions as text.
ARITHMETIC_AS_TEXT = functools.partial(own_jobs.arithmetic, form="text")
# On a chain the child-sum cell is an LSTM. The rest of the recipe stays, so only structure differs.
LSTM = {"structure": "sequence", "cell": "child-sum"}
SEEDS = (0, 1, 2)
HERE = Path(__file__).parents[1]


def command(options: dict[str, Any], out: Path) -> dict[str, float]:
    """The test accuracy and seconds of `mtree train classify`, with nothing parsed beforehand."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags = [flag.removesuffix("=True") for flag in flags if not flag.startswith("--deeper")]
    env = os.environ | {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1"}
    env |= {"PYTHONPATH": str(HERE), "MTREE_CACHE": str(out.with_suffix(".cache"))}
    train = ["-m", "tf_mtree", "train", "classify", *flags, "--out", out, "--overwrite"]
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *train], cwd=HERE, env=env)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    found = {"seconds": time.perf_counter() - start, "cpu": used.ru_utime + used.ru_stime}
    found["test"] = json.loads((out / "metrics.json").read_bytes())["test"]["accuracy"]
    if "deeper" in options:
        evaluate = [sys.executable, "-m", "tf_mtree", "evaluate", out, options["deeper"], "--json"]
        found["deeper"] = json.loads(subprocess.check_output(evaluate, env=env))["accuracy"]
    return found


def bags(options: dict[str, Any], split: str) -> tuple[list[Any], list[Any]]:
    """Each example's tokens and label. A node without a word counts as its tag."""
    trees = list(mt.read(options[split], parser=mt.Parser(name="words")))
    fold = str.lower if "parser" in options else str
    nodes = (zip(tree.tokens, tree.tags or tree.tokens, strict=True) for tree in trees)
    return [[fold(w or tag) for w, tag in each] for each in nodes], [t.label for t in trees]


def tfidf(options: dict[str, Any]) -> dict[str, float]:
    """Logistic regression, with its penalty, and whether to add bigrams, chosen on dev."""
    start, tried = time.thread_time(), []
    data = {s: bags(options, s) for s in ("train", "dev", "test", "deeper") if s in options}
    given = {"tokenizer": list, "token_pattern": None, "lowercase": False, "sublinear_tf": True}
    for longest in (1, 2):
        vectorizer = TfidfVectorizer(ngram_range=(1, longest), **given).fit(data["train"][0])
        x = {split: vectorizer.transform(tokens) for split, (tokens, _) in data.items()}
        for strength in (1, 10, 100, 1000):
            model = LogisticRegression(C=strength, max_iter=300).fit(x["train"], data["train"][1])
            tried.append({split: model.score(x[split], data[split][1]) for split in data})
    return max(tried, key=lambda scores: scores["dev"]) | {"cpu": time.thread_time() - start}


def cell(runs: list[dict[str, float]], key: str) -> str:
    """The mean percentage, and its range over seeds."""
    if key not in runs[0]:
        return ""
    values = 100 * np.array([run[key] for run in runs])
    spread = f" ({values.min():.1f} to {values.max():.1f})" if len(runs) > 1 else ""
    return f"{values.mean():.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the data and the runs")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="runs at a time")
    parser.add_argument("--fields", action="store_true", help="the jobs with fields instead")
    parser.add_argument("--arithmetic", action="store_true", help="the formulas instead")
    parser.add_argument("--minutes", type=float, help="with --fields: then start no further run")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    if arguments.fields:
        own_fields.main(work, SEEDS, arguments.minutes)
        return

    def data(name: str, write: Callable[[Path], Any]) -> dict[str, Any]:
        return kept(work / name / "options.json", functools.partial(write, work / name))

    def run(name: str, options: Any, seed: int) -> Any:
        out, options = work / f"{name}-{seed}", options | {"seed": seed}
        return kept(out.with_suffix(".json"), lambda: command(options, out))

    def seeds(name: str, options: dict[str, Any]) -> list[Any]:
        return [pool.submit(run, name, options, seed) for seed in SEEDS]

    rows, is_deep = {}, arguments.arithmetic
    with threadpool_limits(1), ThreadPoolExecutor(arguments.workers) as pool:
        text = seeds("text-lstm", data("text", ARITHMETIC_AS_TEXT) | LSTM) if is_deep else []
        for index, (job, write) in enumerate((ARITHMETIC if is_deep else JOBS).items()):
            options = data(name := f"{'arithmetic' if is_deep else 'job'}{index}", write)
            linear = functools.partial(tfidf, options)
            rows[job, "The default"] = seeds(f"{name}-default", options)
            rows[job, "TF-IDF"] = [pool.submit(kept, work / f"{name}-tfidf.json", linear)]
            rows[job, "LSTM"] = text if is_deep else seeds(f"{name}-lstm", options | LSTM)
    lines = [["Job", "Model", "Test accuracy (%)", "On deeper expressions", "CPU seconds"]]
    for names, futures in rows.items():
        runs = [future.result() for future in futures]
        seconds = np.median([run["cpu"] for run in runs])
        lines.append([*names, cell(runs, "test"), cell(runs, "deeper"), f"{seconds:.0f}"])
    publish(
        "arithmetic" if is_deep else "own_data",
        "The default on nested arithmetic" if is_deep else "The default on code and on text",
        "Means of 3 seeds, with their ranges. Seconds are medians of the whole command, held to "
        "one thread beside other runs. [The method](../../docs/own-data.md).",
        table(*(line if is_deep else line[:3] + line[4:] for line in lines)),
        command="own_data WORK" + " --arithmetic" * is_deep,
    )


if __name__ == "__main__":
    main()
