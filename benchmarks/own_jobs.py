"""Jobs like those that users bring: code, raw text, tagging and formulas."""

import collections
import csv
import functools
import random
from pathlib import Path
from typing import Any

import tf_mtree as mt
from benchmarks.measuring import DATA
from benchmarks.workloads import library_functions

PACKAGES, OPERATORS = 10, {"MIN": min, "MAX": max, "SUM": lambda values: sum(values) % 10}


def _split(folder: Path, examples: list[mt.Tree]) -> dict[str, Path]:
    """70% training, 15% dev and 15% test, as files."""
    random.Random(0).shuffle(examples)
    cut = len(examples) * 15 // 100
    parts = {"dev": examples[:cut], "test": examples[cut : 2 * cut], "train": examples[2 * cut :]}
    return _written(folder, parts)


def _written(folder: Path, parts: dict[str, list[mt.Tree]]) -> dict[str, Path]:
    for name, examples in parts.items():
        mt.write(examples, folder / f"{name}.jsonl")
    return {name: folder / f"{name}.jsonl" for name in parts}


def functions(folder: Path) -> dict[str, Any]:
    """Which of the standard library's ten largest packages a function is from."""
    found = [(file.parts[0], node) for file, node in library_functions()]
    counts = collections.Counter(package for package, _ in found if package != "encodings")
    largest = dict(counts.most_common(PACKAGES))
    return _split(
        folder, [mt.from_ast(n, label=package) for package, n in found if package in largest]
    )


def sentences(folder: Path) -> dict[str, Any]:
    """SST's sentences that are not neutral, as CSV files of raw text."""
    for split in ("train", "dev", "test"):
        with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            trees = (t for t in mt.read(DATA / f"sst/trees/{split}.txt") if t.label != 2)
            rows = ([" ".join(t.words), "pos" if t.label > 2 else "neg"] for t in trees)
            csv.writer(file).writerows([["text", "label"], *rows])
    return {split: folder / f"{split}.csv" for split in ("train", "dev", "test")} | {
        "parser": "spacy"
    }


def tagging(folder: Path, file: str = "en_ewt-ud-dev.conllu") -> dict[str, Any]:
    """Parts of speech, given the words and the gold dependencies."""
    blocks = (DATA / "ud" / file).read_text(encoding="utf-8").strip().split("\n\n")
    random.Random(0).shuffle(blocks)
    cut = len(blocks) * 15 // 100
    parts = {"dev": blocks[:cut], "test": blocks[cut : 2 * cut], "train": blocks[2 * cut :]}
    for name, part in parts.items():
        (folder / f"{name}.conllu").write_text("\n\n".join(part) + "\n\n", encoding="utf-8")
    files = {name: folder / f"{name}.conllu" for name in parts}
    return files | {"per_node": True, "label_column": "upos"}


def _expression(rng: random.Random, depth: int, top: bool = True) -> tuple[Any, int, int]:
    """A digit or `(operator, arguments)`, its value, and its depth."""
    if not depth or (not top and rng.random() < 0.6):
        return (digit := rng.randrange(10)), digit, 0
    name = rng.choice(list(OPERATORS))
    parts, values, depths = zip(
        *(_expression(rng, depth - 1, False) for _ in range(rng.randint(2, 3))), strict=True
    )
    return (name, parts), OPERATORS[name](values), max(depths) + 1


def _text(expression: Any, form: str) -> str:
    """`(MAX 2 (MIN 3 4))`; `( ( MAX 2 ) ( ( MIN 3 ) 4 ) )`; or `[MAX 2 [MIN 3 4 ] ]`."""
    if isinstance(expression, int):
        return str(expression)
    text, parts = expression[0], [_text(part, form) for part in expression[1]]
    if form == "binary":
        return functools.reduce(lambda left, right: f"( {left} {right} )", parts, text)
    return f"({text} {' '.join(parts)})" if form == "operators" else f"[{text} {' '.join(parts)} ]"


def arithmetic(folder: Path, form: str, count: int = 90_000) -> dict[str, Any]:
    """Distinct expressions up to 4 deep, as `operators`, `binary` or `text`; `deeper` is 5 to 7."""
    rng, seen, column = random.Random(0), set(), "text" if form == "text" else "tree"
    sizes = {"dev": 3000, "test": 3000, "deeper": 3000, "train": count}
    for split, size in sizes.items():
        rows, (least, most) = [[column, "label"]], (5, 7) if split == "deeper" else (1, 4)
        while len(rows) <= size:
            expression, value, depth = _expression(rng, most)
            if depth >= least and expression not in seen:
                seen.add(expression)
                rows.append([_text(expression, form), str(value)])
        with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    files = {split: folder / f"{split}.csv" for split in sizes}
    return files | {"pretokenized": True} if form == "text" else files
