"""Values of JSON, Parquet or Python as examples: ready trees, rows of a table, or nested trees."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.head_lists import with_parents
from tf_mtree.formats.documents.indexed import is_indexed
from tf_mtree.formats.documents.objects import (
    inner_objects,
    is_tree_object,
    nested_tree,
    tree_from_json,
    value_tree,
)
from tf_mtree.formats.documents.paths import widened
from tf_mtree.formats.entries import Entry, assemble, attempt, changed
from tf_mtree.formats.labels import label_of
from tf_mtree.formats.options import FileOptions, key_like, plain
from tf_mtree.formats.tables.cells import holds_trees, lone_input
from tf_mtree.formats.tables.columns import Columns, code_advice, usual_inputs
from tf_mtree.formats.tables.extras import extra_keys, with_extras
from tf_mtree.formats.tables.spans import with_spans
from tf_mtree.trees.tree import Example

_TREE_KEYS = {"tokens", "features", "parents"}


def _is_ready(value: Any) -> bool:
    """Whether this is a tree or a pair as `write` gives it."""
    return is_tree_object(value) or (
        isinstance(value, dict) and all(is_tree_object(value.get(side)) for side in "ab")
    )


def _has_children(fields: dict[str, Any], key: str) -> bool:
    """Whether an object with a text under `key` is a node, such as a post with its replies."""
    for name, value in fields.items():
        if not isinstance(value, list):
            continue
        below = inner_objects(value)
        is_named = name == "children" or (name == "replies" and below == value)
        if is_named or any(key in item and name in (*item, "comments") for item in below):
            return not isinstance(fields[key], dict | list) and not holds_trees(key, [fields[key]])
    return False


def _wraps_examples(value: Any) -> bool:
    if not isinstance(value, list) or not value or inner_objects(value) != value:
        return False
    are_rows = all(_is_ready(row) or ("label" in row and usual_inputs([*row])) for row in value)
    return (len(value) == 1 or are_rows) and not is_indexed(value)


def _is_nested(value: Any, any_json: bool) -> bool:
    """Whether a value is itself a tree, and not a row that holds one."""
    if not isinstance(value, dict) or _is_ready(value):
        return isinstance(value, list)
    if inputs := usual_inputs(list(value)):
        return _has_children(value, inputs[0])
    values, inner = list(value.values()), inner_objects(*value.values())
    if any(map(is_tree_object, inner)) or ("tokens" in value and not inner):
        return False  # A tree under a key that --column has to name, or one without `parents`.
    if any_json or any(isinstance(value.get(key), list | dict) for key in ("children", "replies")):
        return True
    near = [*values, *(item.get(key) for item in inner for key in ("tree", "text", "sentence"))]
    if any(isinstance(item, str) and item.count(" ") > 2 for item in near):
        return any(key in item for key in value for item in inner_objects(value[key]))
    listed = (item for items in values if isinstance(items, list) for item in items)
    return bool(inner) or any(isinstance(item, list) for item in listed)


def _holds_tree(value: Any, children: str) -> bool:
    """Whether a value is a ready tree or a row with one, and so not itself the top node."""
    if not isinstance(value, dict) or children in value:
        return False
    cells = [value[key] for key in usual_inputs(list(value))]
    return _is_ready(value) or any(inner_objects(c) or str(c)[:1] in ("{", "[") for c in cells)


class Records:
    """The first values decide for all, so that a lone leaf is a tree among trees."""

    def __init__(self, sample: list[Any], options: FileOptions, only_rows: bool = False) -> None:
        self._wrapped = bool(sample) and all(map(_wraps_examples, sample))
        is_directed = options.wanted_columns or "nested" in (options.format, options.reading.format)
        self._finds_heads = options.typed_values and not (is_directed or options.asked("children"))
        sample = [self._known(item) for value in sample for item in self.unwrapped(value)]
        rows = (attempt("", widened, value, options) for value in sample)
        self._rows: list[Any] = [row for row in rows if isinstance(row, dict)]
        self._columns: dict[tuple[str, ...], Columns] = {}
        named = options.wanted_columns
        self._named = bool(options.columns) or any(
            named and {*map(plain, named)} <= {*map(plain, row)} for row in self._rows
        )
        self._named |= bool(options.is_code or options.notation) and any(
            usual_inputs([*row], options.is_code, options.notation) != usual_inputs([*row])
            for row in self._rows
        )
        was_nested = options.reading.format == "nested" and not (options.format or options.columns)
        self._nested = options.format == "nested" or (
            was_nested and not any(map(_is_ready, sample))
        )
        if not self._nested and not self._named and (not named or options.reading.any_columns):
            self._nested = any(_is_nested(value, options.any_json) for value in sample[:1]) or any(
                _is_nested(row, False) for row in self._rows if usual_inputs(list(row))
            )
        if (children := options.asked("children")) and not self._named:
            self._nested = bool(sample) and not any(_holds_tree(v, children) for v in sample)
        self._nested &= not only_rows
        if self._nested:
            options.found["format"] = "nested"
            own = {str(row.get("label")) for row in self._rows}
            if own and own <= options.given_labels and not options.label_column:
                options = replace(options, label_column="label")  # The answer is no input.
        self._options = options

    def _known(self, value: Any) -> Any:
        """A value in a tree's own form, if it gives a tree by lists of words and heads."""
        return with_parents(value) if self._finds_heads else value

    def unwrapped(self, value: Any) -> list[Any]:
        """The examples in a value, which may be an array round each, as PostgreSQL writes plans."""
        return value if self._wrapped and _wraps_examples(value) else [value]

    def example(self, value: Any, place: str) -> Entry:
        """The example in one of a file's values."""
        value = widened(self._known(value), self._options)
        if self._nested:
            return self._nested_example(value, place)
        if isinstance(value, str):
            return assemble([lone_input(value, self._options)], None, None, place)
        if not isinstance(value, dict):
            raise InputError(f"expected an object, not a {type(value).__name__}. Write one a line.")
        options = self._options
        entry = with_spans(self._row_example(value, place), value, options)
        if _is_ready(value):  # It has its context among its fields, and its own group.
            entry = changed(entry, group=value.get("group"))
            if options.reading.context:
                options = replace(options, reading=replace(options.reading, context=()))
        return with_extras(entry, value, options, typed=True)

    def item(self, item: Any, place: str) -> Entry:
        """The example in what a program hands over."""
        if isinstance(item, Example):
            return item
        if isinstance(item, tuple) and len(item) != 2:
            raise InputError(f"the tuple has {len(item)} items. Give two, for a pair.")
        nested = self._nested or self._options.asked("children")
        if isinstance(item, str) and nested:
            item = lone_input(item, self._options, as_value=True)
        if isinstance(item, Mapping) or (isinstance(item, list) and nested):
            item = dict(item) if isinstance(item, Mapping) else item
            records = Records([item], self._options)
            return records.example(records.unwrapped(item)[0], place)
        sides = item if isinstance(item, tuple) else [item]
        entry = assemble([lone_input(side, self._options) for side in sides], None, None, place)
        is_ready = all(isinstance(side, Example) for side in sides)
        return entry if is_ready else with_extras(entry, {}, self._options, typed=True)

    def _nested_example(self, value: Any, place: str) -> Entry:
        """A `label` or `id` at the top is no input, unless the objects inside have one too."""
        label = id = None
        options, row = self._options, value if isinstance(value, dict) else {}
        group, context = extra_keys(list(map(str, row)), options)
        about = {k: row[k] for name in options.asked("about") if (k := key_like(name, row))}
        if isinstance(value, dict):
            value = {k: v for k, v in row.items() if k not in (group, *context.values(), *about)}
            inner = inner_objects(*value.values())
            shared = {key for key in ("label", "id") if any(key in item for item in inner)}
            named = options.wanted_label
            key = options.label_key([k for k in value if named or k not in shared], False)
            # The file's own `label` may give the answer away, even if another key is named.
            taken = {"label", "id"} - shared | ({key} if named else set())
            own = {k: value.pop(k) for k in taken & value.keys() if not inner_objects(value[k])}
            label, id = label_of(own.get(key), options, typed=True), own.get("id")
        tree = (nested_tree if is_tree_object(value) else value_tree)(value, options)
        entry = with_spans(assemble([tree], label, id, place), about, options)
        return with_extras(entry, row, options, typed=True)

    def _row_example(self, fields: dict[str, Any], place: str) -> Entry:
        options, reading, keys = self._options, self._options.reading, tuple(fields)
        if fields.get("keep_spaces"):
            options.verbatim.add(str(fields.get("label")))
        ready = not self._named and _is_ready(fields)
        is_other_kind = bool(reading.columns) or reading.format not in ("jsonl", "parquet")
        is_single = is_tree_object(fields) or (_TREE_KEYS & {*keys} and not usual_inputs(keys))
        if is_single and not self._named:
            label = fields.get(options.label_key(keys, is_other_kind) or "")
            label = label if fields.get("keep_spaces") else label_of(label, options, typed=True)
            return tree_from_json(fields, source=place, label=label)
        if keys not in self._columns:
            if ready:
                reading = replace(reading, any_label=reading.any_label or is_other_kind)
                options = replace(options, columns=("a", "b"), reading=reading)
            if not (columns := Columns.find(keys, options)):
                usual = "code" if options.is_code else "tree"
                wanted = " and ".join(options.wanted_columns) or usual
                raise InputError(
                    f"the keys {', '.join(keys[:8])} hold no {wanted}. Give `tokens` and "
                    "`parents`, or `a` and `b`, or `text`; or name a key with --column; or give "
                    "--format nested to read all of it." + code_advice(keys, options)
                )
            self._columns[keys] = columns
            columns.settle([[row.get(key) for key in keys] for row in self._rows])
            if ready:
                options.found.update(columns=(), any_columns=False)
        columns = self._columns[keys]
        if not self._named and _has_children(fields, keys[columns.inputs[0]]):
            raise InputError(
                "this object has children, and the first ones had none. Give --format nested to "
                "read each as a tree, or --column to read one key alone."
            )
        return columns.example(list(fields.values()), place, True, bool(fields.get("keep_spaces")))
