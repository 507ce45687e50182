"""CoNLL-U and CoNLL-X."""

import re
from collections.abc import Iterable, Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Options, attempt, note_comment, noted
from tf_mtree.formats.source import Line
from tf_mtree.trees.structure import NodeError
from tf_mtree.trees.tree import MAX_NODES, Tree

_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # Multiword ranges and empty nodes.


def columns_of(line: str) -> list[str]:
    """A token line's columns. Some editors turn the tabs into spaces."""
    return line.split("\t") if "\t" in line else line.split()


def blocks(lines: Iterable[Line], name: str) -> Iterator[tuple[list[Line], dict[str, str]]]:
    """Yields each sentence's token lines, and what its comments say."""
    rows: list[Line] = []
    notes: dict[str, str] = {}
    for number, line in lines:
        start = line.lstrip()[:1]
        if start == "#":
            note_comment(line.lstrip(), notes)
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


def sentence_tree(rows: list[Line], notes: dict[str, str], name: str) -> Tree:
    """Builds the tree of one block."""
    numbers: list[int] = []
    tokens, tags, parents, relations = [], [], [], []
    for number, line in rows:
        columns = columns_of(line)
        index = columns[0].strip()
        if index != str(len(numbers) + 1):
            if _NOT_A_WORD.fullmatch(index):
                continue
            raise InputError(
                f"expected word {len(numbers) + 1}, but the ID is {index[:20]!r}. Number words "
                "from 1, and put a blank line between sentences.",
                f"{name}:{number}",
            )
        if len(columns) < 8 or any(extra.strip() for extra in columns[10:]):
            cause = f"the line has {len(columns)} columns. Give 10, separated by tabs."
            raise InputError(cause, f"{name}:{number}")
        head = columns[6].strip()
        if not (head.isascii() and head.isdigit() and len(head) < 10):
            cause = f"the head is {head[:20]!r}. Give a word's ID, or 0 for the root."
            raise InputError(cause, f"{name}:{number}")
        numbers.append(number)
        tokens.append(columns[1])
        tags.append(columns[3])
        parents.append(int(head) - 1)
        relations.append(columns[7].strip())
    try:
        return Tree(
            tokens,
            parents,
            relations,
            tags=None if set(tags) == {"_"} else tags,
            source=f"{name}:{rows[0][0]}",
            **noted(notes),
        )
    except NodeError as error:
        raise InputError(error.counted_from(1), f"{name}:{numbers[error.node]}") from None


def read_conllu(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    """Yields each sentence's basic dependency tree."""
    for rows, notes in blocks(lines, options.name):
        yield attempt(f"{options.name}:{rows[0][0]}", sentence_tree, rows, notes, options.name)
