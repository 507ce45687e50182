"""Formats the experiment scripts' results, and tests their claims."""

import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np

METHOD = "[The method](../../docs/results.md) defines the rows, and says where the data is from."
ACCURACY = "accuracy in percent"
CLAIM_HEADER = ["Claim", "Difference", "95% interval", "Here"]
# The slides' claim that the multiplicative cell beats child-sum on the same trees.
CELL_CLAIMS = [("mTreeLSTM (D)", "TreeLSTM (D)"), ("mTreeLSTM (A)", "TreeLSTM (A)")]


def legend(seeds: int, what: str = ACCURACY, published: bool = True) -> str:
    """Says what a table's cells hold."""
    beside = " (published)" if published else ""
    return f"Test {what}: mean ± deviation of {seeds} seeds{beside}. {METHOD}"


def spread(values: Sequence[float], published: float | None, digits: int = 1) -> str:
    """`mean ± deviation (published)`."""
    text = f"{statistics.mean(values):.{digits}f}" if values else "not measured"
    text += f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return text if published is None else f"{text} ({published:.{digits}f})"


def table(header: Sequence[str], rows: Mapping[str, Sequence[str]]) -> str:
    """A Markdown table; nothing if there are no rows."""
    lines = [header, ["---"] * len(header), *([name, *cells] for name, cells in rows.items())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def publish(path: Path, *paragraphs: str) -> None:
    """Prints a page, and writes it."""
    text = "\n\n".join(filter(None, paragraphs)) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    print(text)


def publish_rows(
    path: Path,
    title: str,
    header: Sequence[str],
    rows: Mapping[str, Sequence[str]],
    *more: str,
    trained: Collection[str],
    seeds: int,
    what: str = ACCURACY,
) -> None:
    """Writes the paper's rows, then `more`, on one page, and `best` on another.

    A page with no row in `trained` is left alone, so that either can be trained without the other.
    """
    paper = {row: cells for row, cells in rows.items() if row != "best"}
    if "best" in trained:
        page, best = path.with_stem(f"{path.stem}-best"), table(header, {"best": rows["best"]})
        publish(page, f"{title}, `best` recipe", legend(seeds, what, published=False), best)
    if paper.keys() & trained:
        publish(path, title, legend(seeds, what), table(header, paper), *more)


def candidates_table(candidates: Sequence[Mapping[str, Any]]) -> str:
    """What a search tries in place of the recipe's settings, by letter."""
    names = list(dict.fromkeys(name for candidate in candidates for name in candidate))
    rows = {
        letter: [str(candidate.get(name, "")) for name in names]
        for letter, candidate in zip(ascii_uppercase, candidates, strict=False)
    }
    return table(["Candidate", *names], rows)


def trials_table(title: str, trials: Mapping[str, Sequence[float]]) -> str:
    """Each row's dev score with each candidate. The chosen one is bold."""
    rows = {
        row: [
            f"**{s:.4f}**" if i == np.argmax(scores) else f"{s:.4f}" for i, s in enumerate(scores)
        ]
        for row, scores in trials.items()
    }
    return table([title, *ascii_uppercase[: max(map(len, rows.values()), default=0)]], rows)


def paired_bootstrap(
    difference: Callable[[np.ndarray], float], size: int, digits: int
) -> list[str]:
    """A difference between two models, its 95% interval over test examples, and the verdict."""
    rng = np.random.default_rng(0)
    differences = [difference(rng.integers(size, size=size)) for _ in range(2000)]
    low, high = np.percentile(differences, [2.5, 97.5])
    verdict = "holds" if low > 0 else "reversed" if high < 0 else "not shown"
    interval = f"{low:+.{digits}f} to {high:+.{digits}f}"
    return [f"{difference(np.arange(size)):+.{digits}f}", interval, verdict]


def accuracy_claims(
    hits: Mapping[str, np.ndarray], claims: Iterable[tuple[str, str]], where: str = ""
) -> dict[str, list[str]]:
    """Tests each `(better, worse)` of which both were trained. `hits` are `[seeds, examples]`."""
    rows = {}
    for better, worse in claims:
        if {better, worse} <= hits.keys() and hits[better].size:
            gains = hits[better].mean(axis=0) - hits[worse].mean(axis=0)
            name = f"{better} beats {worse}" + (where and f": {where}")
            rows[name] = paired_bootstrap(lambda sample, g=gains: g[sample].mean(), len(gains), 1)
    return rows
