"""Reads a user's files the way a job says."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.reading import read
from tf_mtree.formats.source import PathLike, display_name
from tf_mtree.formats.tables.columns import INFERENCE_LABELS
from tf_mtree.trees.tree import Example, Pair

log = logging.getLogger(__name__)

_MOST_SHOWN = 10


class Skipper:
    """Reports and counts the examples that are skipped, or refuses them if none may be."""

    def __init__(self, allowed: bool) -> None:
        self.allowed = allowed
        self.count = 0

    def __call__(self, error: InputError) -> None:
        if not self.allowed:
            raise error
        self.count += 1
        if self.count <= _MOST_SHOWN:
            log.warning(f"Skipped {error}")

    def report(self, path: PathLike) -> None:
        """Says how many there were."""
        if self.count:
            plural = "s" if self.count > 1 else ""
            log.warning(f"{display_name(path)}: skipped {self.count:,} invalid example{plural}.")


def record_count(path: PathLike) -> int:
    """The examples in a folder of TFRecords; 0 for anything else, which is for `read_file`."""
    try:
        return max(0, int(json.loads((Path(path) / "records.json").read_bytes())["count"]))
    except (OSError, ValueError, KeyError, TypeError):
        return 0


def read_file(path: PathLike, skip: Skipper, **options: Any) -> Iterator[Example]:
    """`read`, which also takes a folder of TFRecords, and reports what was skipped."""
    if (Path(path) / "records.json").is_file():
        from tf_mtree.data.records import decode_records

        yield from decode_records(path)
    else:
        yield from read(path, on_invalid=skip, **options)
    skip.report(path)


def decided(examples: Iterable[Example]) -> Iterator[Example]:
    """Leaves out inference pairs without a label, which SNLI and MultiNLI mark with `-`."""
    blank: list[Example] = []
    is_inference = None  # The first label tells.
    for example in examples:
        if is_inference is not False and isinstance(example, Pair) and example.label is None:
            blank.append(example)
            continue
        if is_inference is None:
            is_inference = str(getattr(example, "label", "")).lower() in INFERENCE_LABELS
            yield from () if is_inference else blank
        yield example
    if is_inference is None:
        yield from blank
    elif is_inference and blank:
        count, first = len(blank), blank[0].source
        log.warning(f"Left out {count:,} of the pairs for want of a gold label, first at {first}.")
