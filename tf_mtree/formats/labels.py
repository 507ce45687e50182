"""Labels as people type them: numbers, sets, marks for a missing value, and comments."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Unparsed, changed, label_from_text
from tf_mtree.formats.options import FileOptions

_COMMENT = re.compile(r"#\s*(\w[\w. -]{0,99})=(.*)")
_AMR_COMMENT = re.compile(r"::([\w.-]+)[ \t]((?:(?!\s::).)*)")
MISSING = re.compile(r"(?i)[#<]?n[/.]?a[.>]?|-?nan|null|none|nil|\\N|--|[-–—?.]|#[A-Z/0]+[!?]")
_NUMERIC = re.compile(r"(?i)[-+−]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?|true|false")
_AHEAD = 1000
_MINUS_ONE = "-1 beside 0, 1 and 2 is read as no label. If it is a class, write it as -1.0."


def label_of(value: Any, options: FileOptions, typed: bool = False) -> Any:
    """The label in a cell, or in a value of JSON or Parquet, which is `typed`."""
    if isinstance(value, float) and math.isnan(value):  # As data frames write a missing number.
        return None
    if isinstance(value, list):
        return [item.strip() if isinstance(item, str) else item for item in value]
    if not isinstance(value, str):
        return value
    if options.label_separator:
        parts = value.split(options.label_separator)
        return [label_from_text(part) for part in parts if part.strip()]
    return value.strip() or None if typed else label_from_text(value)


def without_missing(entries: Iterator[Entry], options: FileOptions) -> Iterator[Entry]:
    """Among numbers, `NA` and its like are no label. Among names they are names.

    Hugging Face numbers the classes of texts from 0, and writes -1 for none. Since -1, 0 and 1 are
    common classes too, only a -1 beside 0, 1, 2 and so on is taken so, and never in silence.
    """
    numeric: set[bool] = set()
    numbers: set[Any] = set()  # The other labels, until there are too many for classes.
    has_warned = False

    def is_mark(entry: Entry) -> bool:
        if (label := getattr(entry, "label", None)) is None:
            return False
        if isinstance(label, str) and MISSING.fullmatch(label) and label not in options.verbatim:
            return True
        numeric.add(type(label) in (int, float) or bool(_NUMERIC.fullmatch(str(label))))
        if (
            repr(label) == "-1"
            and isinstance(entry, Unparsed)
            and not options.reading.prefer_scores
        ):
            return True
        if len(numbers) < _AHEAD:
            numbers.add(str(label))
        return False

    for entry in entries:
        if not is_mark(entry):
            yield entry
            continue
        batch = [entry, *itertools.islice(entries, _AHEAD)]
        marks = list(map(is_mark, batch))
        while not numeric and (more := list(itertools.islice(entries, _AHEAD))):
            batch, marks = batch + more, marks + list(map(is_mark, more))
        are_classes = len(numbers) > 2 and numbers == {*map(str, range(len(numbers)))}
        for held, marked in zip(batch, marks, strict=True):
            if marked and isinstance(held, Unparsed) and held.label == -1:
                marked = are_classes
                if marked and not has_warned:
                    options.warn(f"{held.source}: Warning: {_MINUS_ONE}")
                    has_warned = True
            yield changed(held, label=None) if marked and numeric == {True} else held


def note_comment(line: str, notes: dict[str, str]) -> None:
    """Records `# label = pos` and `# ::label pos`, and ids and other keys alike."""
    pairs = [match.groups()] if (match := _COMMENT.match(line)) else _AMR_COMMENT.findall(line)
    notes.update((key.strip().lower(), value.strip()) for key, value in pairs)


def with_notes(entry: Entry, notes: dict[str, str], options: FileOptions) -> Entry:
    """An entry with the label and id that its comments give."""
    if isinstance(entry, InputError):
        return entry
    notes = {key.removeprefix("sent_"): value for key, value in notes.items()} | notes
    key = options.label_key(notes, is_other_kind=bool(options.reading.columns))
    label = label_of(notes.get(key or ""), options)
    label = entry.label if label is None and key == "label" else label
    return changed(entry, label=label, id=notes.get("id"))
