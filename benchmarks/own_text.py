"""The untouched default on sentences and pairs, with and without an encoder, beside a chain."""

import argparse
import csv
import functools
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import tf_mtree as mt
from benchmarks.measuring import DATA, kept, publish, table

Splits = dict[str, list[Any]]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
SICK, SST = "SICK entailment", "SST, binary sentences"
ROWS = [(SICK, None), (SICK, MINILM), (SST, MINILM), (SST, MPNET)]
DEFAULT, CHAIN, LINEAR = "The default", "A chain of the same tokens", "Logistic regression"
SICK_TABLES = {"train": "train", "dev": "trial", "test": "test_annotated"}


def sick() -> Splits:
    """The SemEval splits, with their dependency parses."""
    splits = {}
    for split, name in SICK_TABLES.items():
        with (DATA / f"sick/SICK_{name}.txt").open(encoding="utf-8") as file:
            rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            labels = {row["pair_ID"]: row["entailment_judgment"] for row in rows}
        splits[split] = [p.replace(label=labels[p.id]) for p in mt.read(DATA / "sick" / split)]
    return splits


def sst() -> Splits:
    """The sentences that are not neutral, as dependency trees without their phrases' labels."""
    splits = {}
    for split in ("train", "dev", "test"):
        trees = mt.read(DATA / "sst" / split / "dparents.txt")
        splits[split] = [
            tree.replace(label="pos" if mark > 0 else "neg", node_labels=None)
            for tree in trees
            if (mark := tree.node_labels[tree.root])
        ]
    return splits


def ours(splits: Splits, **options: Any) -> dict[str, float]:
    """`mt.train`'s procedure, without its folder and its baselines."""
    from tf_mtree.model.prepared import prepare
    from tf_mtree.training.trainer import Trainer

    data = prepare("classify", **splits, **options)  # The encoder's time is not counted.
    start, trainer = time.process_time(), Trainer(data)
    trainer.fit()
    found = {"dev": trainer.model.held_out_outputs(data.dev)}
    found |= {"test": trainer.model.outputs_of(data.test)} if data.test else {}
    scores = {s: np.mean(o.argmax(1) == getattr(data, s).truth()[0]) for s, o in found.items()}
    return scores | {"cpu": time.process_time() - start}


def linear(splits: Splits, encoder: str) -> dict[str, float]:
    """On the encoder's mean, as a run's baseline is, with the penalty chosen on dev."""
    from tf_mtree.model.prepared import prepare

    data, start = prepare("classify", **splits, encoder=encoder), time.process_time()
    train, dev, test = (
        (packed.pooled(np.arange(packed.size)), packed.truth()[0])
        for packed in (data.train, data.dev, data.test)
    )
    models = (LogisticRegression(C=c, max_iter=1000).fit(*train) for c in (0.3, 1, 3, 10, 30, 100))
    best = max(models, key=lambda model: model.score(*dev))
    return {"dev": best.score(*dev), "test": best.score(*test), "cpu": time.process_time() - start}


def cell(runs: list[dict[str, float]], key: str) -> str:
    """The mean percentage, and its range over seeds."""
    values = 100 * np.array([run[key] for run in runs])
    spread = f" ({values.min():.1f} to {values.max():.1f})" if runs[1:] else ""
    return f"{values.mean():.1f}{spread}"


def main() -> None:
    """Runs one at a time and seed by seed. The table has whatever the folder then holds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for each run's scores")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=math.inf, help="then start no further run")
    parser.add_argument("--mpnet", action="store_true", help="also run the larger encoder")
    arguments = parser.parse_args()
    deadline = time.monotonic() + 60 * arguments.minutes
    read = {SICK: functools.cache(sick), SST: functools.cache(sst)}

    def run(job: str, encoder: Any, model: str, seed: int) -> dict[str, float]:
        if model == LINEAR:
            return linear(read[job](), encoder)
        chain = {"structure": "sequence", "cell": "child-sum"} if model == CHAIN else {}
        return ours(read[job](), encoder=encoder, seed=seed, **chain)

    runs: dict[tuple[str, str, str], list[dict[str, float]]] = {}
    for seed in range(arguments.seeds):
        for job, encoder in ROWS:
            name = f"`{encoder.partition('/')[2]}`" if encoder else "None"
            for model in (DEFAULT, CHAIN, *[LINEAR] * bool(encoder and not seed)):
                stem = "-".join([job.split()[0], name, model, str(seed)])
                file = arguments.work / f"{stem.translate(str.maketrans(' ', '_', '`,'))}.json"
                is_wanted = time.monotonic() < deadline and (arguments.mpnet or encoder != MPNET)
                if file.exists() or is_wanted:
                    found = kept(file, functools.partial(run, job, encoder, model, seed))
                    runs.setdefault((job, name, model), []).append(found)
    lines = [["Job", "Encoder", "Model", "Seeds", "Dev (%)", "Test (%)", "CPU seconds"]]
    for row, own in runs.items():
        seconds = f"{np.median([found['cpu'] for found in own]):.0f}"
        lines.append([*row, str(len(own)), cell(own, "dev"), cell(own, "test"), seconds])
    publish(
        "own_text",
        "The default on text",
        "Accuracies are means over the seeds, with their ranges. Seconds are medians for training "
        "and scoring, without the encoding. [The method](../../docs/text.md#how-well-it-does).",
        table(*lines),
        command="own_text WORK",
    )


if __name__ == "__main__":
    main()
