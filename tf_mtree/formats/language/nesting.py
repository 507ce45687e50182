"""Cuts a stream of lines into its outermost brackets, for bracketed trees and AMR alike."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import too_many_nodes
from tf_mtree.formats.labels import note_comment
from tf_mtree.formats.source import MAX_LINE, Line
from tf_mtree.trees.foreign import other_notation
from tf_mtree.trees.tree import MAX_NODES


class Chunk(NamedTuple):
    """One outermost bracket with all it holds, or a line without brackets."""

    line: int
    text: str
    depth: int
    notes: dict[str, str]


def _unclosed(depth: int, place: str) -> InputError:
    cause = (
        f"{depth} of this tree's brackets are never closed. Add the missing `)`, "
        "and indent the lines that continue a tree."
    )
    return InputError(cause, place)


def _outside(stray: str, before: Chunk | None, place: str) -> InputError:
    cause = other_notation(before.text + stray if before else stray)
    cause = cause or f"{stray[:20]!r} stands outside the tree. Remove it, or check the brackets."
    return InputError(cause, place)


def chunks(
    lines: Iterable[Line], name: str, marks: re.Pattern[str]
) -> Iterator[Chunk | InputError]:
    """Yields the chunks. `marks` matches brackets, and whatever may hide one.

    A `(` in the first column always starts a chunk, so one missing `)` spoils one chunk only.
    """
    held: list[str] = []
    notes: dict[str, str] = {}
    first = depth = deepest = size = opened = 0
    refused = False  # A chunk is refused where it passes the limit, and the rest is skipped.
    for number, line in lines:
        if depth and line.startswith("("):
            if not refused:
                yield _unclosed(depth, f"{name}:{first}")
            depth, notes = 0, {}
        bare = line.strip()
        if not depth and bare.startswith("#") and bare != "#":
            note_comment(bare, notes)
            continue
        if not depth and not bare.startswith(("(", ")")):
            if bare:
                yield Chunk(number, bare, 0, notes)
                notes = {}
            continue
        start, stray, last = 0, "", None
        for mark in marks.finditer(line):
            found = mark[0]
            if not depth:
                stray = line[start : mark.start()].strip() or ("" if found[0] in "(#" else found)
                if stray:
                    break
                if last:
                    yield last
                start, first, held, last, refused = mark.start(), number, [], None, False
                deepest = size = opened = 0
                if found != "(":
                    start = len(line)  # A comment, to the end of the line.
            if found == "(":
                depth += 1
                if depth > deepest:
                    deepest = depth
                if (opened := opened + 1) > MAX_NODES and not refused:
                    refused = True
                    yield too_many_nodes(f"{name}:{first}")
            elif found == ")":
                depth -= 1
                if not depth:
                    if not refused:
                        text = "\n".join([*held, line[start : mark.end()]])
                        last = Chunk(first, text, deepest, notes)
                    start, notes = mark.end(), {}
        if stray := stray or ("" if depth else line[start:].strip()):
            yield _outside(stray, last, f"{name}:{number}")
        elif last:
            yield last
        elif depth and not refused:
            held.append(line[start:])
            if (size := size + len(line)) > MAX_LINE:
                cause = f"the tree has over {MAX_LINE:,} characters, the limit. Is a `)` missing?"
                raise InputError(cause, f"{name}:{first}")
            if refused := len(held) > MAX_NODES:
                cause = f"the tree has over {MAX_NODES:,} lines, the limit. Split it."
                yield InputError(cause, f"{name}:{first}")
    if depth and not refused:
        yield _unclosed(depth, f"{name}:{first}")
