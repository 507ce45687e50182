"""Named values on a tree's nodes, and how a nested record becomes them."""

import datetime
import decimal
import fnmatch
import functools
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_mtree.errors import InputError

Value = str | int | float | None
Names = str | Iterable[str]

_SINGLE = (str, int, float)
_MOST_VALUES = 10**8  # Nodes times fields. Training gives each field a slot on every node.
_FEW_SLOTS = 32  # For each value. A column with more is held sparsely.
_LONGEST_NAME = 1000  # A batch repeats a field's name on every node.


@dataclass(frozen=True, slots=True)
class Sparse:
    """The column of a field that few of a tree's nodes have, which costs only its values."""

    size: int
    values: dict[int, Value]

    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True, slots=True)
class Repeated:
    """The column of a field that has one value on every node, as a context does."""

    size: int
    value: Value

    def __len__(self) -> int:
        return self.size


Column = tuple[Value, ...] | Sparse | Repeated


def column_of(values: dict[int, Value], size: int) -> Column:
    """A field's column in a tree of `size` nodes, from its values by node."""
    if size > _FEW_SLOTS * len(values):
        return Sparse(size, values)
    return tuple(map(values.get, range(size)))


def given_in(column: Column) -> dict[int, Value]:
    """A column's values by node, without the nodes that have none."""
    if isinstance(column, Repeated):
        return dict.fromkeys(range(column.size), column.value)
    items = column.values.items() if isinstance(column, Sparse) else enumerate(column)
    return {node: value for node, value in items if value is not None}


def counts_in(column: Column) -> Mapping[Value, int]:
    """How many nodes have each of a column's values. `None` may be among them."""
    if isinstance(column, Repeated):
        return {column.value: column.size}
    return Counter(column.values.values() if isinstance(column, Sparse) else column)


def translated(column: Column, new_values: Mapping[Value, Value]) -> Column:
    """A column with another value for each of its own."""
    if isinstance(column, Repeated):
        return Repeated(column.size, new_values[column.value])
    return column_of({node: new_values[old] for node, old in given_in(column).items()}, len(column))


class Fields(Mapping[str, tuple[Value, ...]]):
    """A tree's fields: by name, a checked value for each node. It is read-only.

    Attributes:
        columns: The fields as they are held. Code whose cost must follow the number of values,
            and not nodes times fields, reads these with `given_in`.
    """

    __slots__ = ("_columns",)

    def __init__(self, columns: dict[str, Column]) -> None:
        self._columns = columns

    @property
    def columns(self) -> Mapping[str, Column]:
        return self._columns

    def only(self, is_kept: Callable[[str], object]) -> "Fields":
        """The fields whose names pass a test."""
        return Fields({name: column for name, column in self._columns.items() if is_kept(name)})

    def __getitem__(self, name: str) -> tuple[Value, ...]:
        if isinstance(column := self._columns[name], Sparse):
            return tuple(map(column.values.get, range(column.size)))
        return (column.value,) * column.size if isinstance(column, Repeated) else column

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(dict(self))


NO_FIELDS = Fields({})


def require_short_name(name: str) -> None:
    """Refuses a field whose name is too long to repeat on every node."""
    if len(name) > _LONGEST_NAME:
        cause = f"the name of the field {name[:40]!r}... has over {_LONGEST_NAME:,} characters."
        raise InputError(f"{cause} Shorten it, or drop it.")


def field_value(name: str, value: Any) -> Value:
    """A number, a string or `None`, from any single value of JSON or of a data frame."""
    if type(value) is str:
        return sys.intern(value)  # A category is repeated on millions of nodes.
    if value is None or (type(value) in (int, float) and abs(value) <= sys.float_info.max):
        return value
    if isinstance(value, np.timedelta64):
        value = value / np.timedelta64(1, "s")
    if isinstance(value, np.generic):
        value = (value.astype("M8[us]") if isinstance(value, np.datetime64) else value).item()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' gaps.
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | datetime.date | datetime.time | uuid.UUID):
        return str(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if not isinstance(value, int | float | decimal.Decimal):
        kind = type(value).__name__
        raise InputError(f"the field {name!r} holds a {kind}. Give a number, a string or None.")
    if value != value:
        return None
    if not -sys.float_info.max <= value <= sys.float_info.max:
        raise InputError(f"the field {name!r} is infinite. Give a finite number, or none.")
    return int(value) if isinstance(value, int) else float(value)


def listed_names(names: Names | None) -> tuple[str, ...]:
    """An argument that takes one name or several."""
    return (names,) if isinstance(names, str) else tuple(names or ())


@functools.lru_cache(maxsize=4096)
def is_dropped(name: str, patterns: tuple[str, ...]) -> bool:
    """Whether a name is one of the patterns, or fits one as `fnmatch` has it."""
    return name in patterns or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _plain_items(values: Iterable[Any]) -> list[Any] | None:
    """The values in a list and the lists inside it, unless it holds an object."""
    items, pending, seen = [], [values], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Mapping):
            return None
        if not isinstance(item, list | tuple | np.ndarray):
            items.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            pending += reversed(item)
    return items


def record_fields(record: Mapping[Any, Any], drop: tuple[str, ...] = ()) -> dict[str, Value]:
    """A node's values by name. Nested keys are joined with dots, and a plain list is one text.

    >>> record_fields({"on": True, "cost": {"low": 1, "high": 9}, "by": ["a", "b"]}, ("high",))
    {'on': 'true', 'cost.low': 1, 'by': 'a b'}
    """
    found: dict[str, Value] = {}
    path: list[tuple[str, Any, Iterator[tuple[Any, Any]]]] = [("", record, iter(record.items()))]
    while path:
        prefix, _, items = path[-1]
        for key, value in items:
            name = f"{prefix}{key}"
            if drop and (is_dropped(name, drop) or is_dropped(str(key), drop)):
                continue
            require_short_name(name)
            is_single = type(value) in _SINGLE  # Far quicker to tell than a `Mapping`.
            is_list = not is_single and isinstance(value, list | tuple | np.ndarray)
            if is_list and (plain := _plain_items(value)) is not None:
                words = (field_value(name, item) for item in plain)
                value = " ".join(str(word) for word in words if word is not None) or None
            elif is_list or (not is_single and isinstance(value, Mapping)):
                if any(value is above for _, above, _ in path):
                    raise InputError(f"the field {name!r} holds itself (a cycle). Drop it.")
                path.append(
                    (f"{name}.", value, iter(enumerate(value) if is_list else value.items()))
                )
                break
            if name in found:
                raise InputError(f"two values are both named {name!r}. Rename one, or drop it.")
            found[name] = field_value(name, value)
        else:
            path.pop()
    return found


def by_name(records: list[dict[str, Value]]) -> Fields:
    """Turns each node's checked values into each field's, leaving out a field that has none."""
    names = dict.fromkeys(name for r in records for name, value in r.items() if value is not None)
    if len(names) * len(records) > _MOST_VALUES:
        cause = f"the tree's {len(records):,} nodes have {len(names):,} different fields."
        raise InputError(f"{cause} Drop those whose names are data, such as {[*names][-1]!r}.")
    if len(names) <= _FEW_SLOTS:
        return Fields({name: tuple([record.get(name) for record in records]) for name in names})
    given: dict[str, dict[int, Value]] = {name: {} for name in names}
    for node, record in enumerate(records):
        for name, value in record.items():
            if value is not None:
                given[name][node] = value
    return Fields({name: column_of(values, len(records)) for name, values in given.items()})
