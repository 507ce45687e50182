"""Exact search: every query against every vector, a block of each at a time."""

from typing import NamedTuple

import numpy as np

from tf_mtree.retrieval.library import Block, Library
from tf_mtree.retrieval.nesting import Containment

_QUERIES = 1024  # Their scores with one of a library's blocks take 16 MiB.


class Found(NamedTuple):
    """Each query's neighbours, as `[queries, top]`. A place that is not filled scores -inf."""

    scores: np.ndarray
    rows: np.ndarray

    def best(self, top: int) -> "Found":
        """Keeps each query's first `top` neighbours, by score and then by position."""
        order = np.lexsort((self.rows, -self.scores))[:, :top]
        return Found(*(np.take_along_axis(part, order, 1) for part in self))


class Exact:
    """Searches the vectors at `rows` of a library.

    With `nested`, the queries are the library's own trees, and none finds itself or its parts.
    """

    def __init__(
        self, library: Library, rows: np.ndarray, nested: Containment | None = None
    ) -> None:
        self.library, self.rows, self.nested = library, rows, nested

    def search(self, queries: Block, top: int) -> Found:
        """The `top` nearest to each query, best first."""
        shape = len(queries.rows), top
        found = Found(np.full(shape, -np.inf, "float32"), np.full(shape, -1))
        for block in self.library.blocks(self.rows):
            for start in range(0, len(queries.rows), _QUERIES):
                some = slice(start, start + _QUERIES)
                scores, own = queries.vectors[some] @ block.vectors.T, queries.rows[some]
                if self.nested and self.nested.may_overlap(own, block.rows):
                    scores[self.nested(own[:, None], block.rows)] = -np.inf
                _merge_into(Found(found.scores[some], found.rows[some]), scores, block.rows)
        return found.best(top)


def _merge_into(found: Found, scores: np.ndarray, rows: np.ndarray) -> None:
    # Sorting costs more than the product. After the first blocks, few queries need it.
    gaining = np.flatnonzero(scores.max(axis=1) > found.scores.min(axis=1))
    top = found.rows.shape[1]
    both = np.concatenate([found.scores[gaining], scores[gaining]], axis=1)
    chosen = np.argpartition(both, -top, axis=1)[:, -top:]
    old = np.take_along_axis(found.rows[gaining], np.minimum(chosen, top - 1), 1)
    found.rows[gaining] = np.where(chosen < top, old, rows[np.maximum(chosen - top, 0)])
    found.scores[gaining] = np.take_along_axis(both, chosen, 1)
