"""The untouched default on source code, beside TF-IDF and a chain of the same tokens."""

import argparse
import ast
import copy
import functools
import gzip
import json
import random
import re
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

import tf_mtree as mt
from benchmarks import workloads
from benchmarks.measuring import DATA, kept, publish, table

SPLITS, SEEDS = ("train", "dev", "test"), (0, 1, 2)
DEFAULT, CHAIN, TFIDF = "The default", "A chain of the tokens", "TF-IDF on 1- to 3-grams"
_TOKEN = re.compile(r"\w+|[-+*/%&|^<>=!]+|\S")
_NAMES = {ast.Name: "id", ast.arg: "arg", ast.keyword: "arg", ast.Attribute: "attr"}
_NAMES |= dict.fromkeys([ast.FunctionDef, ast.AsyncFunctionDef, ast.ExceptHandler], "name")

Rows = dict[str, list[dict[str, Any]]]


def problems() -> Rows:
    """CodeXGLUE's split, in which no problem is in two parts."""
    files = {split: DATA / f"poj104/{split}.jsonl.gz" for split in SPLITS}
    return {
        s: list(map(json.loads, gzip.decompress(f.read_bytes()).splitlines()))
        for s, f in files.items()
    }


def pooled() -> Rows:
    """All 104 problems, split 3:1:1 at random."""
    rows = [row for part in problems().values() for row in part]
    random.Random(0).shuffle(rows)
    fifth = len(rows) // 5
    return {"train": rows[2 * fifth :], "dev": rows[:fifth], "test": rows[fifth : 2 * fifth]}


def disguised(function: Any, rng: random.Random) -> Any:
    """With every name changed, those of attributes and built-ins too, and one statement gone."""
    function, names = copy.deepcopy(function), {}
    del function.body[rng.randrange(len(function.body))]
    for node in ast.walk(function):
        if (field := _NAMES.get(type(node))) and (old := getattr(node, field)):
            setattr(node, field, names.setdefault(old, f"n{rng.randrange(10**4)}"))
    return function


def copies() -> Rows:
    """The standard library's functions of three statements or more, split 3:1:1 by their files."""
    rng, rows, seen = random.Random(0), {split: [] for split in SPLITS}, set()
    for file, function in workloads.library_functions():
        function.body = function.body[ast.get_docstring(function) is not None :]
        if len(function.body) >= 3 and (code := ast.unparse(function)) not in seen:
            seen.add(code)
            split = random.Random(file.as_posix()).choices(SPLITS, (3, 1, 1))[0]
            rows[split].append({"code1": ast.unparse(disguised(function, rng)), "code2": code})
    return rows


# The rows, the task, the language and the metric.
JOBS = {
    "POJ-104 retrieval, MAP@R": (problems, "similarity", "cpp", "map_at_r"),
    "POJ-104 classification, accuracy": (pooled, "classify", "cpp", "accuracy"),
    "Python functions against their copies, recall at 1": (
        copies,
        "similarity",
        "python",
        "recall_at_1",
    ),
}


def ours(job: str, work: Path, seed: int, chain: bool) -> float:
    """`mt.train`, from the source text in files to the score on test."""
    read, task, language, metric = JOBS[job]
    files = {split: work / f"{read.__name__}-{split}.jsonl" for split in SPLITS}
    for split, rows in read().items() if not files["test"].exists() else ():
        files[split].write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    out = work / f"{read.__name__}-{seed}{'-chain' * chain}"
    options = {"parser": f"tree-sitter:{language}", "structure": "sequence" if chain else None}
    return mt.train(task, out, **files, **options, seed=seed, resume=True)["test"][metric]


def tfidf(job: str) -> float:
    """On the source's tokens. A search counts in its own library, and a classifier is an SVM."""
    read, task, _, metric = JOBS[job]
    rows, options = read(), {"tokenizer": _TOKEN.findall, "token_pattern": None, "lowercase": False}
    words = TfidfVectorizer(**options, ngram_range=(1, 3), sublinear_tf=True, dtype=np.float32)
    code, labels = ({s: [row.get(k) for row in rows[s]] for s in SPLITS} for k in ("code", "label"))
    if task == "classify":
        train, dev = (
            words.set_params(min_df=2).fit_transform(code["train"]),
            words.transform(code["dev"]),
        )
        models = [LinearSVC(C=c, random_state=0).fit(train, labels["train"]) for c in (1, 10)]
        best = max(models, key=lambda model: model.score(dev, labels["dev"]))
        return best.score(words.transform(code["test"]), labels["test"])
    if labels["test"][0] is not None:
        head = mt.heads.Vectors()
        truth = np.array([head.encode(label, "") for label in labels["test"]])
        return head.metrics(truth, words.fit_transform(code["test"]))[metric]
    count, texts = len(rows["test"]), [text for row in rows["test"] for text in row.values()]
    truth, vectors = np.arange(2 * count).repeat(2).reshape(count, 4), words.fit_transform(texts)
    return mt.heads.Matches().metrics(truth, vectors.reshape((count, -1)).tocsr())[metric]


def measured(job: str, model: str, work: Path, seed: int) -> dict[str, float]:
    start = time.process_time()
    score = tfidf(job) if model == TFIDF else ours(job, work, seed, model == CHAIN)
    return {"score": 100 * score, "cpu": time.process_time() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the data and the runs")
    parser.add_argument("--only", default="", help="start only the runs whose names fit this regex")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    lines = [["Job", "Model", "Seeds", "Test score (%)", "CPU seconds"]]
    for job, (read, *_) in JOBS.items():
        for model, short in ((DEFAULT, "default"), (CHAIN, "chain"), (TFIDF, "tfidf")):
            runs = []
            for seed in SEEDS[: 1 if model == TFIDF else None]:
                file = arguments.work / f"{read.__name__}-{short}-{seed}.json"
                if file.exists() or re.search(arguments.only, file.stem):
                    runs.append(
                        kept(file, functools.partial(measured, job, model, arguments.work, seed))
                    )
            scores = [run["score"] for run in runs]
            spread = f" ({min(scores):.1f} to {max(scores):.1f})" if runs[1:] else ""
            if runs:
                seconds = np.median([run["cpu"] for run in runs])
                lines.append(
                    [job, model, len(runs), f"{np.mean(scores):.1f}{spread}", f"{seconds:.0f}"]
                )
    publish(
        "own_code",
        "The default on source code",
        "Means over the seeds, with their ranges. Seconds are medians for parsing, training and "
        "scoring, held to one core beside other runs. "
        "[The method](../../docs/similarity.md#how-well-it-does).",
        table(*lines),
        command="own_code WORK",
    )


if __name__ == "__main__":
    main()
