"""Finds a table's header among its first lines, or makes one up for columns of trees."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tf_mtree.formats.documents.paths import first_key
from tf_mtree.formats.language.brackets import is_one_tree
from tf_mtree.formats.options import FileOptions, plain
from tf_mtree.formats.source import Line
from tf_mtree.formats.tables.columns import LABEL_NAMES, usual_inputs
from tf_mtree.formats.tables.rows import cells_of

ASIDES = ("# ", "sep=")  # How lines start that are neither rows nor titles.
_HEADER_LINES, _TITLE_LINES = 30, 3
_DELIMITERS = "\t,;|"
_LONGEST_HEADER = 1_000_000
_DATE_OR_NUMBER = re.compile(r"\s*[-+]?\d[\d.,/ -]*")


class Header(NamedTuple):
    """The columns' names. `at` and `start` are places among the first lines."""

    at: int | None  # Of the header's own line, if there is one.
    start: int  # Of the first row.
    delimiter: str
    names: list[str]


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def _names_an_input(names: list[str], options: FileOptions) -> bool:
    wanted = options.wanted_columns
    if any(name[0] == "(" and (" " in name or name[-1] != ")") for name in names):
        return False
    is_usual = not options.columns and bool(usual_inputs(names, options.is_code, options.notation))
    return is_usual or (bool(wanted) and all(first_key(name, names) for name in wanted))


def has_label(names: Sequence[str], options: FileOptions) -> bool:
    """Whether these names have one for the label, as a row hardly would."""
    known = [*LABEL_NAMES, plain(options.wanted_label or "label")]
    return any(plain(name) in known for name in names)


def _candidates(rows: list[list[str]], options: FileOptions) -> Iterator[tuple[list[bool], int]]:
    """The rows that may be the header, after what tells each from a title, weightiest first."""
    for at, names in enumerate(rows[:_HEADER_LINES]):
        if not _names_an_input(names, options):
            continue
        below = list(filter(None, rows[at + 1 :]))
        over_trees = bool(below) and any(map(is_one_tree, below[0]))
        dated, labelled = any(map(_DATE_OR_NUMBER.fullmatch, names)), has_label(names, options)
        sure = labelled or over_trees
        # Lines as wide as the table are its rows, and no title. So this is a row too.
        above = [len(row) == len(names) and not row[0].startswith(ASIDES) for row in rows[:at]]
        touching = sum(itertools.takewhile(bool, reversed(above)))
        if touching > sure or sum(above) > (_TITLE_LINES if sure else 1):
            continue
        if dated and not sure and (any(rows[:at]) or not options.columns):
            continue
        fits = 2 * sum(len(row) == len(names) for row in below) >= len(below)
        is_last = not below or not _names_an_input(below[0], options)
        yield [labelled and not dated and is_last, is_last, len(names) > 1, fits, not dated], at


def _made_up(rows: list[list[str]], delimiter: str) -> Header | None:
    """Names for one or two columns of trees, and at most one other, which holds the labels."""
    filled = [at for at, row in enumerate(rows) if _filled(row) and not row[0].startswith("# ")]
    start = next((at for at in filled[: _TITLE_LINES + 1] if "(" in "".join(rows[at])), None)
    if start is None or any(len(_filled(rows[at])) > 1 for at in filled if at < start):
        return None
    first, body = rows[start], [rows[at] for at in filled if at >= start]
    # A line of brackets may have a tab or a comma inside a tree.
    if len(_filled(first)) < 2 or any("(" in cell and not is_one_tree(cell) for cell in first):
        return None
    width = max(place for place, cell in enumerate(first) if cell) + 1
    full = [cells[:width] for cells in body if len(cells) >= width]
    columns = list(zip(*full, strict=True))
    trees = [
        2 * sum(is_one_tree(cell) or " " not in cell for cell in cells) > len(cells)
        and any(is_one_tree(cell) and not cell[1:-1].isalpha() for cell in cells)
        for cells in columns
    ]
    labels = [cells for cells, is_tree in zip(columns, trees, strict=True) if not is_tree]
    if 2 * len(full) < len(body) or sum(trees) not in (1, 2) or len(labels) > 1:
        return None
    if labels and 2 * sum(len(cell.split()) > 2 for cell in labels[0]) > len(full):
        return None  # Sentences are no labels.
    inputs = iter(["tree"] if sum(trees) == 1 else ["tree_a", "tree_b"])
    return Header(None, start, delimiter, [next(inputs) if tree else "label" for tree in trees])


def find_header(head: Sequence[Line], options: FileOptions) -> Header | None:
    """The line that is most like a header; or else made-up names, if the cells say enough."""
    lines = [line if line.count(",") < _LONGEST_HEADER else "" for _, line in head]
    tables = {d: [[c.strip() for c in cells_of(line, d)] for line in lines] for d in _DELIMITERS}
    candidates = [
        ([*merit, -at, len(rows[at])], Header(at, at + 1, delimiter, rows[at]))
        for delimiter, rows in tables.items()
        for merit, at in _candidates([_filled(row) for row in rows], options)
        if delimiter == "\t" or len(rows[at]) > 1  # A lone column's commas are in its sentences.
    ]
    found = max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None
    if options.columns or (found and len(_filled(found.names)) > 1):
        return found
    return next(filter(None, (_made_up(rows, mark) for mark, rows in tables.items())), found)
