"""A table with a row for each node, such as a forum's posts, as trees."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.trees.arrow import arrow_rows
from tf_mtree.trees.fields import Names, Value, by_name, field_value, listed_names, record_fields
from tf_mtree.trees.nested_records import with_context
from tf_mtree.trees.structure import NodeError
from tf_mtree.trees.tree import Tree

Row = Mapping[Any, Any]

# What tables write for a root's parent. A node that has such a name wins.
_NO_PARENT = {"", "-1", "0", "none", "null", "nan", "na", "n/a", "\\n"}
_WHOLE = re.compile(r"(-?\d+)\.0+")
_EXACT = 2**53
_KIND_OF_THING = re.compile(
    r"^t\d_"
)  # Reddit writes it before a parent's id, and not a post's own.
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+|\d{13,}000")
_ROUNDED_ADVICE = "looks rounded, as a long id is once it has been a float. Export the ids as text."


def _key(column: str, value: Any) -> str:
    """An id as text. A column with a gap turns 7 into 7.0, and both must name the same node."""
    value = value if type(value) in (str, int) else field_value(column, value)
    if isinstance(value, float) and abs(value) >= _EXACT:
        cause = f"{column!r} is {value}, a rounded id that lost digits as a float."
        raise InputError(f"{cause} Read the column as text.")
    text = "" if value is None else str(value).strip()
    return whole[1] if "." in text and (whole := _WHOLE.fullmatch(text)) else text


def linked(
    ids: Sequence[str], above: Sequence[str], place: Callable[[int], str], within: str
) -> list[int]:
    """Each node's parent as an index, from ids in any order. `within` names their tree or file."""
    index: dict[str, int] = {}
    for node, name in enumerate(ids):
        if (first := index.setdefault(name, node)) != node:
            if _ROUNDED.fullmatch(name):
                raise InputError(f"the id {name} comes twice, and {_ROUNDED_ADVICE}", place(node))
            cause = f"{within} has the node {name} twice; it is also at {place(first)}."
            raise InputError(f"{cause} Remove one, or give it another id.", place(node))
    parents = [index[n] if n in index else index.get(_KIND_OF_THING.sub("", n), -1) for n in above]
    for node, parent in enumerate(parents):
        if parent < 0 and above[node].lower() not in _NO_PARENT:
            if _ROUNDED.fullmatch(above[node]):
                cause = f"the parent {above[node]} is not in {within}, and {_ROUNDED_ADVICE}"
                raise InputError(cause, place(node))
            cause = f"the node {ids[node]} has the parent {above[node]}, which is not in {within}."
            raise InputError(f"{cause} Add that node, or make the parent -1.", place(node))
    if -1 not in parents:
        node = next((node for node, parent in enumerate(parents) if parent == node), 0)
        cause = f"{within} has no root, so its parents form a cycle."
        raise InputError(f"{cause} Make the top node's parent -1.", place(node))
    return parents


def cycle_error(name: str, place: str) -> InputError:
    """The error for a node that is above itself."""
    return InputError(f"the node {name} is its own ancestor (a cycle). Change a parent.", place)


@dataclass(frozen=True)
class NodeTable:
    """The columns that have a role, as `from_rows` takes them. All others are fields."""

    tree: str
    node: str
    parent: str
    label: str | None = None
    group: str | None = None
    context: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    # Refuses a row's fields if they cannot be read, while the row's place is still known.
    check: Callable[[Mapping[str, Value]], None] = lambda _: None

    @property
    def roles(self) -> set[str | None]:
        """The columns that are no fields."""
        return {self.tree, self.node, self.parent, self.label, self.group}

    def trees(self, rows: Iterable[tuple[str, Row]]) -> Iterator[Tree | InputError]:
        """Yields the trees of `(place, row)` pairs, and an error in place of each bad tree."""
        members: dict[str, list[tuple[str, Row]]] = {}
        for place, row in rows:
            try:
                members.setdefault(self._id(self.tree, place, row), []).append((place, row))
            except InputError as error:
                yield error
        for name in list(members):
            places, own = zip(*members.pop(name), strict=True)
            try:
                yield self._tree(f"the tree {name}", places, own)
            except InputError as error:
                yield error

    def _id(self, column: str, place: str, row: Row) -> str:
        try:
            key = _key(column, row.get(column))
        except InputError as error:
            raise InputError(error.cause, place) from None
        if not key and column != self.parent:
            raise InputError(f"the row has no {column!r}. Fill it in, or remove the row.", place)
        return key

    def _tree(self, name: str, places: Sequence[str], rows: Sequence[Row]) -> Tree:
        ids = [self._id(self.node, *row) for row in zip(places, rows, strict=True)]
        above = [self._id(self.parent, *row) for row in zip(places, rows, strict=True)]
        parents = linked(ids, above, places.__getitem__, name)
        root = parents.index(-1)
        if parents.count(-1) > 1:
            other = parents.index(-1, root + 1)
            cause = f"{name} has several roots: the nodes {ids[root]} and {ids[other]}."
            raise InputError(f"{cause} Give all but one a parent.", places[other])
        label, group = (_shared(c, name, places, rows) for c in (self.label, self.group))
        context = {column: _shared(column, name, places, rows) for column in self.context}
        roles, records, place = {*self.roles, *context}, [], places[0]
        try:
            for place, row in zip(places, rows, strict=True):  # noqa: B007  The error names it.
                given = {k: v for k, v in row.items() if k not in roles and not _is_blank(v)}
                records.append(record_fields(given, self.drop))
                self.check(records[-1])
            place = places[0]
            tree = Tree(
                [""] * len(rows),
                parents,
                ["child"] * len(rows),  # Rows come in any order, so siblings have none.
                fields=by_name(records),
                label=label,
                id=field_value(self.tree, rows[0][self.tree]),  # type: ignore[arg-type]
                group=group,
                source=place,
            )
            return with_context(tree, context, self.drop) if context else tree
        except NodeError as error:
            raise cycle_error(ids[error.node], places[error.node]) from None
        except InputError as error:
            raise InputError(error.cause, place) from None


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    is_gap = type(value).__name__ in ("NAType", "NaTType")
    return value is None or is_gap or (isinstance(value, float) and value != value)


def _folded(value: Any) -> Any:
    return unicodedata.normalize("NFKC", value).casefold().split() if type(value) is str else value


def _shared(column: str | None, name: str, places: Sequence[str], rows: Sequence[Row]) -> Any:
    """A value of the whole tree. Any of its rows may leave it out, but none may differ."""
    found, first = None, ""
    for place, row in zip(places, rows, strict=True) if column else ():
        value: Any = row.get(column)
        if _is_blank(value):
            continue
        value = value.tolist() if hasattr(value, "tolist") else value
        if found is None:
            found, first = value, place
        elif value != found and _folded(value) != _folded(found):
            cause = f"{column!r} is {value!r} here but {found!r} at {first}, both in {name}."
            raise InputError(f"{cause} Give a tree one value.", place)
    return found


def table_rows(table: Any) -> Iterable[Row]:
    """The rows of a pandas or pyarrow table, or of a dict of columns. Rows stay as they are."""
    if hasattr(table, "to_pylist"):
        return arrow_rows(table)
    if hasattr(table, "to_dict") and hasattr(table, "columns"):
        if len(set(table.columns)) < len(table.columns):
            raise InputError("two columns have the same name. Rename one.")
        table = table.to_dict("list")
    if isinstance(table, Mapping):
        if len({len(c) if hasattr(c, "__len__") else -1 for c in table.values()}) > 1:
            raise InputError("the columns differ in length. Give each a value for every row.")
        return (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    if isinstance(table, str | bytes) or not isinstance(table, Iterable):
        cause = f"expected a table or a list of dicts, not {type(table).__name__}."
        raise InputError(f"{cause} Read a file with `mt.read(path, nodes=...)`.")
    return table


def from_rows(
    rows: Any,
    *,
    tree: str,
    node: str,
    parent: str,
    label: str | None = None,
    group: str | None = None,
    context: Names = (),
    drop: Names = (),
) -> list[Tree]:
    """Converts a table with a row for each node. The columns without a role are the fields.

    >>> posts = [{"t": 7, "id": "b", "to": "a", "likes": 3}, {"t": 7, "id": "a", "to": None}]
    >>> from_rows(posts, tree="t", node="id", parent="to")[0].parents
    (1, -1)

    Args:
        rows: A pandas or pyarrow table, a list of dicts or a dict of columns, in any order.
            Trees and their nodes keep the order of the rows.
        tree: The column that tells the trees apart. It becomes a tree's `id`.
        node: The column with a node's id within its tree.
        parent: The column with the id of a node's parent; empty or -1 at the root.
        label: The column with the whole tree's label; by default `label`, if there is one.
        group: The column that trees which belong together share.
        context: Columns whose value, on any one row of a tree, goes to all of its nodes.
        drop: The columns to leave out, as names or as patterns such as `"user_*"`.
    """
    placed: list[tuple[str, Row]] = []
    columns: dict[Any, Any] = {}
    for position, row in enumerate(table_rows(rows)):
        if not isinstance(row, Mapping):
            raise InputError(f"a row must be a dict, not {type(row).__name__}.", f"row {position}")
        placed.append((f"row {position}", row))
        columns.update(row)
    context = listed_names(context)
    for name in (tree, node, parent, label, group, *context) if placed else ():
        if name is not None and name not in columns:
            raise InputError(f"there is no column {name!r}. Use one of {list(columns)}.")
    table = NodeTable(tree, node, parent, label or "label", group, context, listed_names(drop))
    found, placed, trees = table.trees(iter(placed)), [], []  # Rows are freed as they are used.
    for built in found:
        if isinstance(built, InputError):
            raise built
        trees.append(built)
    return trees
