"""Nested objects, such as query plans, as trees with a node for each object."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.trees.fields import Names, Value, by_name, listed_names, record_fields
from tf_mtree.trees.nested import Branch, flatten
from tf_mtree.trees.tree import Label, Tree

# Each relation has weights of its own, so a node with 1,000 children must not give 1,000.
_LAST_PLACE = 7


def with_context(tree: Tree, context: Mapping[str, Any], drop: tuple[str, ...] = ()) -> Tree:
    """Puts values of the whole example on every node, as fields."""
    values, fields = record_fields(context, drop), dict(tree.fields or {})
    if clash := next((name for name in values if name in fields), None):
        raise InputError(f"the nodes have a field {clash!r} already. Rename the context.")
    spread = {name: [value] * len(tree) for name, value in values.items() if value is not None}
    return tree.replace(fields={**fields, **spread}) if spread else tree


def _require_top(fields: Mapping[str, Value], children: str) -> None:
    """A wrong key, or a wrapper round the top node, would silently give a tree of one node."""
    for name in fields:
        *steps, _ = name.split(".")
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


def from_objects(
    root: Mapping[str, Any],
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
        root: The top object. Nodes are numbered parents first.
        children: The key under which an object lists its children.
        drop: The fields to leave out, as names or as patterns such as `"Actual *"`.
        context: Values of the whole tree, by name. Every node gets them as fields.
        label: The whole tree's label.
        id: Passed through to predictions.
        group: Shared by the trees that belong together.
    """
    patterns = listed_names(drop)
    if not isinstance(root, Mapping):
        advice = "Call `json.loads` first." if isinstance(root, str) else "Give the top node."
        raise InputError(f"the tree must be an object, not {type(root).__name__}. {advice}")

    def describe(item: Any) -> tuple[dict[str, Value], list[Branch]]:
        if not isinstance(item, Mapping):
            cause = f"{children!r} holds {str(item)[:20]!r}, which is no object."
            raise InputError(f"{cause} Name the key that lists a node's children.")
        below = item.get(children)
        if not isinstance(below, list | tuple | np.ndarray):
            below = [] if below is None else [below]
        values = record_fields({k: v for k, v in item.items() if k != children}, patterns)
        places = enumerate(below)
        return values, [(str(min(at, _LAST_PLACE)), c) for at, c in places if c is not None]

    flat = flatten(root, describe)
    if children not in root:
        _require_top(flat.nodes[0], children)
    blank, fields = [""] * len(flat.nodes), by_name(flat.nodes)
    tree = Tree(blank, flat.parents, flat.relations, fields=fields, label=label, id=id, group=group)
    return with_context(tree, context, patterns) if context else tree
