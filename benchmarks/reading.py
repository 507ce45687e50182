"""How fast the readers are, and that their memory does not grow with the file."""

import multiprocessing
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import penman

import tf_mtree as mt
from benchmarks.measuring import DATA, interleaved, peak_mib, publish, seconds, table
from tf_mtree.formats.documents.jsonl import json_line
from tf_mtree.formats.documents.objects import to_json

VECTOR_ROWS = 2_000_000


def read_all(path: Path) -> tuple[float, float]:
    """Nodes a second, and the peak MiB."""
    sizes = deque([0], 1)
    time = seconds(lambda: sizes.append(sum(map(len, mt.read(path)))))
    return sizes[0] / time, peak_mib()


def read_some_vectors(path: Path) -> tuple[float, float]:
    words = [f"word{i}" for i in range(0, VECTOR_ROWS, 100)]
    return seconds(lambda: mt.read_vectors(path, words)), peak_mib()


def in_a_new_process(function: Callable, path: Path) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, path).result()


def main() -> None:
    def text(name: str) -> str:
        return (DATA / name).read_text(encoding="utf-8")

    trees = text("sst/trees/dev.txt")
    formats = {
        "CoNLL-U": ("", {"a": text("ud/en_ewt-ud-dev.conllu")}),
        "Brackets": ("", {"a": trees}),
        "JSON lines": (
            "",
            {"a": "".join(json_line(to_json(t)) + "\n" for t in mt.read(DATA / "sst/dev"))},
        ),
        "TSV of trees": ("tree\tlabel\n", {"a": trees.replace("\n", "\tx\n")}),
        "Parallel files": (
            "",
            {f"a.{s}": text(f"sick/train/a.{s}") for s in ("toks", "parents", "rels")},
        ),
        "AMR": ("", {"a": text("amr/amr-bank-struct-v3.0.txt") + "\n"}),
    }
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for format, (header, files) in formats.items():
            results = []
            for copies in (2, 20):
                for file, content in files.items():
                    (folder / file).write_text(header + content * copies, encoding="utf-8")
                results.append(in_a_new_process(read_all, folder / next(iter(files))))
            rows.append([format, f"{results[1][0]:,.0f}", *(f"{peak:.0f}" for _, peak in results)])

        numbers = " ".join(f"{x:.2f}" for x in np.random.default_rng(0).random(300))
        with (folder / "vectors").open("w") as file:
            file.writelines(f"word{i} {numbers}\n" for i in range(VECTOR_ROWS))
        vector_time, vector_peak = in_a_new_process(read_some_vectors, folder / "vectors")

    amr = "amr/amr-bank-struct-v3.0.txt"
    contenders = {
        "ours": lambda: deque(mt.read(DATA / amr), 0),
        "trees": lambda: deque(penman.iterparse(text(amr)), 0),
        "graphs": lambda: deque(penman.iterdecode(text(amr)), 0),
    }
    times = interleaved(contenders, 7)
    to_graphs, to_trees = (np.median(times["ours"] / times[name]) for name in ("graphs", "trees"))
    publish(
        "reading",
        "Reading",
        table(["Format", "Nodes a second", "Peak MiB", "Peak MiB, file 10× as long"], *rows),
        f"AMR takes {to_graphs:.2f}× the time of `penman.iterdecode`, which also gives graphs, and "
        f"{to_trees:.2f}× that of `penman.iterparse`, which only parses.",
        f"Taking 20,000 words from {VECTOR_ROWS:,} vectors of 300 numbers takes "
        f"{vector_time:.0f} s and {vector_peak:.0f} MiB.",
    )


if __name__ == "__main__":
    main()
