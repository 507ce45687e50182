"""Columns of numbers as a spreadsheet writes them: `1,234.5`, `1.234,5` or `1 234,5`."""

import re
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.labels import MISSING

_SPACES = " '\xa0\u202f"
# By the mark before the decimals, those between thousands.
_BETWEEN = {".": f",{_SPACES}", ",": f".{_SPACES}"}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}([{between}])\d{{3}}(?:\1\d{{3}})*)"
        rf"(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for mark, between in _BETWEEN.items()
}


def _possible_marks(cells: set[str]) -> list[str]:
    """The decimal marks with which every cell is a number."""
    return [
        mark
        for mark, number in _NUMBER.items()
        if all(number.fullmatch(cell) or MISSING.fullmatch(cell) for cell in cells)
    ]


def respell_numbers(columns: list[str], rows: list[tuple[str, dict[str, Any]]]) -> None:
    """Rewrites such columns in place as `1234.5`. A model would take them for text."""
    marks = {name: _possible_marks({row[name] or "0" for _, row in rows}) for name in columns}
    # A point is decimal, unless other columns show that this table's decimals follow commas.
    doubtful = ",." if [","] in marks.values() else ","
    for name, possible in ((name, found) for name, found in marks.items() if found):
        plain = str.maketrans(possible[0], ".", _BETWEEN[possible[0]])
        for place, row in rows:
            if not (cell := row[name]) or cell.isdigit() or not cell[-1].isdigit():
                continue
            if len(possible) > 1 and any(mark in cell for mark in doubtful):
                cause = f"{name!r} is {cell}, which may have thousands or decimals."
                raise InputError(f"{cause} Write the column's numbers as 1234 or 1.2340.", place)
            row[name] = cell.translate(plain)
