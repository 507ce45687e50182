"""CSV and TSV files."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, attempt
from tf_mtree.formats.options import Findings, Options, plain
from tf_mtree.formats.source import Line, peeked
from tf_mtree.formats.tables.columns import Columns
from tf_mtree.formats.tables.header import ASIDES, Header, find_header
from tf_mtree.formats.tables.rows import read_rows

_SAMPLE_ROWS = 20
_ANNOTATOR = re.compile(r"label\d")


def _header(head: list[Line], options: Options) -> tuple[Header, Columns]:
    number, line = next((line for line in head if line[1].strip()), (1, ""))
    if not (header := find_header(head, options)):
        wanted = " and ".join(options.wanted_columns)
        raise InputError(
            f"no header with {wanted or 'a `tree` or `text` column, or two for pairs'} was found; "
            f"the first row is {line[:60]!r}. Add a header row, or name the columns with --column "
            "and --label-column; or give --format text if each line is a sentence.",
            f"{options.name}:{number}",
        )
    top = head[header.start if header.at is None else header.at][0]
    if number < top and not line.startswith(ASIDES):
        options.warn(f"{options.name}:{top}: The table starts here, under the title {line[:40]!r}.")
    while not header.names[-1].strip():
        header.names.pop()
    try:
        own = replace(options, earlier=Findings()) if header.at is None else options
        columns = Columns.find(header.names, own)
    except InputError as error:
        raise InputError(error.cause, f"{options.name}:{top}") from None
    assert columns is not None
    return header, columns


def _with_annotators(cells: list[str], names: list[str], first: int) -> list[str]:
    """A row of SNLI or GLUE, which has as many cells from `first` on as it had annotators."""
    gold_last = plain(names[-1]) == "goldlabel"
    while len(cells) > len(names) and not cells[-1].strip():
        cells.pop()
    if len(cells) <= first + gold_last:
        return cells
    if not gold_last:
        return cells + [""] * (len(names) - len(cells))
    return [*(cells[:-1] + [""] * len(names))[: len(names) - 1], cells[-1]]


def read_table(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    """Yields an example per row."""
    name, (head, lines) = options.name, peeked(lines)
    (_, start, delimiter, names), columns = _header(head, options)
    rows = read_rows(itertools.islice(lines, start, None), delimiter, len(names), name)
    # A lone column's `""` is a row without its text, where a line of delimiters is padding.
    rows = (row for row in rows if any(map(str.strip, row[1])) or len(row[1]) == len(names) == 1)
    annotators = [i for i, cell in enumerate(names) if _ANNOTATOR.fullmatch(plain(cell))]
    last = (
        [plain(cell) for cell in names[annotators[0] + len(annotators) :]] if annotators else None
    )
    if last in ([], ["goldlabel"]) and "goldlabel" in map(plain, names):
        rows = ((number, _with_annotators(cells, names, annotators[0])) for number, cells in rows)
    sample = list(itertools.islice(rows, _SAMPLE_ROWS))
    columns.settle([cells for _, cells in sample])

    def build(cells: list[str], place: str) -> Entry:
        if cells[: len(names)] == names and (len(names) > 1 or names == ["tree"]):
            raise InputError("the header is repeated here. Remove this row.")
        if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"the row has {len(cells)} cells but the table has {len(names)} columns. "
                f"Put quotation marks round a cell that holds {delimiter!r}."
            )
        return columns.example(cells, place)

    for number, cells in itertools.chain(sample, rows):
        yield attempt(f"{name}:{number}", build, cells, f"{name}:{number}")
