"""Finds a table's header among its first lines, or makes one up for columns of trees."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.formats.cleaning import unescaped
from tf_mtree.formats.columns import Columns, is_bracketed, plain
from tf_mtree.formats.entries import Options
from tf_mtree.formats.rows import cells_of, read_rows
from tf_mtree.formats.source import Line

HEADER_LINES = 30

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
    if any(is_bracketed(cell) for cell in _filled(cells)):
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


def _made_up(head: Sequence[Line], delimiter: str, options: Options) -> Header | None:
    """Names for one or two columns of trees, and at most one other, which holds the labels."""
    rows: list[list[str]] = []
    start = 0
    for at, (_, line) in enumerate(head):
        if rows and not line.strip():
            continue
        cells = cells_of(line, delimiter) if line.count(delimiter) < _LONGEST_HEADER else []
        is_title = len(_filled(cells)) <= 1 and (
            len(cells) <= 1 or delimiter != "\t" or _names_an_input(cells, options)
        )
        if not rows and (line.startswith("# ") or (is_title and "(" not in line)):
            start = at + 1
            continue
        cells = [cell.strip() for cell in cells]
        if not rows and not any(map(_is_tree, cells)):
            return None
        rows.append(cells)
    if not rows:
        return None
    width = max(place for place, cell in enumerate(rows[0]) if cell) + 1
    full = [cells[:width] for cells in rows if len(cells) >= width]
    columns = list(zip(*full, strict=True))
    trees = [any(map(_is_tree, column)) for column in columns]
    labels = [
        cell
        for column, is_tree in zip(columns, trees, strict=True)
        if not is_tree
        for cell in column
    ]
    if width < 2 or 2 * len(full) < len(rows) or sum(trees) > 2 or width - sum(trees) > 1:
        return None
    # A line of brackets may be indented with tabs, or have a tab or a comma inside a tree.
    if any(cell.count("(") != cell.count(")") and not _is_tree(cell) for cell in rows[0]):
        return None
    if not rows[0][0] and not any(cells[0] for cells in full):
        return None
    if 2 * sum(len(cell.split()) > 2 or "(" in cell for cell in labels) > len(labels):
        return None  # Sentences are no labels.
    inputs = iter(["tree"] if sum(trees) == 1 else ["tree_a", "tree_b"])
    return Header(None, start, delimiter, [next(inputs) if tree else "label" for tree in trees])


def find_header(head: Sequence[Line], options: Options) -> Header | None:
    """The line that is most like a header; or else made-up names, if the cells say enough."""
    found = max(_candidates(head, options), key=lambda h: _merit(h, head, options), default=None)
    if options.columns or (found and len(_filled(found.names)) > 1):
        return found
    return next(filter(None, (_made_up(head, mark, options) for mark in _DELIMITERS)), found)
