"""What readers yield, and the steps that they share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.trees.tree import Example, Label, Pair, Tree

_NUMBER = re.compile(r"-?\d{1,15}([.,]\d{1,15})?", re.ASCII)
_COMMENT = re.compile(r"#\s*(label|sent_id|id|text)\s*=(.*)", re.IGNORECASE)
_AMR_COMMENT = re.compile(r"::(label|id)[ \t]((?:(?!\s::).)*)")


@dataclass(frozen=True)
class Options:
    """What a reader may need besides its lines; see `read`."""

    name: str
    columns: Sequence[str] = ()
    label_column: str | None = None
    prefer_scores: bool = False
    variables: Sequence[str] | None = None  # Of logic formulas.


@dataclass(frozen=True)
class Unparsed:
    """An example of which at least one side is still raw text."""

    sides: tuple[str | Tree, ...]
    label: Label | None
    id: str | int | None
    source: str


# An error in place of an example spoils that example alone, so it can be skipped.
Entry = Example | Unparsed | InputError


def attempt(place: str, build: Callable[..., Entry], *arguments: Any) -> Entry:
    """Returns what `build` does, or its error with a place."""
    try:
        return build(*arguments)
    except InputError as error:
        return error if error.place else InputError(error.cause, place)


def assemble(sides: Sequence[str | Tree], label: Any, id: Any, source: str) -> Example | Unparsed:
    """One or two trees or sentences as an example. A single tree keeps its own label and id."""
    trees = [side for side in sides if isinstance(side, Tree)]
    if len(trees) < len(sides):
        return Unparsed(tuple(sides), label, id, source)
    if len(trees) == 2:
        return Pair(trees[0], trees[1], label, id, source)
    changes = {"label": label, "id": id}
    return trees[0].replace(source=source, **{k: v for k, v in changes.items() if v is not None})


def label_from_text(text: str) -> Label | None:
    """A label as typed: a number if that loses nothing, else the text itself."""
    text = text.strip()
    if match := _NUMBER.fullmatch(text):
        pointed = text.replace(",", ".")
        number = float(pointed) if match[1] else int(text)
        maybe_thousands = "," in text and len(match[1]) == 4
        if str(number) == pointed and not maybe_thousands:
            return number
    return text or None


def note_comment(line: str, notes: dict[str, str]) -> None:
    """Records `# label = pos` and `# ::label pos`, and ids and texts alike."""
    if match := _COMMENT.match(line):
        notes[match[1].lower().removeprefix("sent_")] = match[2].strip()
    else:
        notes.update((key, value.strip()) for key, value in _AMR_COMMENT.findall(line))


def noted(notes: dict[str, str]) -> dict[str, Any]:
    """The `label` and `id` arguments that comments gave."""
    return {"label": label_from_text(notes.get("label", "")), "id": notes.get("id")}
