"""Approximate search: faiss proposes neighbours from the nearest clusters, and they are scored."""

import math
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.retrieval.exact import Exact, Found
from tf_mtree.retrieval.library import Block

FEWEST = 10_000  # Among fewer vectors, an index saves nothing.
RECALL = 0.98

_TO_TRAIN = 40  # Vectors for each cluster. faiss warns below 39.
_SPARE = 10  # More proposals than are wanted, since faiss ranks vectors of one byte a number.
_TIE = 1e-6


def require_faiss() -> Any:
    """Imports faiss, or says how to install it."""
    try:
        import faiss
    except ImportError:
        advice = "In the tf-mtree folder, run `pip install '.[search]'`."
        raise InputError(f"--approximate needs the package faiss-cpu. {advice}") from None
    return faiss


def drawn(rows: np.ndarray, count: int) -> np.ndarray:
    """Draws at most `count` of the rows, in rising order and the same each time."""
    return np.sort(np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False))


def recall(found: Found, truth: Found) -> float:
    """The share of the true neighbours that were found. Of equally near ones, any will do."""
    is_true = np.isfinite(truth.scores)
    least = np.where(is_true, truth.scores, np.inf).min(axis=1, keepdims=True)
    return float((found.scores >= least - _TIE).sum() / is_true.sum()) if is_true.any() else 1.0


class Index:
    """An inverted file over the vectors that `exact` searches.

    A graph such as HNSW answers faster, but a million vectors take it many minutes to build.
    """

    def __init__(self, exact: Exact) -> None:
        self._exact, library = exact, exact.library
        clusters = math.isqrt(len(exact.rows))
        # Between unit vectors, faiss' default distance ranks as the cosine does.
        self._index = require_faiss().index_factory(library.size, f"IVF{clusters},SQ8")
        self._index.train(library.block(drawn(exact.rows, _TO_TRAIN * clusters)).vectors)
        for block in library.blocks(exact.rows):
            self._index.add_with_ids(block.vectors, block.rows)

    def tune(self, sample: Block, top: int) -> float:
        """Looks into ever more clusters until the sample's recall is `RECALL`, and returns it."""
        truth, index = self._exact.search(sample, top), self._index
        index.nprobe = 4
        while (reached := recall(self.search(sample, top), truth)) < RECALL:
            if index.nprobe == index.nlist:
                break
            index.nprobe = min(2 * index.nprobe, index.nlist)
        return reached

    def search(self, queries: Block, top: int) -> Found:
        """As `Exact.search`. The scores are exact, but a neighbour may be missed."""
        _, rows = self._index.search(queries.vectors, 2 * top + _SPARE)
        is_wanted = rows >= 0
        if nested := self._exact.nested:
            is_wanted &= ~nested(queries.rows[:, None], rows)
        scores, order = np.full(rows.shape, -np.inf, "float32"), np.flatnonzero(is_wanted)
        order = order[np.argsort(rows.flat[order])]
        wanted = rows.flat[order]
        for block in self._exact.library.blocks(np.unique(wanted)):
            first, end = np.searchsorted(wanted, [block.rows[0], block.rows[-1] + 1])
            # Slices, because many queries may all propose the same few vectors.
            for at in np.array_split(np.arange(first, end), 1 + (end - first) // 4096):
                vectors = block.vectors[np.searchsorted(block.rows, wanted[at])]
                query_vectors = queries.vectors[order[at] // rows.shape[1]]
                scores.flat[order[at]] = np.vecdot(query_vectors, vectors)
        return Found(scores, rows).best(top)
