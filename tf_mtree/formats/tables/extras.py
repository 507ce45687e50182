"""What a row says of its example besides the input and the label: its group and its context."""

from collections.abc import Mapping
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, changed, in_context, label_from_text
from tf_mtree.formats.options import FileOptions, key_like
from tf_mtree.trees.fields import field_value, record_fields


def cell_value(cell: Any) -> Any:
    """A cell of text as a field. Its truth values are those that JSON's become."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    return text.lower() if text in ("True", "False", "TRUE", "FALSE") else text or None


def extra_keys(keys: list[str], options: FileOptions) -> tuple[str | None, dict[str, str]]:
    """The group's key, which only training needs, and the key of each part of the context."""
    group = key_like(options.asked("group"), keys)
    if options.group and group is None:
        cause = f"there is no {options.group!r} here."
        raise InputError(f"{cause} Add it, or give --group one of {', '.join(keys[:12])}.")
    context = {}
    for name in options.asked("context"):
        if (key := key_like(name, keys)) is None:
            cause = f"there is no {name!r} here, which --context makes an input."
            raise InputError(f"{cause} Give it beside the tree, and empty if it is unknown.")
        context[name] = key
    return group, context


def with_extras(entry: Entry, row: Mapping[str, Any], options: FileOptions, typed: bool) -> Entry:
    """An entry with its row's group and context. `typed` values are no mere text."""
    if not (options.asked("group") or options.asked("context")):
        return entry
    group, context = extra_keys(list(map(str, row)), options)
    if group is not None:
        value = row[group]
        value = label_from_text(value) if isinstance(value, str) else field_value(group, value)
        entry = changed(entry, group=value)
    values = {name: row[key] if typed else cell_value(row[key]) for name, key in context.items()}
    return in_context(entry, record_fields(values, options.asked("drop")))
