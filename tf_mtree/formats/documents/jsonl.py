"""JSON: a value on each line, an array of examples, or values that span lines."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.indexed import is_indexed
from tf_mtree.formats.documents.objects import MOST_LISTS, STRING, decoded
from tf_mtree.formats.documents.records import Records
from tf_mtree.formats.entries import Entry, attempt, too_many_nodes
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.source import Line, peeked, whole_text
from tf_mtree.formats.tables.nodes import are_nodes, read_nodes

# JSON allows these as they are, but terminals obey them and some readers split lines at them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SPACE = re.compile(r"\s*")
_SCALAR = re.compile(rf'{STRING}|[^\s,\[\]{{}}"]++')
_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{STRING})*+(?:([\[{{])|[\]}}]|\Z)')
# An array of examples starts with an object, wrapped or not, or a sentence. Others are trees.
_EXAMPLES = re.compile(r'\s*\[\s*(?:[{\]]|\[\s*\{|"[^" ]* )')
_INDICES = re.compile(r'\s*\[\s*\{[^{}]*"children":\s*\[\s*\d')


def json_line(value: Any) -> str:
    """JSON on one line that is safe to print."""
    return _UNSAFE.sub(lambda c: f"\\u{ord(c[0]):04x}", json.dumps(value, ensure_ascii=False))


def _end(text: str, at: int, place: str) -> int:
    """Where the value that starts `at` ends. If it never does, that is past the text's end."""
    if scalar := _SCALAR.match(text, at):
        return scalar.end()
    depth = 0
    for count, mark in enumerate(_TO_BRACKET.finditer(text, at)):
        if count > 2 * MOST_LISTS:
            raise too_many_nodes(place)
        depth += 1 if mark[1] else -mark[0].endswith(("]", "}"))
        if depth <= 0:
            return mark.end()
    return len(text) + 1


def _spanning(text: str, name: str, in_array: bool) -> Iterator[Line]:
    """The items of an array, or values one after another, each with its own line."""
    number, counted = 1, 0

    def skip(at: int, mark: str = "") -> int:
        """Steps over `mark` and the space after it."""
        if not text.startswith(mark, at):
            place = f"{name}:{text.count(chr(10), 0, min(at, len(text) - 1)) + 1}"
            raise InputError(f"this is not valid JSON (Expecting {mark!r}). Mend it.", place)
        return space.end() if (space := _SPACE.match(text, at + len(mark))) else at

    at = skip(0)
    while at < len(text):
        at = skip(at, "[") if in_array else at
        while not (in_array and text.startswith("]", at)):
            number, counted = number + text.count("\n", counted, at), at
            end = min(_end(text, at, f"{name}:{number}"), len(text))
            yield number, text[at:end].rstrip()
            at = skip(end)
            if not in_array or text.startswith("]", at):
                break
            at = skip(at, ",")
        at = skip(at, "]") if in_array else at


def _texts(lines: Iterable[Line], name: str, children: str | None) -> Iterator[Line]:
    """The text of each value."""
    head, lines = peeked(lines)
    filled = [(f"{name}:{number}", text.rstrip()) for number, text in head if text.strip()]
    whole = (text for place, text in filled if _end(text, 0, place) == len(text))
    if filled and filled[0][1].lstrip().startswith("["):
        in_lines = len(filled) > 1 and next(whole, None) == filled[0][1]
    else:  # The first line may be broken, or be the `{` of an indented object.
        in_lines = all(text.startswith('{"') for _, text in filled)
        in_lines = in_lines or any(text.startswith('{"') for text in whole)
    if in_lines:
        return (line for line in lines if line[1].strip())
    text = whole_text(lines, name)
    with contextlib.suppress(InputError):
        if _INDICES.match(text) and is_indexed(decoded(text), strictly=True):
            return _spanning(text, name, False)
        counts = children and re.match(rf'\s*\[\s*{{[^{{}}]*"{re.escape(children)}":\s*\d', text)
        if counts:  # The array is one tree's nodes in pre-order.
            return _spanning(text, name, False)
    return _spanning(text, name, bool(_EXAMPLES.match(text)))


def read_json(lines: Iterable[Line], options: FileOptions) -> Iterator[Entry]:
    """Yields an example for each value."""
    name = options.name
    head, texts = peeked(_texts(lines, name, options.asked("children")))

    def value_of(number: int, text: str) -> Any:
        return attempt(f"{name}:{number}", decoded, text, name, number)

    sample = [value_of(*line) for line in head]
    if are_nodes(sample, options):
        yield from read_nodes(((f"{name}:{n}", value_of(n, text)) for n, text in texts), options)
        return
    records = Records([value for value in sample if not isinstance(value, InputError)], options)
    for count, (number, text) in enumerate(texts):
        value = sample[count] if count < len(sample) else value_of(number, text)
        for item in records.unwrapped(value):
            place, is_bad = f"{name}:{number}", isinstance(item, InputError)
            yield item if is_bad else attempt(place, records.example, item, place)
