"""Tables with a row for each node, which `--nodes` names."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, label_from_text
from tf_mtree.formats.labels import label_of
from tf_mtree.formats.options import NUMBER, FileOptions, key_like
from tf_mtree.formats.tables.extras import extra_keys
from tf_mtree.formats.tables.numbers import respell_numbers
from tf_mtree.trees.fields import is_dropped
from tf_mtree.trees.node_rows import NodeTable


def are_nodes(rows: list[Any], options: FileOptions) -> bool:
    """Whether rows are nodes. A run that was trained on such rows takes whole trees too."""
    if options.nodes or options.columns or not options.reading.nodes:
        return bool(options.nodes)
    keys = [key for row in rows if isinstance(row, Mapping) for key in row]
    has_ids = all(key_like(name, keys) for name in options.reading.nodes[:2])
    return has_ids or (bool(keys) and {"parents", "tree"}.isdisjoint(keys))


def _roles(keys: list[str], options: FileOptions) -> NodeTable:
    names = []
    for name in options.asked("nodes"):
        if (key := key_like(name, keys)) is None:
            cause = f"there is no column {name!r}. Add it, or give --nodes three of"
            raise InputError(f"{cause} {', '.join(keys[:12])}.")
        names.append(key)
    group, context = extra_keys(keys, options)
    # A folder may give the label, and `score` or `class` may well be a node's own.
    label = key_like(options.label_key(keys, False), keys)
    drop = tuple(key_like(p, keys) or p if "*" not in p else p for p in options.asked("drop"))
    for pattern in drop if options.drop else ():
        if not any(is_dropped(key, (pattern,)) or pattern.startswith(f"{key}.") for key in keys):
            options.warn(f"{options.name}: Warning: --drop {pattern} fits no column.")
    (tree, node, parent), check = names, options.reading.spellings.check
    return NodeTable(tree, node, parent, label, group, (*context.values(),), drop, check)


def read_nodes(
    given: Iterable[tuple[str, Any]], options: FileOptions, typed: bool = True
) -> Iterator[Entry]:
    """Yields a tree for each id, once all rows are in. Each row, or its error, has its place."""
    rows: list[tuple[str, dict[str, Any]]] = []
    keys: dict[str, Any] = {}
    for place, row in given:
        if isinstance(row, dict):
            rows.append((place, row))
            keys.update(row)
        elif isinstance(row, InputError):
            yield InputError(row.cause, row.place or place)
        else:
            yield InputError(f"expected a node's row, not a {type(row).__name__}.", place)
    if not rows:
        return
    try:
        table = _roles(list(map(str, keys)), options)
    except InputError as error:
        raise InputError(error.cause, rows[0][0]) from None
    if not typed and options.reading.fields is None:
        kept = [key for key in keys if key not in table.roles and not is_dropped(key, table.drop)]
        kept = [key for key in kept if options.kind_of(key) in (None, NUMBER)]
        respell_numbers(kept, rows, options.typed_values)
    for _, row in rows:
        if table.label in row:
            row[table.label] = label_of(row[table.label], options, typed)
        if table.group and isinstance(row.get(table.group), str):
            row[table.group] = label_from_text(row[table.group])
    trees, rows = table.trees(iter(rows)), []  # The rows are freed as they are used.
    yield from trees
