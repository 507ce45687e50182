"""Dependency trees with a word on each line: CoNLL-U and its relatives."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Options, attempt, join_roots, note_comment, noted
from tf_mtree.formats.language.dialects import (
    CONLLU,
    NOT_A_WORD,
    Dialect,
    best_dialect,
    columns_of,
    declared,
    is_index,
)
from tf_mtree.formats.source import Line
from tf_mtree.trees.structure import NodeError
from tf_mtree.trees.tree import MAX_NODES, Tree

log = logging.getLogger(__name__)

_HEAD_LINES = 100
_COLUMNS = "global.columns"


def blocks(
    lines: Iterable[Line], name: str, dialect: Dialect = CONLLU
) -> Iterator[tuple[list[Line], dict[str, str]]]:
    """Yields each sentence's token lines, and what its comments say."""
    rows: list[Line] = []
    notes: dict[str, str] = {}
    for number, line in lines:
        start = line.lstrip()[:1]
        # Where no ID comes first, a line may start with the word `#`.
        if start == "#" and ("id" in dialect.places or not dialect.fits(columns_of(line))):
            note_comment(line.lstrip(), notes)
            try:
                dialect = declared(notes[_COLUMNS]) if _COLUMNS in notes else dialect
            except InputError as error:
                raise InputError(error.cause, f"{name}:{number}") from None
        elif start:
            rows.append((number, line))
            if len(rows) > MAX_NODES:
                cause = f"the sentence has over {MAX_NODES:,} lines, the limit. Split it."
                raise InputError(cause, f"{name}:{rows[0][0]}")
        elif rows:
            yield rows, notes
            rows, notes = [], {}
    if rows:
        yield rows, notes


def _words(rows: list[Line], name: str, dialect: Dialect) -> tuple[list[int], list[list[str]]]:
    """The line number and the columns of each word."""
    numbers: list[int] = []
    words, at = [], dialect.places.get("id")
    for number, line in rows:
        cells, expected = columns_of(line), str(len(numbers) + 1)
        if at is not None and at < len(cells) and (index := cells[at].strip()) != expected:
            if NOT_A_WORD.fullmatch(index):
                continue
            raise InputError(
                f"expected word {expected}, but the ID is {index[:20]!r}. Number words "
                "from 1, and put a blank line between sentences.",
                f"{name}:{number}",
            )
        if len(cells) != dialect.most and not dialect.has_width(cells):
            wanted = dialect.most or f"{dialect.fewest} or more"
            cause = f"the line has {len(cells)} columns. Give {wanted}, separated by tabs."
            raise InputError(cause, f"{name}:{number}")
        numbers.append(number)
        words.append(cells)
    return numbers, words


def sentence_tree(
    rows: list[Line],
    notes: dict[str, str],
    name: str,
    dialect: Dialect = CONLLU,
    predicted: str | None = None,
) -> Tree:
    """Builds the tree of one block. The column `predicted` gives node labels, and nothing else."""
    numbers, words = _words(rows, name, dialect)

    def given(column: str | None) -> list[str] | None:
        if column is None or column == predicted or column not in dialect.places:
            return None
        return [value.strip() for value in dialect.values(words, column)]

    heads = given("head") or []
    for number, head in zip(numbers, heads, strict=True):
        if not is_index(head):
            cause = f"the head is {head[:20]!r}. Give a word's ID, or 0 for the root."
            raise InputError(cause, f"{name}:{number}")
    tokens, parents = dialect.values(words, "form"), [int(head) - 1 for head in heads]
    relations, tags = given("deprel"), given(dialect.tag)
    tags = None if set(tags or "_") == {"_"} else tags
    details: dict[str, Any] = noted(notes)
    labels: list[str | None] | None = None
    if predicted:
        # To have no features is something to predict.
        blanks = ("",) if predicted in ("feats", "misc") else ("", "_")
        values = map(str.strip, dialect.values(words, predicted))
        labels, details["label"] = [None if v in blanks else v for v in values], None
    if parents:
        join_roots(parents, (tokens, ""), (relations, "root"), (tags, ""), (labels, None))
    try:
        source = f"{name}:{rows[0][0]}"
        return Tree(
            tokens, parents, relations, tags=tags, node_labels=labels, source=source, **details
        )
    except NodeError as error:
        raise InputError(error.counted_from(1), f"{name}:{numbers[error.node]}") from None


def read_conllu(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    """Yields each sentence's basic dependency tree."""
    name, lines, wanted = options.name, iter(lines), options.label_column
    head = list(itertools.islice(lines, _HEAD_LINES))
    dialect, _ = best_dialect([line for _, line in head])
    for count, (rows, notes) in enumerate(blocks(itertools.chain(head, lines), name, dialect)):
        place = f"{name}:{rows[0][0]}"
        dialect = declared(notes[_COLUMNS]) if _COLUMNS in notes else dialect
        predicted = dialect.column(wanted) if wanted else None
        if predicted in ("id", "form", "head"):
            cause = f"the tree is made of {predicted.upper()}. Give --label-column another column."
            raise InputError(cause, place)
        if wanted and not predicted:
            if wanted.lower() in notes:
                notes["label"] = notes[wanted.lower()]
            elif not count and "label" not in notes and wanted != "label":
                others = ", ".join(n for n in dialect.places if n not in ("id", "form", "head"))
                log.warning(f"{place}: Warning: there is no column {wanted!r}, only {others}.")
        yield attempt(place, sentence_tree, rows, notes, name, dialect, predicted)
