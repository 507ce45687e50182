"""Nested objects, such as query plans, as trees with a node for each object."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.trees.fields import (
    NO_FIELDS,
    Fields,
    Names,
    Repeated,
    Value,
    by_name,
    listed_names,
    record_fields,
)
from tf_mtree.trees.nested import Branch, Flat, flatten
from tf_mtree.trees.plans import with_measurements
from tf_mtree.trees.tree import Label, Tree

# Each relation has weights of its own, so a node with 1,000 children must not give 1,000.
_LAST_PLACE = 7
_SHORT_CONTEXT, _MOST_REPEATED = 200, 2**24  # In characters.


def with_context(tree: Tree, context: Mapping[str, Any], drop: tuple[str, ...] = ()) -> Tree:
    """Puts values of the whole example on every node, as fields."""
    values, fields = record_fields(context, drop), tree.fields or NO_FIELDS
    if clash := next((name for name in values if name in fields), None):
        raise InputError(f"the nodes have a field {clash!r} already. Rename the context.")
    values = {name: value for name, value in values.items() if value is not None}
    size = sum(len(name) + len(str(value)) for name, value in values.items())
    if size > _SHORT_CONTEXT and size * len(tree) > _MOST_REPEATED:
        raise InputError(
            f"the context has {size:,} characters, which on each of {len(tree):,} nodes is over "
            f"{_MOST_REPEATED:,}, the limit. Shorten it, or make it a field of the top node."
        )
    spread = {name: Repeated(len(tree), value) for name, value in values.items()}
    return tree.replace(fields=Fields({**fields.columns, **spread})) if spread else tree


def _require_top(fields: Mapping[str, Value], children: str) -> None:
    """A wrong key, or a wrapper round the top node, would silently give a tree of one node."""
    for name in fields:
        *steps, _ = name.split(".")
        if "." in children and (listed := re.match(r"(.+?)\.0\.(?:\1)\.", name)):
            raise InputError(
                f"the top object has no {children!r}. Its children seem to be under "
                f"{listed[1]!r}: name that path with --children, or `children=`."
            )
        for depth, step in enumerate(steps):
            if depth and step == children:
                inner = ".".join(steps[:depth])
                raise InputError(
                    f"the top object has no {children!r}, but its {inner!r} has. Give that "
                    f"value, or in a file end the path of --column with `{inner}`."
                )
            if not depth and (step.lower() == children.lower() or steps[2:3] == [step]):
                raise InputError(
                    f"the top object has no {children!r}. Its children seem to be under "
                    f"{step!r}: name that key with --children, or `children=`."
                )


def _split(item: Any, children: str) -> tuple[Any, Any]:
    """What an object has under a key or at a dotted path, and the rest of the object."""
    if not isinstance(item, Mapping):  # As Reddit writes `""` for no replies.
        return None, item
    if children in item:
        return item[children], {key: value for key, value in item.items() if key != children}
    step, _, rest = children.partition(".")
    if step not in item:
        return None, item
    found, left = _split(item[step], rest)
    return found, {**item, step: left}


def _count(item: Any, children: str) -> int | None:
    """The number of children that an object says it has, if it gives a number."""
    count = _split(item, children)[0]
    is_digits = type(count) in (int, str) and str(count).isdecimal() and len(str(count)) < 10
    return int(count) if is_digits else None


def is_preorder(value: Any, children: str) -> bool:
    """Whether a value is a list of nodes, of which the first gives its number of children."""
    return isinstance(value, list) and bool(value) and _count(value[0], children) is not None


def _place(position: int) -> str:
    return str(min(position, _LAST_PLACE))


def _counted(items: list[Any], children: str, drop: tuple[str, ...]) -> Flat:
    """The nodes of a list in pre-order, as Spark writes its plans."""
    flat, advice = Flat([], [], [], []), f"Check each {children!r}."
    waiting = [(-1, 0, 1)]  # Each open node, with how many children it has had and is to have.
    for node, item in enumerate(items):
        given, rest = _split(item, children)
        count = 0 if given is None else _count(item, children)
        if not isinstance(item, Mapping) or count is None:
            raise InputError(f"node {node} of the list is no object with a count. {advice}")
        if not waiting:
            raise InputError(f"the tree is whole after {node} of {len(items):,} nodes. {advice}")
        parent, had, wanted = waiting.pop()
        waiting += [(parent, had + 1, wanted)] * (had + 1 < wanted) + [(node, 0, count)] * (
            count > 0
        )
        flat.nodes.append(record_fields(rest, drop))
        flat.parents.append(parent)
        flat.relations.append(_place(had) if node else "root")
    if waiting:
        raise InputError(f"the list ends before node {waiting[-1][0]} has its children. {advice}")
    return flat


def _nested(root: Any, children: str, drop: tuple[str, ...]) -> Flat:
    """The nodes of objects that hold their children."""
    if not isinstance(root, Mapping):
        advice = "Call `json.loads` first." if isinstance(root, str) else "Give the top node."
        raise InputError(f"the tree must be an object, not {type(root).__name__}. {advice}")

    def describe(item: Any) -> tuple[dict[str, Value], list[Branch]]:
        if not isinstance(item, Mapping):
            cause = f"{children!r} holds {str(item)[:20]!r}, which is no object."
            raise InputError(f"{cause} Name the key that lists a node's children.")
        below, rest = _split(item, children)
        if not isinstance(below, list | tuple | np.ndarray):
            below = [] if below is None else [below]
        branches = [(_place(at), child) for at, child in enumerate(below) if child is not None]
        return record_fields(rest, drop), branches

    flat = flatten(root, describe)
    if children not in root and len(flat.nodes) == 1:
        _require_top(flat.nodes[0], children)
    return flat


def objects_tree(root: Any, children: str, drop: tuple[str, ...]) -> Tree:
    """`from_objects`, which leaves out just the fields that fit these patterns."""
    items = [root] if isinstance(root, Mapping) else root
    is_counted = is_preorder(items, children)
    flat = _counted(items, children, drop) if is_counted else _nested(root, children, drop)
    return Tree([""] * len(flat.nodes), flat.parents, flat.relations, fields=by_name(flat.nodes))


def from_objects(
    root: Mapping[str, Any] | list[Mapping[str, Any]],
    children: str = "children",
    *,
    drop: Names = (),
    context: Mapping[str, Any] | None = None,
    label: Label | Collection[Label] | None = None,
    id: str | int | None = None,
    group: str | int | None = None,
) -> Tree:
    """Converts nested dicts. Each is a node, and its values are that node's fields.

    >>> plan = {"op": "Sort", "rows": 10, "Plans": [{"op": "Scan"}]}
    >>> from_objects(plan, children="Plans").fields
    {'op': ('Sort', 'Scan'), 'rows': (10, None)}

    Args:
        root: The top object, or a list of all objects in pre-order. Nodes are numbered so too.
        children: The key under which an object lists its children, or a path such as
            `"data.children"`. For a list in pre-order, the key with the number of its children.
        drop: The fields to leave out, as names or as patterns such as `"Actual *"`.
        context: Values of the whole tree, by name. Every node gets them as fields.
        label: The whole tree's label.
        id: Passed through to predictions.
        group: Shared by the trees that belong together.
    """
    patterns = listed_names(drop)
    tree = objects_tree(root, children, with_measurements(patterns, root))
    tree = tree.replace(label=label, id=id, group=group)
    return with_context(tree, context, patterns) if context else tree
