"""Scores a search by cosine: how often the nearest vectors are the ones that should be."""

from collections.abc import Callable
from typing import Any

import numpy as np

_BLOCK = 2**23  # Scores held at a time.
_TIE = 1e-6  # Within this, a wrong neighbour goes first, so equal vectors earn nothing by chance.
_CUTS = (1, 10)

# For some queries: which candidates are right, and which are the query itself.
Judge = Callable[[slice], tuple[np.ndarray, np.ndarray]]


def retrieval_scores(queries: Any, candidates: Any, judge: Judge) -> dict[str, Any]:
    """MAP@R and recall, over the queries that have a right candidate.

    R is the number of those. MAP@R is the sum of the precisions at the hits among the first R
    neighbours, over R. Recall at k is the share of queries with a hit among their first k.

    `loss` is 1 less the lead of the best hit over the best miss, which still tells epochs apart
    when every query is answered rightly. The rows are unit vectors, and may be sparse.
    """
    count, rows = candidates.shape[0], []
    for start in range(0, queries.shape[0], step := max(1, _BLOCK // count)):
        block = slice(start, start + step)
        right, itself = judge(block)
        scores = queries[block] @ candidates.T
        scores = scores.toarray() if hasattr(scores, "toarray") else scores
        scores = np.where(itself, -np.inf, scores - np.float32(_TIE) * right)
        wanted = (right := right & ~itself).sum(1, keepdims=True)
        most = min(max(wanted.max(), *_CUTS), count)
        best = np.argpartition(-scores, most - 1, axis=1)[:, :most]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), 1), 1)
        hits, ranks = np.take_along_axis(right, best, 1), np.arange(1, most + 1)
        precisions = (hits & (ranks <= wanted)) * hits.cumsum(1) / ranks / np.maximum(wanted, 1)
        found = [precisions.sum(1), *(hits[:, :cut].any(1) for cut in _CUTS)]
        rival, mate = (np.where(some, scores, -1).max(1) for some in (~(right | itself), right))
        rows.append(np.stack([*found, 1 - np.minimum(mate - rival, 1)], 1)[wanted[:, 0] > 0])
    every = np.concatenate(rows)
    means = every.mean(0).tolist() if len(every) else [None] * (1 + len(_CUTS)) + [1.0]
    names = ("map_at_r", *(f"recall_at_{cut}" for cut in _CUTS), "loss")
    return dict(zip(names, means, strict=True)) | {"count": queries.shape[0]}
