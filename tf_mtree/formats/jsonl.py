"""Trees and pairs as JSON lines, read and written."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.columns import Columns, cell_input, holds_trees
from tf_mtree.formats.entries import Entry, Options, assemble, attempt
from tf_mtree.formats.source import Line
from tf_mtree.trees.tree import Example, Pair, Tree

_KEYS = ["id", "tokens", "parents", "relations", "label", "tags", "node_labels"]
_KEYS += ["features", "edge_features", "extra_edges"]
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# JSON allows these as they are, but terminals obey them and some readers split lines at them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def to_json(example: Example) -> dict[str, Any]:
    """An example as the object that `read` takes back."""
    if isinstance(example, Pair):
        a, b = to_json(example.a), to_json(example.b)
        fields: dict[str, Any] = {"id": example.id, "a": a, "b": b, "label": example.label}
    else:
        fields = {key: getattr(example, key) for key in _KEYS}
        fields = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in fields.items()}
    return {key: value for key, value in fields.items() if value is not None and value != ()}


def json_line(value: Any) -> str:
    """JSON on one line that is safe to print."""
    return _UNSAFE.sub(lambda c: f"\\u{ord(c[0]):04x}", json.dumps(value, ensure_ascii=False))


def tree_from_json(fields: dict[str, Any], **details: Any) -> Tree:
    """Builds a tree from its object; keys that a tree does not have are ignored."""
    if "parents" not in fields:
        raise InputError("the tree has no `parents`. Add them, counted from 0 with -1 at the root.")
    return Tree(**{key: fields[key] for key in _KEYS if fields.get(key) is not None} | details)


def _example(line: str, place: str, options: Options) -> Entry:
    try:
        fields = json.loads(line)
        if _SURROGATE_ESCAPE.search(line):
            json.dumps(fields, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InputError("a string holds half of a character. Mend its \\u escape.") from None
    except (ValueError, RecursionError) as error:
        cause = f"this is not valid JSON ({getattr(error, 'msg', 'too large')})."
        raise InputError(f"{cause} Write one whole object on each line, and no array.") from None
    if not isinstance(fields, dict):
        raise InputError(f"expected an object, not a {type(fields).__name__}. Write one a line.")

    keys, values = list(fields), list(fields.values())
    columns = None
    if options.columns or not {"parents", "tokens", "features"} & fields.keys():
        if not (columns := Columns.find(keys, options)):
            raise InputError(
                f"the keys {', '.join(keys[:8])} hold no tree. Give `tokens` and `parents`, or "
                "`a` and `b`, or `text`; or name a key with --column."
            )
        label, id = (None if i is None else values[i] for i in (columns.label, columns.id))
    else:
        label, id = fields.get(options.label_column or "label"), fields.get("id")
    if isinstance(label, str):
        label = label.strip()
        if columns and keys[columns.label or 0] == "gold_label" and label == "-":
            label = None  # SNLI's mark for no agreement.
    if columns is None:
        return tree_from_json(fields, source=place, label=label)

    def side(key: str, value: Any) -> str | Tree:
        if isinstance(value, str):
            return cell_input(value, holds_trees(key, [value]), key)
        if not isinstance(value, dict):
            raise InputError(f"{key!r} must be a tree or a sentence.")
        try:
            return tree_from_json(value)
        except InputError as error:
            raise InputError(f"in {key!r}, {error.cause}") from None

    return assemble([side(keys[i], values[i]) for i in columns.inputs], label, id, place)


def read_jsonl(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    """Yields an example per line."""
    for number, line in lines:
        if line.strip():
            place = f"{options.name}:{number}"
            yield attempt(place, _example, line, place, options)
