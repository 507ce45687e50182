"""The keys that PostgreSQL adds to a query plan only once it has run the query."""

from collections.abc import Mapping
from typing import Any

from tf_mtree.trees.fields import is_dropped

_MEASURED = (
    *("Actual *", "Rows Removed by *", "Heap Fetches", "* Heap Blocks", "Index Searches"),
    *("Sort Method", "Sort Space *", "*-sort Groups", "Pre-sorted Groups"),
    *("Hash Buckets", "Hash Batches", "Original Hash *", "HashAgg Batches"),
    *("Peak Memory Usage", "Disk Usage", "Storage", "Maximum Storage"),
    *("Cache Hits", "Cache Misses", "Cache Evictions", "Cache Overflows"),
    *("Workers", "Workers Launched", "Tuples *", "Conflicting Tuples"),
    *("Shared * Blocks", "Local * Blocks", "Temp * Blocks", "*I/O * Time", "WAL *"),
    # These stand beside the top operator.
    *("Planning", "Planning Time", "Execution Time", "Triggers", "Timing", "Serialization"),
)


def with_measurements(drop: tuple[str, ...], value: Any) -> tuple[str, ...]:
    """The patterns to drop from a JSON value, with all else that EXPLAIN ANALYZE measured.

    Whoever drops `Actual *` from such a plan will predict for plans that have not been run, and
    those lack `Rows Removed by Filter` and its like too. For other values, `drop` stays as it is.
    """
    pending = [value] if drop and is_dropped("Actual Loops", drop) else []
    for _ in range(5):  # The top operator may lie in an array, under `Plan`, in a row.
        objects = [item for item in pending if isinstance(item, Mapping)]
        if any("Node Type" in item and "Actual Loops" in item for item in objects):
            return drop + _MEASURED
        lists = [item for item in pending if isinstance(item, list)]
        pending = [inner for outer in (*lists, *(o.values() for o in objects)) for inner in outer]
    return drop
