"""Reads a user's files the way a job says."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError, LeftOut
from tf_mtree.formats.code.languages import is_source
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import PathLike, Paths, display_name
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.formats.tables.columns import INFERENCE_LABELS
from tf_mtree.trees.tree import Example, Pair

log = logging.getLogger(__name__)

_MOST_SHOWN = 10


def _listed(path: Paths) -> list[PathLike]:
    return [path] if isinstance(path, str | os.PathLike) else list(path)


def names_of(path: Paths) -> str:
    """One or several files, as a message names them."""
    first, *rest = _listed(path)
    return display_name(first) + (f" and {len(rest):,} more" if rest else "")


class Skipper:
    """Reports and counts the examples that are skipped, or refuses them if none may be."""

    def __init__(self, allowed: bool) -> None:
        self.allowed = allowed
        self.count = 0

    def __call__(self, error: InputError) -> None:
        if not (self.allowed or isinstance(error, LeftOut)):
            raise error
        self.count += 1
        if self.count <= _MOST_SHOWN:
            log.warning(f"Skipped {error}")

    def report(self, path: Paths) -> None:
        """Says how many examples were skipped."""
        if self.count:
            plural = "s" if self.count > 1 else ""
            log.warning(f"{names_of(path)}: skipped {self.count:,} invalid example{plural}.")


def record_count(path: PathLike) -> int:
    """The examples in a folder of TFRecords; 0 for anything else, which is for `read_file`."""
    try:
        return max(0, int(json.loads((Path(path) / "records.json").read_bytes())["count"]))
    except (OSError, ValueError, KeyError, TypeError):
        return 0


def is_records(path: Paths) -> bool:
    """Whether `write_records` wrote all of these folders."""
    return all((Path(folder) / "records.json").is_file() for folder in _listed(path))


def read_file(reading: Reading, path: Paths, skip: Skipper, **flags: Any) -> Iterator[Example]:
    """`reading.read`, which also takes a folder of TFRecords, and reports what was skipped."""
    if is_records(path):
        from tf_mtree.data.records import decode_records

        records = (example for folder in _listed(path) for example in decode_records(folder))
        yield from (reading.accepted(example, at) for at, example in enumerate(records))
    else:
        yield from reading.read(path, on_invalid=skip, **flags)
    skip.report(path)


def taken(reading: Reading, given: Any, parser: Parser | None = None) -> Iterator[Example]:
    """The examples in whatever a program hands over: a path, one item, or many."""
    # A misspelt path would otherwise be answered as a sentence.
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_path(given)):
        yield from read_file(reading, given, Skipper(False), parser=parser)
        return
    if isinstance(given, Iterator):  # Such as a large file's trees, which need not fit in memory.
        for position, item in enumerate(given):
            if not isinstance(item, Example):
                yield from reading.examples([item, *given], parser=parser)
            else:
                yield reading.accepted(item, position)
    else:
        yield from reading.examples(given, parser=parser)


def _is_path(text: str) -> bool:
    return bool(re.fullmatch(r"\S+\.[a-z]{2,7}", text)) or os.path.exists(text)  # noqa: PTH110


def _in_classes(examples: Iterable[Example]) -> Iterator[Example]:
    """Leaves out the source files that lie beside the classes' subfolders, if there are any."""
    loose, has_classes = [], False
    for example in examples:
        if example.label is None and is_source(example.source.rpartition(":")[0]):
            loose.append(example)
        else:
            has_classes = True
            yield example
    if not has_classes:
        yield from loose
    elif loose:
        count, first = len(loose), loose[0].source
        log.warning(
            f"Left out {count:,} of the trees, which lie in no subfolder, first at {first}."
        )


def decided(examples: Iterable[Example]) -> Iterator[Example]:
    """Leaves out inference pairs without a label, which SNLI and MultiNLI mark with `-`.

    Source files that are in no class go too.
    """
    blank: list[Example] = []
    is_inference = None  # The first label tells.
    for example in _in_classes(examples):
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
