"""The two searches: each query's neighbours in a library, and a library's near-duplicates."""

import logging
import numbers
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from tf_mtree.errors import InputError
from tf_mtree.retrieval import index
from tf_mtree.retrieval.exact import Exact, Found
from tf_mtree.retrieval.index import Index
from tf_mtree.retrieval.library import Library
from tf_mtree.retrieval.nesting import Containment

log = logging.getLogger(__name__)

DUPLICATE = 0.8  # The least score of a near-duplicate, unless the user gives another.

_QUERIES, _ANSWERS = 4096, 2**17  # The most of each that are held at a time.
SAMPLE = 200  # The queries on which an index is checked.
_SLOW = 10**10  # Comparisons. This many take about a minute.
_DIGITS = 5  # A product in float32 has no more, and equal trees must score 1.


@dataclass(frozen=True)
class SearchOptions:
    """The options of `Run.nearest` and `Run.duplicates`, checked before any tree is read."""

    top: int = 5
    min_score: float | None = None
    min_nodes: int = 1
    approximate: bool = False
    only_new: bool = False

    def __post_init__(self) -> None:
        for flag, value in {"--top": self.top, "--min-nodes": self.min_nodes}.items():
            if not (isinstance(value, numbers.Integral) and value >= 1):
                raise InputError(f"{flag} is {value!r}. Give a whole number from 1.")
        score = self.min_score
        if score is not None and not (isinstance(score, numbers.Real) and abs(score) <= 1):
            raise InputError(f"--min-score is {score!r}. Give a cosine, from -1 to 1.")
        if self.approximate:
            index.require_faiss()

    @property
    def least_of_duplicate(self) -> float:
        """The score from which two trees are near-duplicates."""
        return DUPLICATE if self.min_score is None else self.min_score


def progress(name: str, total: int | None = None) -> tqdm:
    """A progress bar that counts trees. It shows only on a terminal."""
    hidden = not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO))
    return tqdm(desc=name, total=total, unit=" trees", leave=False, disable=hidden, delay=1)


def _large_enough(library: Library, min_nodes: int) -> np.ndarray:
    rows = np.flatnonzero(library.nodes >= min_nodes)
    if not len(rows):
        most = library.nodes.max()
        raise InputError(
            f"the largest tree has {most:,} nodes, so none is left. Lower --min-nodes."
        )
    if small := len(library) - len(rows):
        log.info(f"Left out {small:,} of {len(library):,} trees, with under {min_nodes:,} nodes.")
    return rows


def _exact_or_index(
    exact: Exact, queries: Library, query_rows: np.ndarray, top: int, approximate: bool
) -> Exact | Index:
    if not approximate:
        if len(query_rows) * len(exact.rows) > _SLOW:
            sizes = f"{len(query_rows):,} trees with {len(exact.rows):,}"
            log.info(f"Comparing {sizes} takes long. --approximate is faster, and may miss a few.")
        return exact
    if len(exact.rows) < index.FEWEST:
        log.info(f"The search is exact: among under {index.FEWEST:,} trees, that is as fast.")
        return exact
    log.info(f"Building an index of {len(exact.rows):,} vectors.")
    built, sample = Index(exact), queries.block(index.drawn(query_rows, SAMPLE))
    reached = built.tune(sample, top)
    log.warning(
        f"The search is approximate. For a sample of {len(sample.rows):,} trees, "
        f"it found {reached:.1%} of the true neighbours."
    )
    return built


def search_in_blocks(
    exact: Exact, queries: Library, query_rows: np.ndarray, top: int, approximate: bool
) -> Iterator[tuple[np.ndarray, Found]]:
    """Yields the rows of a block of queries at a time, with their neighbours."""
    top = min(top, len(exact.rows))
    searcher = _exact_or_index(exact, queries, query_rows, top, approximate)
    step = min(_QUERIES, max(1, _ANSWERS // top))
    with progress("Searching", len(query_rows)) as bar:
        for start in range(0, len(query_rows), step):
            block = queries.block(query_rows[start : start + step])
            scores, rows = searcher.search(block, top)
            bar.clear()  # The answers may be printed where it stood.
            yield block.rows, Found(scores.astype(float).round(_DIGITS), rows).best(top)
            bar.update(len(block.rows))


def neighbours(
    queries: Library, library: Library, options: SearchOptions
) -> Iterator[dict[str, Any]]:
    """Yields each query's place with its `neighbours`, in the queries' order."""
    exact = Exact(library, _large_enough(library, options.min_nodes))
    least, all_rows = (
        -1 if options.min_score is None else options.min_score,
        np.arange(len(queries)),
    )
    for query_rows, found in search_in_blocks(
        exact, queries, all_rows, options.top, options.approximate
    ):
        own, others = queries.places(query_rows), library.places(found.rows[found.scores >= least])
        for query, scores, rows in zip(query_rows, *(part.tolist() for part in found), strict=True):
            near = [
                others[r] | {"score": s} for s, r in zip(scores, rows, strict=True) if s >= least
            ]
            yield own[query] | {"neighbours": near}


def duplicates(library: Library, options: SearchOptions) -> Iterator[dict[str, Any]]:
    """Yields each pair `a` and `b` once: the best first and, among equals, the largest."""
    rows, top = _large_enough(library, options.min_nodes), options.top
    exact = Exact(library, rows, Containment(library.depths))
    least = options.least_of_duplicate
    parts, crowded, next_best = [], 0, -np.inf
    # One neighbour more tells whether `top` hides any.
    for query_rows, found in search_in_blocks(exact, library, rows, top + 1, options.approximate):
        is_near = found.scores >= least
        crowded += int(is_near[:, top:].sum())
        next_best = found.scores[~is_near].max(initial=next_best)
        at = np.nonzero(is_near[:, :top])
        parts.append((np.sort([query_rows[at[0]], found.rows[at]], axis=0), found.scores[at]))
    pairs, scores = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    pairs, first = np.unique(pairs, axis=1, return_index=True)
    scores = scores[first]
    log.info(
        f"Pairs that score at least {least:g}: {len(scores):,}, among {len(rows):,} trees."
        + f" The next best has {next_best:g}; --min-score lowers the bar." * bool(next_best > -2)
    )
    if crowded:
        log.warning(f"{crowded:,} trees have more near-duplicates than {top}. Raise --top for all.")
    order = np.lexsort((-library.nodes[pairs].min(axis=0), -scores))
    for start in range(0, len(order), _ANSWERS):
        some = order[start : start + _ANSWERS]
        places = library.places(pairs[:, some])
        for (a, b), score in zip(pairs.T[some].tolist(), scores[some].tolist(), strict=True):
            yield {"score": score, "a": dict(places[a]), "b": dict(places[b])}
