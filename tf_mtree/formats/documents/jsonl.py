"""JSON: a value on each line, an array of examples, or values that span lines."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.objects import (
    is_nested,
    nested_example,
    object_example,
)
from tf_mtree.formats.entries import Entry, Options, attempt
from tf_mtree.formats.source import Line, whole_text
from tf_mtree.formats.tables.columns import is_bracketed

_HEAD_LINES = 30
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# JSON allows these as they are, but terminals obey them and some readers split lines at them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SPACE = re.compile(r"\s*")
# An array of examples starts with an object or with a sentence; any other array is a tree.
_EXAMPLES = re.compile(r'\s*\[\s*(?:[{\]]|"[^" ]* )')
_DECODER = json.JSONDecoder()

_Value = tuple[int, Any]  # A line number, and what starts there or the error in its place.


def json_line(value: Any) -> str:
    """JSON on one line that is safe to print."""
    return _UNSAFE.sub(lambda c: f"\\u{ord(c[0]):04x}", json.dumps(value, ensure_ascii=False))


def _invalid(error: Exception) -> InputError:
    if isinstance(error, RecursionError):
        return InputError("the JSON nests too deep. Give the tree as `tokens` and `parents`.")
    return InputError(f"this is not valid JSON ({getattr(error, 'msg', 'too large')}). Mend it.")


def _checked(value: Any, text: str) -> Any:
    try:
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return InputError("a string holds half of a character. Mend its \\u escape.")
    return value


def _line_value(line: str) -> Any:
    try:
        return _checked(json.loads(line), line)
    except (ValueError, RecursionError) as error:
        return _invalid(error)


def _spanning_values(text: str, name: str, in_array: bool) -> Iterator[_Value]:
    """The items of an array, or values one after another, each with its own line."""
    number, counted = 1, 0

    def skip(at: int, mark: str = "") -> int:
        """Steps over `mark` and the space after it."""
        if not text.startswith(mark, at):
            raise json.JSONDecodeError(f"Expecting {mark!r}", text, at)
        return space.end() if (space := _SPACE.match(text, at + len(mark))) else at

    try:
        at = skip(0)
        while at < len(text):
            at = skip(at, "[") if in_array else at
            while not (in_array and text.startswith("]", at)):
                number, counted = number + text.count("\n", counted, at), at
                value, end = _DECODER.raw_decode(text, at)
                yield number, _checked(value, text[at:end])
                at = skip(end)
                if not in_array or text.startswith("]", at):
                    break
                at = skip(at, ",")
            at = skip(at, "]") if in_array else at
    except (ValueError, RecursionError) as error:
        line = min(getattr(error, "lineno", number), text.count("\n"))
        raise InputError(_invalid(error).cause, f"{name}:{line}") from None


def _as_row(item: Any) -> Any:
    if isinstance(item, str):
        return {"tree" if is_bracketed(item.strip()) else "text": item}
    return item


def _values(lines: Iterator[Line], name: str) -> Iterator[_Value]:
    head = list(itertools.islice(lines, _HEAD_LINES))
    lines, texts = itertools.chain(head, lines), [line for _, line in head if line.strip()]
    start = "\n".join(text[:1000] for text in texts[:3])
    if start.lstrip().startswith("["):
        rows = len(texts) > 1 and isinstance(_line_value(texts[0]), list)
        in_array = not rows and bool(_EXAMPLES.match(start))
    else:
        # The first line may be broken, or be the `{` of an indented object.
        unindented = (text for at, text in enumerate(texts) if not at or text.startswith("{"))
        rows = any(isinstance(_line_value(text), dict) for text in unindented)
        rows, in_array = rows or all(text.startswith('{"') for text in texts), False
    if rows:
        return ((number, _line_value(line)) for number, line in lines if line.strip())
    values = _spanning_values(whole_text(lines, name), name, in_array)
    return ((number, _as_row(value) if in_array else value) for number, value in values)


def read_json(lines: Iterable[Line], options: Options, all_nested: bool = False) -> Iterator[Entry]:
    """Yields an example for each value."""
    # The first example decides, so that a lone leaf is a tree among trees, and a fault among rows.
    nested = True if all_nested else None

    def build(value: Any, place: str) -> Entry:
        nonlocal nested
        if isinstance(value, InputError):
            raise value
        if nested is None:
            nested = is_nested(value, options)
        return (nested_example if nested else object_example)(value, place, options)

    for number, value in _values(iter(lines), options.name):
        place = f"{options.name}:{number}"
        yield attempt(place, build, value, place)
