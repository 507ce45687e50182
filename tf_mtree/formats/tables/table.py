"""CSV and TSV files."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.paths import first_key, named_paths, widened
from tf_mtree.formats.entries import Entry, attempt
from tf_mtree.formats.options import FileOptions, key_like, plain
from tf_mtree.formats.source import Line, peeked
from tf_mtree.formats.tables.columns import Columns, code_advice
from tf_mtree.formats.tables.extras import cell_value, with_extras
from tf_mtree.formats.tables.header import ASIDES, Header, find_header
from tf_mtree.formats.tables.nodes import read_nodes
from tf_mtree.formats.tables.rows import read_rows
from tf_mtree.formats.tables.spans import with_spans

_SAMPLE_ROWS = 20
_PARENT = re.compile(r"(?i)parent(?:[ _-]?id)?")
_ANNOTATOR = re.compile(r"label\d")


def _header(head: list[Line], options: FileOptions) -> tuple[Header, str]:
    """The header, and its place."""
    number, line = next((line for line in head if line[1].strip()), (1, ""))
    if not (header := find_header(head, options)):
        wanted = " and ".join(options.wanted_columns)
        advice = "--column and --label-column; or give --format text if each line is a sentence, "
        advice = "" if options.asked("nodes") else f"{advice}or, if each row is a node, "
        raise InputError(
            f"no header with {wanted or 'a `tree` or `text` column, or two for pairs'} was found; "
            f"the first row is {line[:60]!r}. Add a header row, or name the columns with {advice}"
            "--nodes TREE,NODE,PARENT." + code_advice(re.split("[\t,;|]", line), options),
            f"{options.name}:{number}",
        )
    top = head[header.start if header.at is None else header.at][0]
    if number < top and not line.startswith(ASIDES):
        options.warn(f"{options.name}:{top}: The table starts here, under the title {line[:40]!r}.")
    while not header.names[-1].strip():
        header.names.pop()
    return header, f"{options.name}:{top}"


def _columns(header: Header, options: FileOptions, place: str) -> Columns:
    """A path into a cell counts as a further column."""
    names = header.names
    paths = [p for p in named_paths(options) if first_key(p, names) and not key_like(p, names)]
    try:
        own = (
            replace(options, reading=options.reading.without_file())
            if header.at is None
            else options
        )
        columns = Columns.find([*names, *dict.fromkeys(paths)], own)
    except InputError as error:
        raise InputError(error.cause, place) from None
    assert columns is not None
    return columns


def _checked(cells: list[str], header: Header) -> list[str]:
    names = header.names
    if cells[: len(names)] == names and (len(names) > 1 or names == ["tree"]):
        raise InputError("the header is repeated here. Remove this row.")
    if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
        raise InputError(
            f"the row has {len(cells)} cells but the table has {len(names)} columns. "
            f"Put quotation marks round a cell that holds {header.delimiter!r}."
        )
    return cells[: len(names)]


def _read_node_table(
    head: list[Line], lines: Iterator[Line], options: FileOptions
) -> Iterator[Entry]:
    header, top = _header(head, replace(options, columns=options.asked("nodes")))
    name, names = options.name, header.names
    if twice := next((cell for cell in names if cell and names.count(cell) > 1), None):
        raise InputError(f"two columns are called {twice!r}. Rename one.", top)

    def node(cells: list[str]) -> Any:
        # A column without a name is a data frame's row numbers.
        pairs = zip(names, _checked(cells, header), strict=True)
        return {column: cell_value(cell) for column, cell in pairs if column}

    rows = read_rows(
        itertools.islice(lines, header.start, None), header.delimiter, len(names), name
    )
    placed = ((f"{name}:{n}", attempt("", node, row)) for n, row in rows if "".join(row).strip())
    return read_nodes(placed, options, typed=False)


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


def _has_whole_trees(head: list[Line], options: FileOptions) -> bool:
    if options.columns or find_header(head, replace(options, columns=options.reading.nodes)):
        return bool(options.columns)
    return bool(find_header(head, replace(options, columns=("tree",))))


def read_table(lines: Iterable[Line], options: FileOptions) -> Iterator[Entry]:
    """Yields an example per row."""
    name, (head, lines) = options.name, peeked(lines)
    if options.nodes or (options.reading.nodes and not _has_whole_trees(head, options)):
        yield from _read_node_table(head, lines, options)
        return
    header, top = _header(head, options)
    (_, start, delimiter, names), columns = header, _columns(header, options, top)
    if not options.wanted_columns and (link := next(filter(_PARENT.fullmatch, names), None)):
        options.warn(
            f"{top}: Warning: each row is read as an example of its own. If {link!r} joins the "
            "rows into trees, give --nodes TREE,NODE,PARENT."
        )
    rows = read_rows(itertools.islice(lines, start, None), delimiter, len(names), name)
    # A lone column's `""` is a row without its text, where a line of delimiters is padding.
    rows = (row for row in rows if any(map(str.strip, row[1])) or len(row[1]) == len(names) == 1)
    annotators = [i for i, cell in enumerate(names) if _ANNOTATOR.fullmatch(plain(cell))]
    last = (
        [plain(cell) for cell in names[annotators[0] + len(annotators) :]] if annotators else None
    )
    if last in ([], ["goldlabel"]) and "goldlabel" in map(plain, names):
        rows = ((number, _with_annotators(cells, names, annotators[0])) for number, cells in rows)

    def wide(cells: list[str]) -> Any:
        cells = _checked(cells, header)
        if len(columns.header) == len(names):
            return cells
        row = widened(dict(zip(names, cells, strict=True)), options)
        return [row.get(column) for column in columns.header]

    def build(cells: list[str], place: str) -> Entry:
        row = dict(zip(columns.header, values := wide(cells), strict=True))
        entry = with_spans(columns.example(values, place), row, options)
        return with_extras(entry, row, options, typed=False)

    sample = list(itertools.islice(rows, _SAMPLE_ROWS))
    firsts = ((attempt("", wide, cells), cells) for _, cells in sample)
    columns.settle([row if isinstance(row, list) else cells for row, cells in firsts])
    for number, cells in itertools.chain(sample, rows):
        yield attempt(f"{name}:{number}", build, cells, f"{name}:{number}")
