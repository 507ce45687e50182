"""Dependency trees with a word on each line: CoNLL-U and its relatives."""

from collections.abc import Iterable, Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, attempt, join_roots
from tf_mtree.formats.labels import note_comment, with_notes
from tf_mtree.formats.language.dialects import (
    CONLLU,
    NOT_A_WORD,
    Dialect,
    best_dialect,
    columns_of,
    declared,
    is_conll,
    is_index,
)
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.source import Line, peeked
from tf_mtree.trees.structure import NodeError
from tf_mtree.trees.tree import MAX_NODES, Tree

_COLUMNS = "global.columns"
_STRUCTURE = {"id", "form", "head"}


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
    labels: list[str | None] | None = None
    if predicted:
        # To have no features is something to predict.
        blanks = ("",) if predicted in ("feats", "misc") else ("", "_")
        values = map(str.strip, dialect.values(words, predicted))
        labels = [None if value in blanks else value for value in values]
    if parents:
        join_roots(parents, (tokens, ""), (relations, "root"), (tags, ""), (labels, None))
    try:
        source, id = f"{name}:{rows[0][0]}", notes.get("sent_id", notes.get("id"))
        return Tree(tokens, parents, relations, tags=tags, node_labels=labels, source=source, id=id)
    except NodeError as error:
        raise InputError(error.counted_from(1), f"{name}:{numbers[error.node]}") from None


def read_conllu(lines: Iterable[Line], options: FileOptions) -> Iterator[Entry]:
    """Yields each sentence's basic dependency tree."""
    name, wanted = options.name, options.wanted_label
    if options.reading.columns and not options.label_column:
        wanted = None  # A table's `pos` or `tag` is not this file's.
    head, lines = peeked(lines)
    dialect, _ = best_dialect([line for _, line in head])
    for rows, notes in blocks(lines, name, dialect):
        place = f"{name}:{rows[0][0]}"
        dialect = declared(notes[_COLUMNS]) if _COLUMNS in notes else dialect
        predicted = dialect.column(wanted) if wanted else None
        if predicted in _STRUCTURE:
            cause = f"the tree is made of {predicted.upper()}. Give --label-column another column."
            raise InputError(cause, place)
        tree = attempt(place, sentence_tree, rows, notes, name, dialect, predicted)
        if predicted:
            options.found["hidden"] = {dialect.tag: "tags", "deprel": "relations"}.get(predicted)
        elif options.label_column:  # So that the error for a misspelt name lists these too.
            notes = dict.fromkeys(sorted(dialect.places.keys() - _STRUCTURE), "") | notes
        yield tree if predicted else attempt(place, with_notes, tree, notes, options)


def conllu_tree(text: str, options: FileOptions) -> Tree | None:
    """The tree of a text that is one sentence's lines; `None` for any other text."""
    if "\t" not in text or not is_conll(lines := text.splitlines()):
        return None
    tree, *others = read_conllu(enumerate(lines, 1), options)
    if others or not isinstance(tree, Tree):
        raise InputError(getattr(tree, "cause", "these are several sentences. Give one at a time."))
    return tree
