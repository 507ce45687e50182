"""Dotted paths into a row's nested values, such as `plan.Plan`."""

from collections.abc import Iterable
from typing import Any

from tf_mtree.formats.documents.objects import decoded
from tf_mtree.formats.options import FileOptions, plain


def first_key(path: str, keys: Iterable[Any]) -> Any:
    """The key that a path starts with, or `None`. The longest wins, since a key may hold dots."""
    keys, steps = list(keys), path.split(".")
    loose = {plain(str(key)): key for key in keys}
    starts = (".".join(steps[:count]) for count in range(len(steps), 0, -1))
    return next((s if s in keys else loose[plain(s)] for s in starts if plain(s) in loose), None)


def _rest(path: str, key: Any) -> str:
    steps = path.split(".")
    ends = (n for n in range(len(steps), 0, -1) if plain(".".join(steps[:n])) == plain(str(key)))
    return ".".join(steps[next(ends) :])


def _taken(value: Any, path: str) -> tuple[Any, Any]:
    """What lies at `path`, and a copy of `value` without it. Raises `KeyError` if nothing does."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = decoded(value)
    if isinstance(value, list) and len(value) == 1 and not path[0].isdigit():
        value = value[0]  # PostgreSQL writes an array round each plan.
    items = dict(enumerate(value)) if isinstance(value, list) else value
    if not isinstance(items, dict) or (key := first_key(path, items)) is None:
        raise KeyError(path)
    left = value.copy()
    if rest := _rest(path, key):
        found, left[key] = _taken(value[key], rest)
        return found, left
    return left.pop(key), left


def named_paths(options: FileOptions) -> list[str]:
    """The label comes first, so that it is gone from an input which holds it."""
    names = [options.wanted_label, options.asked("group")]
    names += [*options.asked("context"), *options.asked("about"), *options.wanted_columns]
    return [name for name in names if name and "." in name]


def widened(row: Any, options: FileOptions) -> Any:
    """A row in which each value that an option names by its path has that path as its key."""
    for path in named_paths(options) if isinstance(row, dict) else ():
        ways = [path]
        if options.asked("children") and path in options.reading.columns and not options.columns:
            # A plan may come as the database gave it, without the row that training had round it.
            ways += [path.split(".", count)[-1] for count in range(1, path.count(".") + 1)]
        for way in ways:
            try:
                value, rest = _taken(row, way)
            except KeyError:
                continue
            row = rest | {path: value}
            break
    return row
