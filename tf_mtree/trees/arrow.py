"""The rows of a pyarrow table as dicts of plain values."""

from typing import Any


def _in_microseconds(kind: Any) -> Any:
    """A type without nanoseconds at any depth, which Python's own times cannot hold."""
    import pyarrow as pa

    def inner(field: Any) -> Any:
        return field.with_type(_in_microseconds(field.type))

    if getattr(kind, "unit", None) == "ns":
        if pa.types.is_timestamp(kind):
            return pa.timestamp("us", kind.tz)
        return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(inner(kind.value_field))
    return kind


def _values(column: Any) -> list[Any]:
    import pyarrow as pa

    if column.type == pa.duration("ns"):  # In seconds, as all durations end up, but unrounded.
        return [None if ns is None else ns / 1e9 for ns in column.cast(pa.int64()).to_pylist()]
    if (kind := _in_microseconds(column.type)) != column.type:
        column = column.cast(kind, safe=False)
    return column.to_pylist(maps_as_pydicts="lossy")


def arrow_rows(table: Any) -> list[Any]:
    """The rows of a table or a record batch, or the items of an array. A map becomes a dict."""
    if not hasattr(table, "column_names"):
        return _values(table)
    rows = zip(*map(_values, table.columns), strict=True)
    return [dict(zip(table.column_names, row, strict=True)) for row in rows]
