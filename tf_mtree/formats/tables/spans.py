"""The spans that a row gives beside its input: as words, as `about`, or by their offsets."""

import functools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Unparsed, each_tree
from tf_mtree.formats.marks import has_marks, with_phrases
from tf_mtree.formats.options import FileOptions, key_like, plain
from tf_mtree.trees.fields import is_dropped
from tf_mtree.trees.tree import Tree, trees_of

# They count a row's list of words from 0, and an end is the span's last word.
_TACRED = ("subj_start", "subj_end", "obj_start", "obj_end")
_OFFSET = re.compile(
    r"(?:subj|obj|subject|object|e[12]|head|tail|aspect|term|target|(?:entity|span|arg)[12]?)"
    r"(?:start|end|begin|from|to|span|post|offsets?)"
)


@functools.lru_cache(maxsize=4096)
def is_offset(key: str) -> bool:
    """Whether a column has one of the usual names for where a span starts or ends."""
    return bool(_OFFSET.fullmatch(plain(key)))


def _is_marked(entry: Entry) -> bool:
    sides = entry.sides if isinstance(entry, Unparsed) else trees_of(entry)  # type: ignore[arg-type]
    return any(has_marks(side) if isinstance(side, str) else side.about for side in sides)


def _phrases(row: Mapping[str, Any], names: tuple[str, ...]) -> tuple[str, ...]:
    """The words in the columns of `--about`."""
    phrases = []
    for name in names:
        if (key := key_like(name, map(str, row))) is None:
            cause = f"there is no {name!r} here, which --about names."
            raise InputError(f"{cause} Give the marked words under it, or mark them in the text.")
        words = row[key] if isinstance(row[key], list) else [row[key]]
        if (
            not all(isinstance(word, str | int) for word in words)
            or not "".join(map(str, words)).strip()
        ):
            raise InputError(f"{key!r} holds no words. Give those that the question is about.")
        phrases.append(" ".join(map(str, words)))
    return tuple(phrases)


def _by_offsets(entry: Entry, row: Mapping[str, Any], keys: list[str]) -> Tree:
    """The tree with TACRED's two spans. Other offsets can count in many ways, so are refused."""
    ends = [row[key] if key in keys else None for key in _TACRED]
    if isinstance(entry, Tree) and "tokens" in row and all(type(end) is int for end in ends):
        if not all(0 <= end < len(entry) for end in ends):  # type: ignore[operator]
            raise InputError(f"{', '.join(_TACRED)} count words. Use 0 to {len(entry) - 1}.")
        return entry.replace(about=[range(ends[at], ends[at + 1] + 1) for at in (0, 2)])  # type: ignore[arg-type, operator]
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
    names = options.asked("about")
    if options.about or any(key_like(name, map(str, row)) for name in names):
        phrases = _phrases(row, names)
        if isinstance(entry, Unparsed):
            return replace(entry, about=phrases)
        return each_tree(entry, lambda tree: with_phrases(tree, phrases))
    if not options.find_marks:
        return entry
    spans, drop = row.get("about"), options.asked("drop")
    gives_nodes = isinstance(spans, list) and spans and isinstance(spans[0], list)
    offsets = [key for key in map(str, row) if is_offset(key) and not is_dropped(key, drop)]
    if not (names or gives_nodes or offsets) or _is_marked(entry):
        return entry
    if gives_nodes and not isinstance(entry, Tree):
        cause = "`about` counts the nodes of one tree, and this is raw text or a pair."
        raise InputError(f"{cause} Write <e1> and </e1> in the text, or give it to each tree.")
    if gives_nodes:
        return entry.replace(about=spans)  # type: ignore[union-attr]
    if names:
        _phrases(row, names)  # It refuses the row, which lacks the columns of training.
    return _by_offsets(entry, row, offsets)
