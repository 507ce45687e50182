"""Examples as plain objects: the lines of a JSON file, or the rows of a Parquet table."""

from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Options, assemble
from tf_mtree.formats.tables.columns import Columns, cell_input, holds_trees
from tf_mtree.trees.converters import from_json
from tf_mtree.trees.tree import Example, Pair, Tree

KEYS = ["id", "tokens", "parents", "relations", "label", "tags", "node_labels"]
KEYS += ["features", "edge_features", "extra_edges"]
_TREE_KEYS = frozenset(["parents", "tokens", "features"])


def to_json(example: Example) -> dict[str, Any]:
    """An example as the object that `read` takes back."""
    if isinstance(example, Pair):
        a, b = to_json(example.a), to_json(example.b)
        fields: dict[str, Any] = {"id": example.id, "a": a, "b": b, "label": example.label}
    else:
        fields = {key: getattr(example, key) for key in KEYS}
        fields = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in fields.items()}
    if isinstance(example.label, str) and example.label != example.label.strip():
        fields["keep_spaces"] = True
    return {key: value for key, value in fields.items() if value is not None and value != ()}


def tree_from_json(fields: dict[str, Any], **details: Any) -> Tree:
    """Builds a tree from its object; keys that a tree does not have are ignored."""
    if "parents" not in fields:
        raise InputError("the tree has no `parents`. Add them, counted from 0 with -1 at the root.")
    return Tree(**{key: fields[key] for key in KEYS if fields.get(key) is not None} | details)


def _inner_objects(fields: dict[str, Any]) -> list[dict[str, Any]]:
    lists = (value if isinstance(value, list) else [value] for value in fields.values())
    return [item for items in lists for item in items if isinstance(item, dict)]


def nested_example(value: Any, place: str, options: Options) -> Entry:
    """Any JSON as one tree. A `label` or `id` at its top is no input, unless its parts have one."""
    own = {}
    if isinstance(value, dict):
        inner, value = _inner_objects(value), dict(value)
        for role, key in (("label", options.label_column or "label"), ("id", "id")):
            is_shared = key != options.label_column and any(key in item for item in inner)
            if not is_shared and not isinstance(value.get(key), dict | list):
                own[role] = value.pop(key, None)
    return assemble([from_json(value)], own.get("label"), own.get("id"), place)


def is_nested(value: Any, options: Options) -> bool:
    """Whether a value is itself a tree, and not a row that holds one."""
    if not isinstance(value, dict):
        return isinstance(value, list)
    if options.columns or not _TREE_KEYS.isdisjoint(value):
        return False
    values, inner = list(value.values()), _inner_objects(value)
    if columns := Columns.find(list(value), Options("")):
        key = list(value)[columns.inputs[0]]
        is_word = not isinstance(value[key], dict | list) and not holds_trees(key, [value[key]])
        return is_word and isinstance(value.get("children"), list)
    if "children" in value:
        return True
    # A tree or a sentence under a key that --column has to name.
    if any("parents" in item and "tokens" in item for item in inner):
        return False
    if options.any_json:
        return True
    near = [*values, *(item.get(key) for item in inner for key in ("tree", "text", "sentence"))]
    if any(isinstance(item, str) and item.count(" ") > 2 for item in near):
        return False
    listed = (item for items in values if isinstance(items, list) for item in items)
    return bool(inner) or any(isinstance(item, list) for item in listed)


def _side(key: str, value: Any) -> str | Tree:
    if isinstance(value, str):
        return cell_input(value, holds_trees(key, [value]), key)
    if not isinstance(value, dict | list):
        raise InputError(f"{key!r} must be a tree or a sentence.")
    try:
        if isinstance(value, dict) and not _TREE_KEYS.isdisjoint(value):
            return tree_from_json(value)
        return from_json(value)
    except InputError as error:
        raise InputError(f"in {key!r}, {error.cause}") from None


def input_columns(keys: list[str], options: Options) -> Columns | None:
    """Where an object's inputs are; `None` if its keys are those of a tree."""
    if not options.columns and not _TREE_KEYS.isdisjoint(keys):
        return None
    if columns := Columns.find(keys, options):
        return columns
    raise InputError(
        f"the keys {', '.join(keys[:8])} hold no tree. Give `tokens` and `parents`, or `a` and "
        "`b`, or `text`; or name a key with --column; or give --format nested to read all of it."
    )


def object_example(fields: Any, place: str, options: Options) -> Entry:
    """The example in an object with a tree's keys, or with a table's column names."""
    if not isinstance(fields, dict):
        raise InputError(f"expected an object, not a {type(fields).__name__}. Write one a line.")
    keys, values = list(fields), list(fields.values())
    if columns := input_columns(keys, options):
        label, id = (None if i is None else values[i] for i in (columns.label, columns.id))
    else:
        label, id = fields.get(options.label_column or "label"), fields.get("id")
    if isinstance(label, str) and not fields.get("keep_spaces"):
        label = label.strip()
        if columns and keys[columns.label or 0] == "gold_label" and label == "-":
            label = None  # SNLI's mark for no agreement.
    if columns is None:
        return tree_from_json(fields, source=place, label=label)
    return assemble([_side(keys[i], values[i]) for i in columns.inputs], label, id, place)
