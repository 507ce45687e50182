"""Splits the lines of a CSV or TSV file into rows of cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.source import MAX_LINE, Line, suffix_of

_MOST_LINES_IN_CELL = 10_000
_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_OPEN = re.compile(r'"(?:[^"]++|"")*+')

Row = tuple[int, list[str]]


def _split_at_tabs(line: str) -> list[str]:
    """Splits a line of TSV. Most such files do not quote, and may start a cell with a `"`."""
    if '"' not in line:
        return line.split("\t") if line.strip() else []
    quoted = ((cell, _QUOTED.fullmatch(cell)) for cell in line.split("\t"))
    return [match[1].replace('""', '"') if match else cell for cell, match in quoted]


def _reader(texts: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    return csv.reader(texts, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")


def cells_of(line: str, delimiter: str) -> list[str]:
    """The cells of one line; none if its quotation marks are out of place."""
    try:
        return _split_at_tabs(line) if delimiter == "\t" else next(_reader([line], delimiter), [])
    except csv.Error:
        return []


def _tab_rows(lines: Iterator[Line], width: int, is_csv: bool) -> Iterator[Row]:
    """A quoted cell may hold tabs and line breaks, where the lines are no rows without that."""
    ahead: deque[Line] = deque()

    def onward(first: str, taken: list[Line]) -> Iterator[str]:
        yield first + "\n"
        while len(taken) < _MOST_LINES_IN_CELL and (line := following()):
            taken.append(line)
            yield line[1] + "\n"

    def following() -> Line | None:
        return ahead.popleft() if ahead else next(lines, None)

    while line := following():
        number, text = line
        cells = _split_at_tabs(text)
        if '"' in text and (cut := next(filter(_OPEN.fullmatch, text.split("\t")), None)):
            taken: list[Line] = []
            try:
                joined = next(_reader(onward(text, taken), "\t"))
            except csv.Error:
                joined = []
            tabs = [t.count("\t") for _, t in (line, *taken) if t]
            all_rows = min(tabs) >= width - 1 and bool(taken)
            open_tree = cut.startswith('"(') and cut.count("(") > cut.count(")")
            whole = len(joined) >= width and not any(joined[width:])
            if whole and (is_csv or open_tree or not all_rows):
                cells = joined
            else:
                ahead.extendleft(reversed(taken))
        yield number, ["\t".join(cells)] if is_csv and width == 1 and cells else cells


def read_rows(lines: Iterable[Line], delimiter: str, width: int, name: str) -> Iterator[Row]:
    """Yields each row of about `width` cells, with the number of its first line."""
    if delimiter == "\t":
        yield from _tab_rows(iter(lines), width, suffix_of(name) == ".csv")
        return
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in lines:
            numbers.append(number)
            yield line + "\n"

    try:
        for cells in _reader(texts(), delimiter):
            yield numbers[0], cells
            numbers.clear()
    except csv.Error as error:
        cause = f'a quotation mark is out of place ({error}). Quote the cell, and write " as "".'
        raise InputError(cause, f"{name}:{numbers[0]}") from None
