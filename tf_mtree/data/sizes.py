"""Groups of trees of like size. It needs no TensorFlow, so a client can use it too."""

import numpy as np

NODE_BUDGET = 16_384  # Rows times the largest tree, in one batch.


def by_size(sizes: np.ndarray, budget: int, most_rows: int | None = None) -> list[np.ndarray]:
    """Groups the indices of `sizes`, largest first, so that each group needs little padding."""
    order, groups, start = np.argsort(-sizes, kind="stable").astype("int32"), [], 0
    while start < len(order):
        rows = max(1, min(budget // sizes[order[start]], most_rows or budget))
        groups.append(order[start : start + rows])
        start += rows
    return groups


def runs_of(order: np.ndarray, groups: np.ndarray, most: int, batch_size: int) -> list[np.ndarray]:
    """The examples of `order` by their groups, in runs so short that a batch has several."""
    most = min(most, max(batch_size // 2, 2))
    order = order[np.argsort(groups[order], kind="stable")]
    groups = groups[order]
    starts = (groups < 0) | ((np.arange(len(order)) - np.searchsorted(groups, groups)) % most == 0)
    return np.split(order, np.flatnonzero(starts)[1:])
