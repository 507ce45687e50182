"""Copies and sums of the rows of matrices, which NumPy would take several passes for."""

from typing import Any

from tf_mtree.engine.kernel.arithmetic import add, clear
from tf_mtree.engine.kernel.compiling import compiled, inlined

_BLOCK = 16  # Floats in a cache line.


@compiled()
def copy_rows(source: Any, rows: Any, first: int, out: Any, start: int, width: int) -> None:
    """out[:, start : start + width] = source[rows, first : first + width]"""
    for j in range(len(rows)):
        given, own = source[rows[j]][first:], out[j][start:]
        for a in range(width):
            own[a] = given[a]


@compiled()
def transpose(matrix: Any, out: Any, first: int, last: int) -> None:
    """out[:, first:last] = matrix[first:last].T"""
    for top in range(first, last, _BLOCK):
        block = matrix[top : min(top + _BLOCK, last)]
        for column in range(len(out)):
            own = out[column][top:]
            for a in range(len(block)):
                own[a] = block[a, column]


@inlined
def add_group(out: Any, values: Any, order: Any, starts: Any, key: int, first: int) -> None:
    """Adds to `out` the rows of `values` in this key's `group`, from the column `first`."""
    for at in range(starts[key], starts[key + 1]):
        add(out, values[order[at]][first:])


@compiled()
def sum_groups(values: Any, order: Any, starts: Any, out: Any, first: int, last: int) -> None:
    """Sets these columns of each row of `out` to their sums over its `group` of `values`."""
    for key in range(len(out)):
        own = out[key][first:last]
        clear(own)
        add_group(own, values, order, starts, key, first)


@compiled()
def sum_rows(values: Any, out: Any, first: int, last: int) -> None:
    """out[first:last] = values[:, first:last].sum(0)"""
    own = out[first:last]
    clear(own)
    for j in range(len(values)):
        add(own, values[j][first:])
