"""CSV and TSV files."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Options, assemble, attempt, label_from_text
from tf_mtree.formats.source import Line
from tf_mtree.formats.tables.columns import Columns, cell_input, holds_trees, plain
from tf_mtree.formats.tables.header import HEADER_LINES, Header, find_header
from tf_mtree.formats.tables.rows import read_rows

_SAMPLE_ROWS = 20
_ANNOTATOR = re.compile(r"label\d")
INFERENCE_LABELS = {"entailment", "neutral", "contradiction"}


def _header(head: list[Line], options: Options) -> tuple[Header, Columns]:
    if not (header := find_header(head, options)):
        number, line = next((line for line in head if line[1].strip()), (1, ""))
        wanted = " and ".join(options.columns) or "a `tree` or `text` column, or two for pairs"
        raise InputError(
            f"no header with {wanted} was found; the first row is {line[:60]!r}. "
            "Add a header row, or name the columns with --column and --label-column.",
            f"{options.name}:{number}",
        )
    while not header.names[-1].strip():
        header.names.pop()
    if header.at is None:
        options = dataclasses.replace(options, label_column=None)
    try:
        columns = Columns.find(header.names, options)
    except InputError as error:
        raise InputError(error.cause, f"{options.name}:{head[header.at or 0][0]}") from None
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
    name, lines = options.name, iter(lines)
    head = list(itertools.islice(lines, HEADER_LINES))
    (_, start, delimiter, names), columns = _header(head, options)
    rows = read_rows(itertools.chain(head[start:], lines), delimiter, len(names), name)
    rows = (row for row in rows if any(map(str.strip, row[1])))
    annotators = [i for i, cell in enumerate(names) if _ANNOTATOR.fullmatch(plain(cell))]
    others = (
        [plain(cell) for cell in names[annotators[0] + len(annotators) :]] if annotators else None
    )
    if others in ([], ["goldlabel"]) and "goldlabel" in map(plain, names):
        rows = ((number, _with_annotators(cells, names, annotators[0])) for number, cells in rows)
    sample = list(itertools.islice(rows, _SAMPLE_ROWS))

    def sampled(column: int | None) -> list[str]:
        return [cells[column] for _, cells in sample if column is not None and column < len(cells)]

    trees = {i: holds_trees(names[i], sampled(i)) for i in columns.inputs}
    seen = {cell.strip().lower() for cell in sampled(columns.label)}
    is_gold = columns.label is not None and plain(names[columns.label]) == "goldlabel"
    # SNLI's mark for no agreement; elsewhere it is a class, as beside `+`.
    dash_is_none = bool(seen & INFERENCE_LABELS) or (
        is_gold and len(trees) == 2 and "+" not in seen
    )

    def build(cells: list[str], place: str) -> Entry:
        if cells[: len(names)] == names:
            raise InputError("the header is repeated here. Remove this row.")
        if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"the row has {len(cells)} cells but the table has {len(names)} columns. "
                f"Put quotation marks round a cell that holds {delimiter!r}."
            )
        sides = [cell_input(cells[i], is_tree, names[i]) for i, is_tree in trees.items()]
        label = None if columns.label is None else label_from_text(cells[columns.label])
        id = None if columns.id is None else cells[columns.id].strip() or None
        return assemble(sides, None if dash_is_none and label == "-" else label, id, place)

    for number, cells in itertools.chain(sample, rows):
        yield attempt(f"{name}:{number}", build, cells, f"{name}:{number}")
