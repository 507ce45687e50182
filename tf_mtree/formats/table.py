"""CSV and TSV files with a header."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from tf_mtree.errors import InputError
from tf_mtree.formats.columns import Columns, cell_input, holds_trees
from tf_mtree.formats.entries import Entry, Options, assemble, attempt, label_from_text
from tf_mtree.formats.source import MAX_LINE, Line

_HEADER_LINES = 30
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

Row = tuple[int, list[str]]


def _rows(lines: Iterable[Line], delimiter: str, name: str) -> Iterator[Row]:
    if delimiter == "\t":
        # Most TSV files do not quote, and may start a cell with the word `"`.
        for number, line in lines:
            quoted = ((cell, _QUOTED.fullmatch(cell)) for cell in line.split("\t"))
            yield number, [match[1].replace('""', '"') if match else cell for cell, match in quoted]
        return
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in lines:
            numbers.append(number)
            yield line + "\n"

    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    try:
        for cells in csv.reader(texts(), delimiter=delimiter, strict=True, skipinitialspace=True):
            yield numbers[0], cells
            numbers.clear()
    except csv.Error as error:
        cause = f'a quotation mark is out of place ({error}). Quote the cell, and write " as "".'
        raise InputError(cause, f"{name}:{numbers[0]}") from None


def find_header(head: Sequence[Line], options: Options) -> tuple[int, str, list[str]] | None:
    """The header's place in `head`, its delimiter and its cells. A title may come before it."""
    found = []
    for index, line in enumerate(head[:_HEADER_LINES]):
        for delimiter in "\t,;|":
            try:
                _, cells = next(_rows([line], delimiter, options.name))
            except InputError:
                continue
            if Columns.find(cells, Options("", options.columns)):
                found.append((index, delimiter, cells))
    # A title may be the word "Text" alone.
    return next((header for header in found if len(header[2]) > 1), found[0] if found else None)


def read_table(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    """Yields an example per row."""
    name, lines = options.name, iter(lines)
    head = list(itertools.islice(lines, _HEADER_LINES))
    if not (found := find_header(head, options)):
        number, line = next((line for line in head if line[1].strip()), (1, ""))
        wanted = " and ".join(options.columns) or "a `tree` or `text` column, or two for pairs"
        raise InputError(
            f"no header with {wanted} was found; the first row is {line[:60]!r}. "
            "Add a header row, or name the columns with --column and --label-column.",
            f"{name}:{number}",
        )
    index, delimiter, header = found
    try:
        columns = Columns.find(header, options)
    except InputError as error:
        raise InputError(error.cause, f"{name}:{head[index][0]}") from None
    assert columns is not None
    if len(header) == 1:
        delimiter = "\t"  # A lone column's commas are part of its sentences.
    while not header[-1].strip():
        header.pop()
    rows = _rows(itertools.chain(head[index + 1 :], lines), delimiter, name)
    rows = (row for row in rows if any(map(str.strip, row[1])))
    sample = list(itertools.islice(rows, 20))
    trees = {
        i: holds_trees(header[i], [cells[i] for _, cells in sample if i < len(cells)])
        for i in columns.inputs
    }

    def build(cells: list[str], place: str) -> Entry:
        if cells[: len(header)] == header:
            raise InputError("the header is repeated here. Remove this row.")
        if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"the row has {len(cells)} cells but the header has {len(header)}. "
                f"Put quotation marks round a cell that holds {delimiter!r}."
            )
        sides = [cell_input(cells[i], is_tree, header[i]) for i, is_tree in trees.items()]
        label = None if columns.label is None else label_from_text(cells[columns.label])
        id = None if columns.id is None else cells[columns.id].strip() or None
        return assemble(sides, label, id, place)

    for number, cells in itertools.chain(sample, rows):
        yield attempt(f"{name}:{number}", build, cells, f"{name}:{number}")
