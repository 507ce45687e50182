"""What readers yield, and the steps that they share."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.marks import with_phrases
from tf_mtree.trees.nested_records import with_context
from tf_mtree.trees.tree import MAX_NODES, Example, Label, Pair, Tree

_NUMBER = re.compile(r"-?\d{1,15}([.,]\d{1,15})?", re.ASCII)


@dataclass(frozen=True)
class Unparsed:
    """An example of which at least one side is still raw text."""

    sides: tuple[str | Tree, ...]
    label: Any
    id: str | int | None
    source: str
    group: str | int | None = None
    context: Mapping[str, Any] | None = None
    about: tuple[str, ...] = ()  # The words of each span, to be found once it is parsed.
    notation: str | None = None  # The parser that its column's name calls for.

    @property
    def texts(self) -> list[str]:
        """The sides that are still raw text."""
        return [side for side in self.sides if isinstance(side, str)]


# An error in place of an example spoils that example alone, so it can be skipped.
Entry = Example | Unparsed | InputError


def attempt(place: str, build: Callable[..., Entry], *arguments: Any) -> Entry:
    """Returns what `build` does, or its error with a place."""
    try:
        return build(*arguments)
    except InputError as error:
        return error if error.place else InputError(error.cause, place)


def changed(entry: Entry, **changes: Any) -> Entry:
    """An entry with another label, id or group."""
    if isinstance(entry, InputError) or all(getattr(entry, k) is v for k, v in changes.items()):
        return entry
    return replace(entry, **changes) if isinstance(entry, Unparsed) else entry.replace(**changes)


def each_tree(example: Example, change: Callable[[Tree], Tree]) -> Example:
    """An example whose one or two trees have been through `change`."""
    if isinstance(example, Tree):
        return change(example)
    a, b = change(example.a), change(example.b)
    return example if a is example.a and b is example.b else example.replace(a=a, b=b)


def in_context(entry: Entry, context: Mapping[str, Any] | None) -> Entry:
    """An entry whose every node has these fields, now or once it is parsed."""
    if not context or isinstance(entry, InputError):
        return entry
    if isinstance(entry, Unparsed):
        return replace(entry, context=context)
    return each_tree(entry, lambda tree: with_context(tree, context))


def too_many_nodes(place: str = "") -> InputError:
    """The error for a tree that is refused before it is built."""
    return InputError(f"the tree has over {MAX_NODES:,} nodes, the limit. Split it.", place)


def join_roots(parents: list[int], *columns: tuple[list[Any] | None, Any]) -> None:
    """Puts several roots under a new last node. Each column comes with that node's value."""
    if parents.count(-1) > 1 and max(parents) < len(parents):
        parents[:] = [len(parents) if parent == -1 else parent for parent in parents] + [-1]
        for column, value in columns:
            if column:
                column.append(value)


def assemble(sides: Sequence[str | Tree], label: Any, id: Any, source: str) -> Example | Unparsed:
    """One or two trees or sentences as an example. A single tree keeps its own label and id."""
    trees = [side for side in sides if isinstance(side, Tree)]
    if len(trees) < len(sides):
        return Unparsed(tuple(sides), label, id, source)
    if len(trees) == 2:
        return Pair(trees[0], trees[1], label, id, source)
    changes = {"label": label, "id": id}
    return trees[0].replace(source=source, **{k: v for k, v in changes.items() if v is not None})


def filled_in(entry: Unparsed, trees: Mapping[str, Tree | InputError]) -> Entry:
    """An entry with the parse of each of its texts."""
    sides = []
    for side in entry.sides:
        if isinstance(tree := trees[side] if isinstance(side, str) else side, InputError):
            raise tree
        sides.append(with_phrases(tree, entry.about))
    example = assemble(sides, entry.label, entry.id, entry.source)
    return in_context(changed(example, group=entry.group), entry.context)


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
