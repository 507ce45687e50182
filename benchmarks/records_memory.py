"""That the memory of `mtree train` on records stays flat when they are ten times as many."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tf_mtree as mt
from benchmarks.measuring import publish, table
from benchmarks.timed_command import Timing, timed_training

COUNTS, NODES = (30_000, 300_000), 8
TINY = ["--recipe=paper", "--epochs=1", "--batch-size=256"]
TINY += [f"--set={name}=8" for name in ("units", "embedding_size", "relation_size", "hidden")]


def trees(count: int) -> Iterator[mt.Tree]:
    rng, words = random.Random(0), [f"word{i}" for i in range(1000)]
    for _ in range(count):
        parents = [-1, *map(rng.randrange, range(1, NODES))]
        yield mt.Tree(rng.choices(words, k=NODES), parents, label=rng.randrange(2))


def trained(count: int) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        mt.write_records(trees(count), records := Path(scratch, "records"))
        return timed_training(Path(scratch, "run"), "classify", "--train", records, *TINY)


def main() -> None:
    rows = []
    for count in COUNTS:
        if (run := trained(count)).compiling:  # Numba's memory would hide as much growth.
            run = trained(count)
        rows.append([f"{n:,.0f}" for n in (count, run.metrics["train_count"], run.peak_mib)])
    publish(
        "records_memory",
        "Memory with streamed records",
        table(["Examples in the records", "Trained on", "Peak MiB"], *rows),
        f"`mtree train classify` for one epoch, with 8 units, on random trees of {NODES} nodes.",
    )


if __name__ == "__main__":
    main()
