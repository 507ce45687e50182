"""The spans that a row gives beside its input: as words, as `about`, or by their offsets."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Unparsed, each_tree
from tf_mtree.formats.marks import has_marks, with_phrases
from tf_mtree.formats.options import FileOptions, key_like
from tf_mtree.trees.fields import is_dropped
from tf_mtree.trees.tree import Example, Tree, trees_of

# They count a row's list of words from 0, and an end is the span's last word.
_TACRED = ("subj_start", "subj_end", "obj_start", "obj_end")
_OFFSET = re.compile(
    r"(?i)from|to|(?:subj|obj|subject|object|e[12]|head|tail|aspect|term|target"
    r"|(?:entity|span|arg)_?[12]?)[ _.-]?(?:start|end|begin|from|to|span|post|offsets?)"
)
_POSITIONS = re.compile(r"[\[( ]*+\d{1,6}(?:\.0)?(?:[, ]++\d{1,6})*+[\]) ]*+")


def is_offset(key: str) -> bool:
    """Whether a column has one of the usual names for where a span starts or ends."""
    return bool(_OFFSET.fullmatch(key))


def _is_marked(entry: Example | Unparsed) -> bool:
    sides = entry.sides if isinstance(entry, Unparsed) else trees_of(entry)
    return any(has_marks(side) if isinstance(side, str) else side.about for side in sides)


def _phrase(row: Mapping[str, Any], name: str) -> str:
    """The words in a column of `--about`, which may be a list."""
    if (key := key_like(name, map(str, row))) is None:
        cause = f"there is no {name!r} here, which --about names."
        raise InputError(f"{cause} Give the marked words under it, or mark them in the text.")
    words = row[key] if isinstance(row[key], list) else [row[key]]
    phrase = " ".join(map(str, words)).strip()
    if not (phrase and all(isinstance(word, str | int) for word in words)):
        raise InputError(f"{key!r} holds no words. Give those that the question is about.")
    return phrase


def _by_offsets(entry: Entry, row: Mapping[str, Any], keys: list[str]) -> Tree:
    """The tree with TACRED's two spans. Other offsets are refused, as they count in many ways."""
    ends: list[Any] = [row[key] if key in keys else None for key in _TACRED]
    if isinstance(entry, Tree) and "tokens" in row and all(type(end) is int for end in ends):
        if max(ends) >= len(entry):
            raise InputError(f"{', '.join(_TACRED)} count words. Use 0 to {len(entry) - 1}.")
        return entry.replace(about=[range(ends[at], ends[at + 1] + 1) for at in (0, 2)])
    drop = " ".join(f"--drop {key!r}" for key in keys)
    raise InputError(
        f"{keys[0]!r} seems to place a span, and it is not clear how it counts. Write <e1> and "
        "</e1> round the span in the text, name a column of its words with --about, or give the "
        f"tree's `about`. To ask about the whole input, give {drop}."
    )


def with_spans(entry: Entry, row: Mapping[str, Any], options: FileOptions) -> Entry:
    """An entry with the marks that its row gives, now or once it is parsed."""
    if isinstance(entry, InputError):
        return entry
    spans, names, drop = row.get("about"), options.asked("about"), options.asked("drop")
    if isinstance(spans, list) and spans and isinstance(spans[0], list):
        if not isinstance(entry, Tree):
            cause = "`about` counts the nodes of one tree, and this is raw text or a pair."
            raise InputError(f"{cause} Write <e1> and </e1> in the text, or give it to each tree.")
        entry = entry.replace(about=spans)
    named = [key for key in map(str, row) if is_offset(key) and not is_dropped(key, drop)]
    offsets = [key for key in named if options.find_marks and _POSITIONS.fullmatch(str(row[key]))]
    # After training, an input's own marks may stand in for the columns.
    has_column = options.about or any(key_like(name, map(str, row)) for name in names)
    if not has_column and (not (names or offsets) or _is_marked(entry)):
        return entry
    if not names:
        return _by_offsets(entry, row, offsets)
    phrases = tuple(_phrase(row, name) for name in names)
    if isinstance(entry, Unparsed):
        return replace(entry, about=phrases)
    return each_tree(entry, lambda tree: with_phrases(tree, phrases))
