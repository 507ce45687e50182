"""`write`: examples as JSON lines."""

import contextlib
import gzip
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tf_mtree import atomic
from tf_mtree.errors import InputError
from tf_mtree.formats.documents.jsonl import json_line
from tf_mtree.formats.documents.objects import to_json
from tf_mtree.formats.language.parallel import is_parallel
from tf_mtree.formats.source import MAX_LINE, PathLike
from tf_mtree.trees.tree import Example, Pair, Tree, place_of


@contextlib.contextmanager
def _target(path: PathLike) -> Iterator[Any]:
    """A file takes its place only once it is whole, so it may be the one that is being read."""
    if str(path) == "-":
        yield sys.stdout.buffer
    elif (
        path := Path(path)
    ).exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("wb") as file:
            yield file
    else:
        atomic.require_local(path)
        opening = gzip.open if path.suffix == ".gz" else open
        with atomic.replacing(path.resolve()) as partial, opening(partial, "wb") as file:
            yield file


def _line(example: Example, position: int) -> bytes:
    if not isinstance(example, Tree | Pair):
        cause = f"a {type(example).__name__} cannot be written. Give trees or pairs."
        raise InputError(cause, f"example {position}")
    if len(line := json_line(to_json(example))) >= MAX_LINE:
        cause = f"its line would have over {MAX_LINE:,} characters, the limit. Use `write_records`."
        raise InputError(cause, place_of(example, position))
    try:
        return f"{line}\n".encode()
    except UnicodeEncodeError:
        cause = "a string holds half of a character. Mend it."
        raise InputError(cause, place_of(example, position)) from None


def write(examples: Iterable[Example], path: PathLike) -> int:
    """Writes JSON lines that `read` gives back unchanged, and returns how many.

    Args:
        examples: Trees or pairs.
        path: The file, which is gzipped if it ends in `.gz`; or `-` for standard output.
    """
    name, count = "<stdout>" if str(path) == "-" else str(path), 0
    if Path(path).is_dir() or is_parallel(Path(path)):
        raise InputError("JSON lines cannot be read back from this name. End it in .jsonl.", name)
    examples = [examples] if isinstance(examples, Tree | Pair) else examples
    with atomic.writing(Path(name)), _target(path) as file:
        for count, example in enumerate(examples, 1):
            file.write(_line(example, count - 1))
    return count
