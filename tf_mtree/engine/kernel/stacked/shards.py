"""Cuts a forest into shards of neighbouring trees, and deals them out to the threads."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tf_mtree.engine.kernel.threads import spread, working

# In nodes. A smaller shard does not repay a thread, and a larger one leaves the cache.
_LEAST, _MOST = 64, 1200


def cut(tree: Any, cores: int) -> list[slice]:
    """Returns the nodes of each shard, given each node's tree. The trees stand end to end."""
    if not (size := len(tree)):
        return []
    threads = max(1, min(cores, size // _LEAST))
    count = threads * -(-size // (threads * _MOST))
    wished = np.arange(1, count) * size // count
    before, after = (np.searchsorted(tree, tree[wished], side) for side in ("left", "right"))
    cuts = np.where(wished - before <= after - wished, before, after).tolist()
    return list(itertools.starmap(slice, itertools.pairwise(sorted({0, *cuts, size}))))


def each(work: Callable[[int], Any], shards: int, cores: int) -> list[Any]:
    """Calls `work` for each shard's number. It returns a list of arrays, and this their sums.

    The sums are taken in a fixed order, whichever thread is first.
    """
    sums: list[Any] = [[] for _ in range(max(1, min(cores, shards)))]

    def in_turn(part: int) -> None:
        for shard in range(part, shards, len(sums)):
            sums[part] = _added(sums[part], work(shard))

    with working(len(sums)):
        spread(in_turn, len(sums))
    for other in sums[1:]:
        _added(sums[0], other)
    return sums[0]


def _added(totals: list[Any], arrays: list[Any]) -> list[Any]:
    for total, array in zip(totals, arrays, strict=bool(totals)):
        total += array
    return totals or arrays
