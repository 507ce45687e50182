"""`Tree` and `Pair`: the checked, immutable examples that everything else takes."""

import dataclasses
import math
import operator
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.trees.fields import Column, Fields, field_value, require_short_name
from tf_mtree.trees.foreign import conversion_advice
from tf_mtree.trees.nested import Branch, flatten
from tf_mtree.trees.structure import (
    MAX_NODES,
    Edge,
    check_parents,
    node_levels,
    ordered_children,
    sibling_positions,
)

Label = str | int | float
Labelling = Label | tuple[Label, ...]  # An example's label may be a set of classes.
Span = tuple[int, ...]  # Some of a tree's nodes, in rising order.

MAX_SPANS = 9


@dataclass(frozen=True, slots=True, init=False, eq=False, repr=False)
class Tree:
    """A rooted tree or, with `extra_edges`, a rooted DAG.

    >>> tree = Tree(["Dogs", "bark"], [1, -1], ["nsubj", "root"], label="pos")
    >>> len(tree), tree.root, tree.height
    (2, 1, 1)

    Args:
        tokens: A word per node, `""` for a node without one. Optional beside `features`
            or `fields`.
        parents: Each node's parent, counted from 0; -1 at the root.
        relations: The name of the edge from each node to its parent. By default it is the
            node's place among its siblings: `"0"`, `"1"` and so on.
        label: A class name, a score or a list of classes, for the whole tree.
        id: Passed through to predictions.
        tags: A category per node, such as a phrase type.
        node_labels: A label per node, `None` where there is none.
        features: A vector per node.
        edge_features: A vector per node for the edge to its parent.
        extra_edges: `(child, parent, relation)` for every further parent of a node.
        fields: By name, a number, a string or `None` per node. A boolean becomes `"true"` or
            `"false"`, and NaN becomes `None`.
        about: The spans that a question is about, each a list of nodes: one for an aspect or a
            variable, two for a relation.
        group: Shared by examples that belong together, such as the plans of one query.
        source: Where the tree came from, as `FILE:LINE`, for error messages.

    Raises:
        InputError: The arguments do not describe one tree.
    """

    tokens: tuple[str, ...]
    parents: tuple[int, ...]
    relations: tuple[str, ...]
    label: Labelling | None
    id: str | int | None
    tags: tuple[str, ...] | None
    node_labels: tuple[Label | None, ...] | None
    features: np.ndarray | None
    edge_features: np.ndarray | None
    extra_edges: tuple[Edge, ...]
    fields: Fields | None
    about: tuple[Span, ...]
    group: str | int | None
    source: str
    levels: tuple[int, ...]

    def __init__(
        self,
        tokens: Sequence[str] | None = None,
        parents: Sequence[int] = (),
        relations: Sequence[str] | None = None,
        *,
        label: Label | Collection[Label] | None = None,
        id: str | int | None = None,
        tags: Sequence[str] | None = None,
        node_labels: Sequence[Label | None] | None = None,
        features: Any = None,
        edge_features: Any = None,
        extra_edges: Iterable[Sequence[Any]] = (),
        fields: Mapping[str, Sequence[Any]] | None = None,
        about: Iterable[Iterable[int]] | None = None,
        group: str | int | None = None,
        source: str = "",
    ) -> None:
        parents = _parents(parents, tokens)
        size = len(parents)
        named = _fields(fields, size)
        if tokens is None and features is None and named is None:
            raise InputError("the tree has neither tokens nor features nor fields. Give some.")
        edges = _extra_edges(extra_edges, size)
        levels = tuple(node_levels(parents, edges))
        if relations is None:
            relations = [str(position) for position in sibling_positions(parents)]
        put = object.__setattr__
        put(self, "tokens", ("",) * size if tokens is None else _strings("tokens", tokens, size))
        put(self, "parents", parents)
        put(self, "relations", _strings("relations", relations, size))
        put(self, "label", _labelling(label))
        put(self, "id", _id(id))
        put(self, "tags", None if tags is None else _strings("tags", tags, size))
        put(self, "node_labels", _node_labels(node_labels, size))
        put(self, "features", _vectors("features", features, size))
        put(self, "edge_features", _vectors("edge_features", edge_features, size))
        put(self, "extra_edges", edges)
        put(self, "fields", named)
        put(self, "about", _spans(about, size))
        put(self, "group", _group(group))
        put(self, "source", source)
        put(self, "levels", levels)

    @classmethod
    def from_nested(
        cls,
        root: Any,
        children: Callable[[Any], Iterable[Any]],
        *,
        token: Callable[[Any], str] | None = None,
        relation: Callable[[Any], str] | None = None,
        features: Callable[[Any], Sequence[float]] | None = None,
        node_label: Callable[[Any], Label | None] | None = None,
        label: Label | None = None,
        id: str | int | None = None,
        tag: Callable[[Any], str] | None = None,
        named: bool = False,
    ) -> "Tree":
        """Builds a tree from any nested objects; nodes are numbered parents first.

        >>> nested = ("+", [("1", []), ("2", [])])
        >>> Tree.from_nested(nested, lambda n: n[1], token=lambda n: n[0]).parents
        (-1, 0, 0)
        >>> nested = ("-", {"left": ("1", {}), "right": ("2", {})})
        >>> Tree.from_nested(nested, lambda n: n[1], token=lambda n: n[0], named=True).relations
        ('root', 'left', 'right')

        Args:
            root: The top object.
            children: Gives an object's children, in order.
            token: Gives an object's word. Pass this, `features`, or both.
            relation: Gives the name of the edge from an object to its parent.
            features: Gives an object's vector.
            node_label: Gives an object's label, or `None`.
            label: The whole tree's label.
            id: Passed through to predictions.
            tag: Gives an object's category.
            named: Whether `children` names the edges too, by giving a dict or
                `(relation, child)` pairs.
        """
        if named and relation:
            raise InputError("`relation` and `named` both name the edges. Give one of them.")

        def branch(pair: Any) -> Branch:
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise InputError("with `named`, `children` must give (relation, child) pairs.")
            return pair[0], pair[1]

        def describe(item: Any) -> tuple[Any, Iterable[Branch]]:
            below = children(item)
            if not named:
                return item, (("", child) for child in below)
            return item, below.items() if isinstance(below, Mapping) else map(branch, below)

        objects, parents, names, _ = flatten(root, describe)

        def each(function: Callable[[Any], Any] | None) -> list[Any] | None:
            return None if function is None else [function(item) for item in objects]

        return cls(
            each(token),
            parents,
            names if named else each(relation),
            tags=each(tag),
            features=each(features),
            node_labels=each(node_label),
            label=label,
            id=id,
        )

    @property
    def root(self) -> int:
        """The root's index."""
        return self.parents.index(-1)

    @property
    def height(self) -> int:
        """The edges on the longest path, `extra_edges` included."""
        return max(self.levels)

    @property
    def words(self) -> list[str]:
        """The tokens that are not empty, in node order."""
        return [token for token in self.tokens if token]

    def children(self) -> list[list[int]]:
        """Returns each node's children in sibling order, leaving out `extra_edges`."""
        return ordered_children(self.parents)

    def replace(self, **changes: Any) -> "Tree":
        """Returns a checked copy with some arguments changed."""
        if not changes.keys() <= {*_OF_WHOLE_TREE, *_BY_SIZE}:
            return Tree(**{**self._arguments(), **changes})
        # The nodes stay as they are, and need no second check.
        checked = {
            name: _BY_SIZE[name](value, len(self))
            if name in _BY_SIZE
            else _OF_WHOLE_TREE[name](value)
            for name, value in changes.items()
        }
        return _unchecked({name: getattr(self, name) for name in Tree.__slots__} | checked)

    def _arguments(self) -> dict[str, Any]:
        names = (field.name for field in dataclasses.fields(self))
        return {name: getattr(self, name) for name in names if name != "levels"}

    def _content(self) -> dict[str, Any]:
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in self._arguments().items()
            if name != "source"
        }

    def __len__(self) -> int:
        return len(self.parents)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash((self.tokens, self.parents, self.relations))

    def __repr__(self) -> str:
        given = (f"{k}={v!r}" for k, v in self._content().items() if v is not None and v != ())
        return f"Tree({', '.join(given)})"


@dataclass(frozen=True, slots=True, eq=False)
class Pair:
    """Two trees with one label, such as a premise and a hypothesis."""

    a: Tree
    b: Tree
    label: Labelling | None = None
    id: str | int | None = None
    source: str = ""
    group: str | int | None = None

    def __post_init__(self) -> None:
        for side in (self.a, self.b):
            if not isinstance(side, Tree):
                advice = conversion_advice(side) or " Wrap each in Tree(...)."
                raise InputError(f"both sides of a pair must be trees.{advice}")
        object.__setattr__(self, "label", _labelling(self.label))
        object.__setattr__(self, "id", _id(self.id))
        object.__setattr__(self, "group", _group(self.group))

    def replace(self, **changes: Any) -> "Pair":
        """Returns a copy with some arguments changed."""
        return dataclasses.replace(self, **changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pair) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def _content(self) -> tuple[Any, ...]:
        return self.a, self.b, self.label, self.id, self.group


Example = Tree | Pair


def _unchecked(values: dict[str, Any]) -> Tree:
    tree = object.__new__(Tree)
    for name in Tree.__slots__:
        object.__setattr__(tree, name, values.get(name))
    return tree


def trusted_tree(
    tokens: list[str], relations: list[str], tags: list[str], parents: list[int], levels: list[int]
) -> Tree:
    """Builds a tree unchecked, for a reader whose trees are valid and whose strings interned."""
    names = ("tokens", "relations", "tags", "parents", "levels")
    columns = (*tokens,), (*relations,), (*tags,), (*parents,), (*levels,)
    return _unchecked(dict(zip(names, columns, strict=True), extra_edges=(), about=(), source=""))


def trees_of(example: Example) -> tuple[Tree, ...]:
    """Returns the one or two trees of an example."""
    return (example.a, example.b) if isinstance(example, Pair) else (example,)


def require_example(example: Any, position: int) -> None:
    """Refuses anything but a `Tree` or a `Pair`, and names the converter if there is one."""
    if not isinstance(example, Example):
        cause = f"expected a Tree or a Pair, not {type(example).__name__}."
        raise InputError(cause + conversion_advice(example), f"example {position}")


def place_of(example: Example, position: int) -> str:
    """Names an example in an error: its file and line, or else its position."""
    return example.source or f"{type(example).__name__.lower()} {position}"


def _listed(name: str, values: Any, size: int | None = None) -> tuple[Any, ...]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not {type(values).__name__}.")
    listed = tuple(values)
    if size is not None and len(listed) != size:
        raise InputError(
            f"{name} has {len(listed)} entries but parents has {size}. Give one for each node."
        )
    return listed


def _index(name: str, value: Any) -> int:
    if isinstance(value, float) and value.is_integer():  # As data frames write them.
        return int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InputError(f"{name} must hold whole numbers, but has {value!r}.")
    return operator.index(value)


def _parents(values: Any, tokens: Any) -> tuple[int, ...]:
    parents = _listed("parents", values)
    if not parents:
        just_words = type(tokens) is list and all(isinstance(token, str) for token in tokens)
        if not just_words and (advice := conversion_advice(tokens)):
            raise InputError(f"Tree takes tokens and parents, not {type(tokens).__name__}.{advice}")
        raise InputError("the tree is empty. Give it at least one node.")
    if len(parents) > MAX_NODES:
        raise InputError(f"the tree has over {MAX_NODES:,} nodes, the limit. Split it.")
    if set(map(type, parents)) != {int}:
        parents = tuple(_index("parents", parent) for parent in parents)
    check_parents(parents)
    return parents


def _strings(name: str, values: Any, size: int) -> tuple[str, ...]:
    strings = _listed(name, values, size)
    if set(map(type, strings)) != {str}:
        for value in strings:
            if not isinstance(value, str):
                raise InputError(f"{name} must hold strings, but has {value!r}. Put it in quotes.")
        strings = tuple(map(str, strings))
    return tuple(map(sys.intern, strings))  # A corpus repeats its words millions of times.


def _label(value: Any) -> Label | None:
    if isinstance(value, np.generic):
        value = value.item()
    if value is not None and not isinstance(value, Label):
        raise InputError(f"a label must be a string or a number, not {type(value).__name__}.")
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"the label is {value}. Give a finite number, or leave the label out.")
    return value


def _labelling(value: Any) -> Labelling | None:
    if not isinstance(value, list | tuple | set | frozenset):
        return _label(value)
    labels = [label for label in map(_label, value) if label is not None]
    if len(labels) < len(value):
        raise InputError("a list of labels holds an empty one. Remove it.")
    # A set's order would differ from one process to the next.
    return tuple(dict.fromkeys(labels if isinstance(value, Sequence) else sorted(labels, key=str)))


def _id(value: Any, what: str = "an id") -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    finite = isinstance(value, float) and math.isfinite(value)
    if not (finite or isinstance(value, str | int | None)):
        raise InputError(f"{what} must be a string or a number, not {str(value)[:20]}.")
    return value


def _group(value: Any) -> Any:
    group = _id(value, "a group")  # Data frames write 7 as 7.0, and both must be one group.
    return int(group) if isinstance(group, float) and group.is_integer() else group


_OF_WHOLE_TREE: dict[str, Callable[[Any], Any]] = {
    "label": _labelling,
    "id": _id,
    "group": _group,
    "source": lambda source: source,
}


def _node_labels(values: Any, size: int) -> tuple[Label | None, ...] | None:
    if values is None:
        return None
    labels = _listed("node_labels", values, size)
    return labels if set(map(type, labels)) <= {int, str} else tuple(map(_label, labels))


def _fields(values: Any, size: int) -> Fields | None:
    if values is None:
        return None
    if not hasattr(values, "items"):
        raise InputError(f"fields must be a dict of lists, not {type(values).__name__}.")
    if isinstance(values, Fields) and all(len(c) == size for c in values.columns.values()):
        return values or None
    columns: dict[str, Column] = {}
    for name, column in values.items():
        if not isinstance(name, str):
            raise InputError(f"a field's name must be a string, not {name!r}. Put it in quotes.")
        require_short_name(name)
        column = _listed(f"the field {name!r}", column, size)
        columns[name] = tuple([field_value(name, value) for value in column])
    return Fields(columns) if columns else None


def _spans(values: Any, size: int) -> tuple[Span, ...]:
    if values is None:
        return ()
    spans = []
    for value in _listed("about", values):
        nodes = {_index("about", node) for node in _listed("each span of about", value)}
        if not nodes:
            raise InputError("a span of about is empty. Give it at least one node.")
        if stray := [node for node in nodes if not 0 <= node < size]:
            raise InputError(
                f"about has node {stray[0]}, which is out of range. Use 0 to {size - 1}."
            )
        spans.append(tuple(sorted(nodes)))
    if len(spans) > MAX_SPANS:
        cause = f"about has {len(spans):,} spans, and the limit is {MAX_SPANS}."
        raise InputError(f"{cause} Make an example of each question.")
    return tuple(spans)


_BY_SIZE: dict[str, Callable[[Any, int], Any]] = {"fields": _fields, "about": _spans}


def _vectors(name: str, values: Any, size: int) -> np.ndarray | None:
    if values is None:
        return None
    advice = f"{name} must be {size} lists of finite numbers, one per node and all equally long."
    try:
        with np.errstate(over="ignore"):
            array = np.array(values, dtype=np.float32)
    except (TypeError, ValueError, OverflowError):
        raise InputError(advice) from None
    if array.ndim != 2 or len(array) != size or not array.size or not np.isfinite(array).all():
        raise InputError(advice)
    array.flags.writeable = False
    return array


def _extra_edges(values: Any, size: int) -> tuple[Edge, ...]:
    edges = []
    for value in _listed("extra_edges", values):
        edge = _listed("each of extra_edges", value)
        if len(edge) != 3 or not isinstance(edge[2], str):
            raise InputError(f"the extra edge {value!r} must be [child, parent, relation].")
        child, parent = _index("extra_edges", edge[0]), _index("extra_edges", edge[1])
        if not (0 <= child < size and 0 <= parent < size):
            raise InputError(f"the extra edge {value!r} is out of range. Use 0 to {size - 1}.")
        edges.append((child, parent, edge[2]))
    return tuple(edges)
