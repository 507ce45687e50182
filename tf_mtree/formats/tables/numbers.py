"""Columns of numbers as a spreadsheet writes them, in a file that no run is reading."""

from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.labels import MISSING
from tf_mtree.formats.values.quantities import DIGITS, TO_PLAIN, plain_number


def _possible_marks(cells: set[str]) -> list[str]:
    """The decimal marks with which every cell is a number."""
    return [
        mark
        for mark, number in DIGITS.items()
        if all(number.fullmatch(cell) or MISSING.fullmatch(cell) for cell in cells)
    ]


def respell_numbers(
    columns: list[str], rows: list[tuple[str, dict[str, Any]]], as_numbers: bool
) -> None:
    """Rewrites cells such as `1.234,5` in place as `1234.5`, which any model can read.

    `as_numbers` makes them numbers, whose point a run cannot take for a mark between thousands.
    """
    marks = {name: _possible_marks({row[name] or "0" for _, row in rows}) for name in columns}
    # A point is decimal, unless other columns show that this table's decimals follow commas.
    doubtful = ",." if [","] in marks.values() else ","
    for name, possible in ((name, found) for name, found in marks.items() if found):
        for place, row in rows:
            if not (cell := row[name]) or cell.isdigit() or not cell[-1].isdigit():
                continue
            if len(possible) > 1 and any(mark in cell for mark in doubtful):
                cause = f"{name!r} is {cell}, which may have thousands or decimals."
                raise InputError(f"{cause} Write the column's numbers as 1234 or 1.2340.", place)
            if (text := cell.translate(TO_PLAIN[possible[0]])) != cell:
                row[name] = plain_number(text) if as_numbers else text
