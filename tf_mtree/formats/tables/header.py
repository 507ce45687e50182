"""Finds a table's header among its first lines, or makes one up for columns of trees."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Options
from tf_mtree.formats.language.cleaning import unescaped
from tf_mtree.formats.source import Line
from tf_mtree.formats.tables.columns import Columns, is_bracketed, plain
from tf_mtree.formats.tables.rows import cells_of, read_rows

HEADER_LINES = 30

_TITLE_LINES = 3
_DELIMITERS = "\t,;|"
_LONGEST_HEADER = 1_000_000
_DATE_OR_NUMBER = re.compile(r"\s*\d[\d./ -]*")


class Header(NamedTuple):
    """The columns' names. `at` and `start` are places among the first lines."""

    at: int | None  # Of the header's own line, if there is one.
    start: int  # Of the first row.
    delimiter: str
    names: list[str]


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def _names_an_input(cells: list[str], options: Options) -> bool:
    if any(is_bracketed(cell) and " " in cell for cell in _filled(cells)):
        return False
    try:
        return Columns.find(cells, Options("", options.columns)) is not None
    except InputError:
        return True  # If it is the header, its fault is reported at its line.


def _candidates(head: Sequence[Line], options: Options) -> Iterator[Header]:
    for at, (_, line) in enumerate(head[:HEADER_LINES]):
        for delimiter in _DELIMITERS if len(line) < _LONGEST_HEADER else ():
            cells = cells_of(line, delimiter)
            # A lone column's commas are part of its sentences.
            if (delimiter == "\t" or len(cells) > 1) and _names_an_input(cells, options):
                yield Header(at, at + 1, delimiter, cells)


def _merit(header: Header, head: Sequence[Line], options: Options) -> tuple[bool, ...]:
    """What tells a header from a title that holds a column's name, weightiest first."""
    below, names, rows = head[header.start :], _filled(header.names), list[list[str]]()
    has_label = False
    with contextlib.suppress(InputError):
        columns = Columns.find(header.names, options)
        has_label = columns is not None and columns.label is not None
    with contextlib.suppress(InputError):  # The first lines may end inside a cell.
        for _, cells in read_rows(below, header.delimiter, len(header.names), options.name):
            rows += [cells] if _filled(cells) else []
    fitting = sum(len(names) <= len(cells) <= len(header.names) for cells in rows)
    dated = any(map(_DATE_OR_NUMBER.fullmatch, names))
    next_line = plain(below[0][1][:1000]) if below else "row"
    return (
        has_label and not dated and (fitting > 0 or len(rows) < 2),
        2 * fitting >= len(rows),
        len(names) > 1,
        not dated,
        bool(rows) and any(map(is_bracketed, _filled(rows[0]))),
        next_line != plain("".join(names)),
        bool(next_line),
        names[-1][-1] not in _DELIMITERS,
    )


def _is_tree(cell: str) -> bool:
    return is_bracketed(cell) and (text := unescaped(cell)).count("(") == text.count(")")


def _first_rows(head: Sequence[Line], delimiter: str, options: Options) -> dict[int, list[str]]:
    """The cells of each line, by its place, from the first that is no title or comment."""
    rows: dict[int, list[str]] = {}
    for at, (_, line) in enumerate(head):
        cells = cells_of(line, delimiter) if 0 < line.count(delimiter) < _LONGEST_HEADER else [line]
        if not (filled := _filled(cells)) and "(" not in line:
            continue
        if not rows:
            # With tabs, a label beside an empty cell is a faulty row.
            padded = delimiter != "\t" or len(cells) == 1 or _names_an_input(cells, options)
            is_title = at < _TITLE_LINES and len(filled) == 1 and padded and "(" not in line
            if is_title or line.startswith("# "):
                continue
            if len(filled) < 2:
                break
        rows[at] = [cell.strip() for cell in cells]
    return rows


def _made_up(head: Sequence[Line], delimiter: str, options: Options) -> Header | None:
    """Names for one or two columns of trees, and at most one other, which holds the labels."""
    rows = _first_rows(head, delimiter, options)
    first = next(iter(rows.values()), [])
    # A line of brackets may have a tab or a comma inside a tree.
    if not any(map(_is_tree, first)) or any("(" in c and not _is_tree(c) for c in first):
        return None
    width = max(place for place, cell in enumerate(first) if cell) + 1
    full = [cells[:width] for cells in rows.values() if len(cells) >= width]
    columns = list(zip(*full, strict=True))
    trees = [
        any(_is_tree(cell) and not cell[1:-1].isalpha() for cell in cells) for cells in columns
    ]
    labels = [cells for cells, is_tree in zip(columns, trees, strict=True) if not is_tree]
    if 2 * len(full) < len(rows) or sum(trees) not in (1, 2) or len(labels) > 1:
        return None
    if labels and 2 * sum(len(cell.split()) > 2 for cell in labels[0]) > len(full):
        return None  # Sentences are no labels.
    inputs = iter(["tree"] if sum(trees) == 1 else ["tree_a", "tree_b"])
    return Header(None, min(rows), delimiter, [next(inputs) if tree else "label" for tree in trees])


def find_header(head: Sequence[Line], options: Options) -> Header | None:
    """The line that is most like a header; or else made-up names, if the cells say enough."""
    found = max(_candidates(head, options), key=lambda h: _merit(h, head, options), default=None)
    if options.columns or (found and len(_filled(found.names)) > 1):
        return found
    return next(filter(None, (_made_up(head, mark, options) for mark in _DELIMITERS)), found)
