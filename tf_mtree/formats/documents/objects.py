"""Trees as JSON values: this package's own form, or any other nested value."""

import json
import re
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.indexed import from_indexed, is_indexed
from tf_mtree.formats.entries import too_many_nodes
from tf_mtree.formats.labels import MISSING
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.values.keyed_words import with_quoted_numbers
from tf_mtree.trees.converters import json_tree
from tf_mtree.trees.nested_records import objects_tree
from tf_mtree.trees.plans import with_measurements
from tf_mtree.trees.transforms import numbers_as_fields
from tf_mtree.trees.tree import MAX_NODES, Example, Pair, Tree

KEYS = ["id", "tokens", "parents", "relations", "label", "tags", "node_labels"]
KEYS += ["features", "edge_features", "extra_edges", "fields", "about", "group"]
STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
MOST_LISTS = 3 * MAX_NODES  # A node may have features, edge features and an extra edge.
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def to_json(example: Example) -> dict[str, Any]:
    """An example as the object that `read` takes back."""
    if isinstance(example, Pair):
        a, b = to_json(example.a), to_json(example.b)
        fields: dict[str, Any] = {"id": example.id, "a": a, "b": b, "label": example.label}
        fields["group"] = example.group
    else:
        fields = {key: getattr(example, key) for key in KEYS}
        fields = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in fields.items()}
        fields["fields"] = example.fields and dict(example.fields)
    labels = example.label if isinstance(example.label, tuple) else [example.label]
    names = [label for label in labels if isinstance(label, str)]
    if any(not name or name != name.strip() or MISSING.fullmatch(name) for name in names):
        fields["keep_spaces"] = True
    return {k: v for k, v in fields.items() if v is not None and (v != () or k == "label")}


def tree_from_json(fields: dict[str, Any], **details: Any) -> Tree:
    """Builds a tree from its object; keys that a tree does not have are ignored."""
    if "parents" not in fields:
        raise InputError("the tree has no `parents`. Add them, counted from 0 with -1 at the root.")
    return Tree(**{key: fields[key] for key in KEYS if fields.get(key) is not None} | details)


def decoded(text: str, name: str = "", line: int = 1) -> Any:
    """The value of a JSON text, whose size is checked before it takes any memory."""
    if len(text) > 2 * MAX_NODES:
        bare = re.sub(STRING, "", text)
        lists = bare.count("[") + bare.count("{")
        # A tree's own form has several values for each node, and numbers take little memory.
        heavy = max(lists, bare.count(":"), text.count('"') // 4)
        is_large = max(lists, bare.count(",")) > MAX_NODES
        if is_large and (heavy > MOST_LISTS or '"parents"' not in text):
            raise too_many_nodes()
    try:
        value = json.loads(text)
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except RecursionError:
        raise InputError("the JSON nests too deep. Give it as `tokens` and `parents`.") from None
    except UnicodeEncodeError:
        raise InputError("a string holds half of a character. Mend its \\u escape.") from None
    except ValueError as error:
        cause = f"this is not valid JSON ({getattr(error, 'msg', 'too large')}). Mend it."
        place = name and f"{name}:{line + getattr(error, 'lineno', 1) - 1}"
        raise InputError(cause, place) from None
    return value


def inner_objects(*values: Any) -> list[dict[str, Any]]:
    """The objects that these values are, or list."""
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, dict)]


def is_tree_object(value: Any) -> bool:
    """Whether this is a tree's own form. A syntax tree may have a key `tokens` too."""
    if not isinstance(value, dict) or "parents" not in value or inner_objects(value["parents"]):
        return False
    return bool(value.keys() & {"tokens", "features", "fields"}) or value.keys() <= {*KEYS}


def _refuses_json(options: FileOptions) -> bool:
    """Whether training had no nested JSON. If that is unknown, a folder may have mixed formats."""
    takes_json = options.reading.takes_json
    return (
        options.reading.raw_text and not options.any_json if takes_json is None else not takes_json
    )


def _not_what_the_model_reads(value: Any, options: FileOptions) -> InputError:
    given = "a list" if isinstance(value, list) else "a nested object"
    wanted = "the text as one string, or " if options.reading.raw_text else ""
    return InputError(
        f"this is {given}, and the model was not trained on nested JSON. Give {wanted}a row like "
        "those of the training file, or a tree with `parents`."
    )


def nested_tree(value: Any, options: FileOptions) -> Tree:
    """A node for each object, if their children are named, and else for each value."""
    drop = options.asked("drop")
    drop = with_measurements(drop, value) if options.typed_values else drop
    if children := options.asked("children"):
        root = value[0] if isinstance(value, list) and len(value) == 1 else value
        return objects_tree(root, children, drop)
    if _refuses_json(options):
        raise _not_what_the_model_reads(value, options)
    tree = json_tree(value, drop)
    if not options.number_fields:
        return tree
    options.found["transforms"] = ("numbers_as_fields",)  # For trees that a run is given later.
    return with_quoted_numbers(numbers_as_fields(tree), options)


def value_tree(value: Any, options: FileOptions) -> Tree:
    """The tree of any nested value."""
    if is_tree_object(value):
        return tree_from_json(value)
    sole = next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value
    is_for_text = options.reading.raw_text and _refuses_json(options)
    is_listed = is_indexed(sole) and not (options.asked("children") or is_for_text)
    return from_indexed(sole) if is_listed else nested_tree(value, options)
