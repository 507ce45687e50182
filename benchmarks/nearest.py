"""1,000 queries among a million vectors: time, memory and recall, exactly and with the index.

Each way runs in a process of its own, from the file on disk, as `mtree nearest` runs it.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import peak_mib, publish, table
from tf_mtree.retrieval.exact import Exact
from tf_mtree.retrieval.index import Index, drawn, recall
from tf_mtree.retrieval.library import Chunk, Library, write_library
from tf_mtree.retrieval.neighbours import SAMPLE

SIZE, TOP, TOPICS, FAMILY, SPREAD = 256, 10, 1000, 20, 0.7


class Clusters:
    """Like learned vectors, these gather at two scales, and a few directions hold most variance."""

    def __init__(self, count: int) -> None:
        self.rng = rng = np.random.default_rng(0)
        turn = np.linalg.qr(rng.normal(size=(SIZE, SIZE)))[0]
        self.axes = (turn / np.sqrt(np.arange(1, SIZE + 1))[:, None]).astype("float32")
        shares, families = 1 / np.arange(1, TOPICS + 1), max(1, count // FAMILY)
        topics = rng.choice(self.noise(TOPICS), families, p=shares / shares.sum())
        self.families = topics + SPREAD * self.noise(families)

    def noise(self, count: int) -> np.ndarray:
        return self.rng.standard_normal((count, SIZE), "float32") @ self.axes

    def chunks(self, count: int) -> Iterator[Chunk]:
        for start in range(0, count, 4096):
            size = min(4096, count - start)
            vectors = self.rng.choice(self.families, size) + SPREAD * self.noise(size)
            places = [{"source": f"code.c:{start + row}", "nodes": 1} for row in range(size)]
            yield Chunk(vectors, places, [0] * size)


def search(folder: Path, approximate: bool) -> dict[str, Any]:
    clock = [time.perf_counter()]
    with Library(folder / "library") as library, Library(folder / "queries") as queries:
        asking = np.arange(len(queries))
        searcher: Any = Exact(library, np.arange(len(library)))
        clock.append(time.perf_counter())
        if approximate:
            searcher = Index(searcher)
            searcher.tune(queries.block(drawn(asking, SAMPLE)), TOP)
        clock.append(time.perf_counter())
        found = searcher.search(queries.block(asking), TOP)
        library.places(found.rows[np.isfinite(found.scores)])
        clock.append(time.perf_counter())
    return {"found": found, "seconds": np.diff(clock), "mib": peak_mib()}


def alone(folder: Path, approximate: bool) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(search, folder, approximate).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=1000)
    sizes = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, clusters = Path(scratch), Clusters(sizes.vectors)
        write_library(folder / "library", clusters.chunks(sizes.vectors), "")
        write_library(folder / "queries", clusters.chunks(sizes.queries), "")
        ways = {"Exact": alone(folder, False), "`--approximate`": alone(folder, True)}
        on_disk = (folder / "library").stat().st_size / 2**20
    header = ["", "Open and check, s", "Build and tune, s", "Search, s", "Peak MiB"]
    rows = [
        [
            name,
            *(f"{seconds:.1f}" for seconds in way["seconds"]),
            f"{way['mib']:,.0f}",
            f"{recall(way['found'], ways['Exact']['found']):.3f}",
        ]
        for name, way in ways.items()
    ]
    publish(
        "nearest",
        f"{sizes.queries:,} queries among {sizes.vectors:,} vectors",
        table([*header, f"Recall at {TOP}"], *rows),
        f"The vectors have {SIZE} numbers, and their file has {on_disk:,.0f} MiB. No model is "
        "loaded, so TensorFlow's memory and the time to embed are not counted. Recall is against "
        f"the exact search, over all queries; the index is tuned on {SAMPLE} of them.",
        f"The vectors are synthetic. {TOPICS:,} topics, whose sizes follow Zipf's law, hold "
        f"families of about {FAMILY} vectors. A family lies round its topic, and a vector round "
        f"its family, at {SPREAD} times the topics' own spread. All are Gaussian, with a variance "
        "of 1/k along the k-th axis of a random rotation. The queries are further draws.",
    )


if __name__ == "__main__":
    main()
