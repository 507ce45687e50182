"""Parquet tables."""

import datetime
import decimal
import io
import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.objects import KEYS
from tf_mtree.formats.documents.paths import first_key
from tf_mtree.formats.documents.records import Records
from tf_mtree.formats.entries import Entry, attempt
from tf_mtree.formats.options import FileOptions, plain
from tf_mtree.formats.tables.columns import ID_NAMES, LABEL_NAMES, usual_inputs
from tf_mtree.formats.tables.nodes import are_nodes, read_nodes
from tf_mtree.formats.tables.spans import is_offset
from tf_mtree.trees.arrow import arrow_rows

_BATCH_ROWS = 256
_NOT_IN_JSON = re.compile("decimal|binary|uuid|date|time|duration")


def _needed(names: list[str], options: FileOptions) -> list[str]:
    """The columns to read. The others are skipped, since they may hold images."""
    named = [*options.columns, *options.reading.columns, *usual_inputs(names, options.is_code)]
    if are_nodes([dict.fromkeys(names)], options):
        return names
    if "parents" not in names and not any(first_key(name, names) for name in named):
        return names  # So that the error lists them.
    others = [options.wanted_label, options.asked("group"), *options.asked("context")]
    others += [*options.asked("about"), *filter(is_offset, names)]
    wanted = [key for name in (*named, *others) if name and (key := first_key(name, names))]
    known = {*map(plain, [*wanted, *KEYS, *LABEL_NAMES, *ID_NAMES, "a", "b"])}
    return [name for name in names if plain(name) in known]


def _as_json(value: Any, is_id: bool, in_seconds: bool) -> Any:
    """A value of a type that JSON lacks. Durations are text, unless they are `in_seconds`."""
    if isinstance(value, list | tuple):
        return [_as_json(item, is_id, in_seconds) for item in value]
    if isinstance(value, dict):
        return {key: _as_json(item, is_id, in_seconds) for key, item in value.items()}
    if isinstance(value, decimal.Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, datetime.timedelta) and in_seconds:
        return value.total_seconds()
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return value.hex() if is_id else value  # Refused where it is used.
    return value if isinstance(value, str | int | float | None) else str(value)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """The columns in which Hugging Face numbers its classes, alone or in lists."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        kinds = {
            name: kind[0] if isinstance(kind, list) else kind for name, kind in features.items()
        }
        kinds = {name: kind.get("feature", kind) for name, kind in kinds.items()}
        return {name: k["names"] for name, k in kinds.items() if k.get("_type") == "ClassLabel"}
    except (TypeError, LookupError, ValueError, AttributeError):
        return {}


def _named(number: Any, names: list[str], as_score: bool) -> Any:
    if isinstance(number, list):
        return [_named(item, names, as_score) for item in number]
    if not isinstance(number, int) or as_score or number >= len(names):
        return None if number == -1 else number
    return None if number < 0 else names[number]


def _rows(stream: Any, options: FileOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each row after its place, which is `FILE:ROW`."""
    import pyarrow
    import pyarrow.parquet

    # The index is at the file's end, and pipes and archives cannot go there and back.
    is_file = isinstance(stream, io.BufferedReader) and stream.seekable()
    number = 0
    try:
        table = pyarrow.parquet.ParquetFile(stream if is_file else io.BytesIO(stream.read()))
        schema = table.schema_arrow
        needed, classes = _needed(schema.names, options), _class_names(schema)
        odd = {field.name for field in schema if _NOT_IN_JSON.search(str(field.type))}
        for batch in table.iter_batches(_BATCH_ROWS, columns=needed, use_threads=False):
            for row in arrow_rows(batch) if options.typed_values else batch.to_pylist():
                for key, value in row.items():
                    if key in classes:
                        row[key] = _named(value, classes[key], options.reading.prefer_scores)
                    elif key in odd:
                        row[key] = _as_json(value, plain(key) in ID_NAMES, options.typed_values)
                    elif isinstance(value, float) and math.isnan(value):
                        row[key] = None
                number += 1
                yield f"{options.name}:{number}", row
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        cause = f"this is not a whole Parquet file ({str(error).strip()[:100]}). Fetch it again."
        raise InputError(cause, f"{options.name}:{number + 1}") from None


def read_parquet(stream: Any, options: FileOptions) -> Iterator[Entry]:
    """Yields an example per row, or a tree for each id if the rows are nodes."""
    rows = _rows(stream, options)
    first = list(itertools.islice(rows, _BATCH_ROWS))
    sample, rows = [row for _, row in first], itertools.chain(first, rows)
    if are_nodes(sample, options):
        yield from read_nodes(rows, options)
        return
    records = Records(sample, options, only_rows=True)
    for place, row in rows:
        yield attempt(place, records.example, row, place)
