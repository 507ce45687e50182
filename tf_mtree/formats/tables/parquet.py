"""Parquet tables."""

import io
import math
from collections.abc import Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.objects import KEYS, input_columns, object_example
from tf_mtree.formats.entries import Entry, Options, attempt

_BATCH_ROWS = 256


def _needed(names: list[str], options: Options) -> list[str]:
    """Only these are read, since a table may hold images beside its trees."""
    try:
        columns = input_columns(names, options)
    except InputError as error:
        raise InputError(error.cause, options.name) from None
    if columns is None:
        return [name for name in names if name in (*KEYS, options.label_column)]
    return [
        name for i, name in enumerate(names) if i in (*columns.inputs, columns.label, columns.id)
    ]


def read_parquet(stream: Any, options: Options) -> Iterator[Entry]:
    """Yields an example per row, whose number stands in for a line's."""
    import pyarrow
    import pyarrow.parquet

    # The index is at the file's end, and pipes and archives cannot go there and back.
    is_file = isinstance(stream, io.BufferedReader) and stream.seekable()
    number = 0
    try:
        table = pyarrow.parquet.ParquetFile(stream if is_file else io.BytesIO(stream.read()))
        needed = _needed(table.schema_arrow.names, options)
        for batch in table.iter_batches(_BATCH_ROWS, columns=needed, use_threads=False):
            for row in batch.to_pylist():
                number += 1
                place = f"{options.name}:{number}"
                # Data frames write a missing number as NaN.
                row = {
                    k: None if isinstance(v, float) and math.isnan(v) else v for k, v in row.items()
                }
                yield attempt(place, object_example, row, place, options)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        cause = f"this is not a whole Parquet file ({str(error).strip()[:100]}). Fetch it again."
        raise InputError(cause, f"{options.name}:{number + 1}") from None
