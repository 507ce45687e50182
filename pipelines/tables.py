"""Formats the experiment scripts' results, and tests their claims."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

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


def publish_best(
    path: Path,
    title: str,
    header: Sequence[str],
    cells: Sequence[str],
    seeds: int,
    what: str = ACCURACY,
) -> None:
    """The `best` row has a page of its own, so that it can be trained without the paper's rows."""
    page, text = path.with_stem(f"{path.stem}-best"), legend(seeds, what, published=False)
    publish(page, f"{title}, `best` recipe", text, table(header, {"best": cells}))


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
