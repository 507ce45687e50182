"""`mtree serve` on loopback: requests a second, the 99th percentile, and memory over many requests.

Each request has one sentence of SST, as text for spaCy or as a tree. The load comes from this
process, so it shares the machine's cores with the server.
"""

import argparse
import contextlib
import http.client
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import tf_mtree as mt
from benchmarks.measuring import DATA, publish, table
from tf_mtree.formats.documents.objects import to_json

REQUESTS, MANY, PARTS = 10_000, 32, 5
MOST_SECONDS = 6  # For each of the loads but the long one.


def exported(folder: Path, sentences: Sequence[mt.Tree]) -> Path:
    """The default classifier. One epoch will do, since the weights' values cost no time."""
    rows = ({"text": " ".join(tree.words), "label": i % 2} for i, tree in enumerate(sentences))
    (file := folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    mt.train("classify", folder / "run", train=file, parser="spacy", epochs=1)
    return mt.export(folder / "run", folder / "export")


@contextlib.contextmanager
def served(export: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "tf_mtree", "serve", export, "--host=127.0.0.1", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                if port := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    yield int(port[1]), psutil.Process(process.pid)
                    return
                print(line, end="", file=sys.stderr)
            raise SystemExit("The server did not start.")
        finally:
            process.kill()


def load(
    port: int, instances: Sequence[object], clients: int, most: float = MOST_SECONDS
) -> tuple[list[float], float]:
    """Each request's seconds, and those of all. A client sends its next once it has an answer."""
    bodies = iter([json.dumps({"instances": [instance]}).encode() for instance in instances])
    start = time.perf_counter()

    def client(_: int) -> list[float]:
        waits = []
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as link:
            for body in bodies:
                sent = time.perf_counter()
                link.request("POST", "/predict", body)
                if "predictions" not in (answer := json.load(link.getresponse())):
                    raise SystemExit(answer["error"])
                waits.append(time.perf_counter() - sent)
                if sent > start + most:
                    break
        return waits

    with ThreadPoolExecutor(clients) as pool:
        waits = [wait for own in pool.map(client, range(clients)) for wait in own]
    return waits, time.perf_counter() - start


def row(kind: str, clients: int, waits: Sequence[float], seconds: float) -> list[object]:
    times = (f"{1000 * wait:.1f}" for wait in np.quantile(waits, [0.5, 0.99]))
    return [kind, clients, f"{len(waits):,}", f"{len(waits) / seconds:,.0f}", *times]


def measured(export: Path, texts: list[str], trees: list[dict]) -> list[str]:
    """The tables of speed and of memory. The long load keeps bringing new words."""
    with served(export) as (port, server):
        load(port, texts[-len(trees) // 4 :], MANY)  # The first requests fill pools and caches.
        waits, seconds, memory = [], 0.0, {0: server.memory_info().rss}
        for part in np.array_split(np.array(texts, object), PARTS):
            own, spent = load(port, part.tolist(), MANY, math.inf)
            waits, seconds = waits + own, seconds + spent
            memory[len(waits)] = server.memory_info().rss
        rows = [
            row("Text", 1, *load(port, texts[: len(trees)], 1)),
            row("Text", MANY, waits, seconds),
            row("Tree", 1, *load(port, trees, 1)),
            row("Tree", MANY, *load(port, trees * 5, MANY)),
        ]
    times = ["Median (ms)", "99th percentile (ms)"]
    return [
        table(["Instance", "Clients", "Requests", "Requests a second", *times], *rows),
        table(
            ["Requests with text so far", *(f"{count:,}" for count in memory)],
            ["The server's resident MiB", *(f"{size / 2**20:,.0f}" for size in memory.values())],
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a check that writes no result")
    tiny = parser.parse_args().tiny
    count, few = (200, 40) if tiny else (REQUESTS, 600)
    sentences = [tree for split in ("train", "test") for tree in mt.read(DATA / "sst" / split)]
    texts = [" ".join(tree.words) for tree in sentences[:count]]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MTREE_CACHE"] = scratch
        export = exported(Path(scratch), sentences[:few])
        trees = list(map(to_json, mt.Parser(name="spacy").parse(texts[:few])))
        tables = measured(export, texts, trees)
    if tiny:
        print(*tables, sep="\n\n")
        return
    about = (
        "The default classifier, on loopback. Each request has one sentence of SST, as text that "
        "spaCy's `en_core_web_sm` parses, or as that tree. The clients share the server's cores."
    )
    publish("serving", "`mtree serve`", about, *tables)


if __name__ == "__main__":
    main()
