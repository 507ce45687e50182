"""Cuts a stream of lines into its outermost brackets, for bracketed trees and AMR alike."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import note_comment
from tf_mtree.formats.source import MAX_LINE, Line


class Chunk(NamedTuple):
    """One outermost bracket with all it holds, or a line without brackets."""

    line: int
    text: str
    depth: int
    notes: dict[str, str]


def chunks(
    lines: Iterable[Line], name: str, marks: re.Pattern[str]
) -> Iterator[Chunk | InputError]:
    """Yields the chunks. `marks` matches brackets, and whatever may hide one.

    A `(` in the first column always starts a chunk, so one missing `)` spoils one chunk only.
    """
    held: list[str] = []
    notes: dict[str, str] = {}
    first = depth = deepest = size = 0

    def unclosed() -> InputError:
        cause = (
            f"{depth} of this tree's brackets are never closed. Add the missing `)`, "
            "and indent the lines that continue a tree."
        )
        return InputError(cause, f"{name}:{first}")

    for number, line in lines:
        if depth and line.startswith("("):
            yield unclosed()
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
        start, done, stray = 0, [], ""
        for mark in marks.finditer(line):
            found = mark[0]
            if not depth:
                stray = line[start : mark.start()].strip() or ("" if found[0] in "(#" else found)
                if stray:
                    break
                start, first, held, deepest, size = mark.start(), number, [], 0, 0
                if found != "(":
                    start = len(line)  # A comment, to the end of the line.
            if found == "(":
                depth += 1
                if depth > deepest:
                    deepest = depth
            elif found == ")":
                depth -= 1
                if not depth:
                    text = "\n".join([*held, line[start : mark.end()]])
                    done.append(Chunk(first, text, deepest, notes))
                    start, notes = mark.end(), {}
        if stray := stray or ("" if depth else line[start:].strip()):
            cause = f"{stray[:20]!r} stands outside the tree. Remove it, or check the brackets."
            yield from done[:-1]
            yield InputError(cause, f"{name}:{number}")
            continue
        yield from done
        if depth:
            held.append(line[start:])
            if (size := size + len(line)) > MAX_LINE:
                cause = f"the tree has over {MAX_LINE:,} characters, the limit. Is a `)` missing?"
                raise InputError(cause, f"{name}:{first}")
    if depth:
        yield unclosed()
