"""Embeds trees into libraries and searches them. Another model's library is refused."""

import contextlib
import functools
import hashlib
import itertools
import json
import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_mtree import atomic
from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.migrations import EARLIER_READING
from tf_mtree.retrieval.changes import Change
from tf_mtree.retrieval.groups import groups_of_change, groups_within
from tf_mtree.retrieval.library import Chunk, Library, is_library, write_library
from tf_mtree.retrieval.neighbours import SearchOptions, duplicates, neighbours, progress
from tf_mtree.retrieval.nesting import Nesting
from tf_mtree.tasks.description import Description, origin_of
from tf_mtree.trees.tree import Example, Tree, place_of

log = logging.getLogger(__name__)

Batches = Iterator[tuple[int, list[Example]]]  # Each with its first example's position.


def fingerprint(weights: Iterable[np.ndarray], description: Description) -> str:
    """A hash of all that decides a tree's vector: the weights, and how input becomes trees."""
    # Without the defaults, so that a release with one more option still knows its libraries.
    # Likewise without what a migration sets. Runs that differ in that differ in their weights too.
    usual, stored = Reading().to_json(), description.reading.to_json().items()
    reading = {k: v for k, v in stored if v != usual[k] and k not in EARLIER_READING}
    shape = json.dumps([reading, description.structure, description.binarize], sort_keys=True)
    digest = hashlib.sha256(shape.encode())
    for weight in weights:
        digest.update(np.ascontiguousarray(weight).tobytes())
    return digest.hexdigest()


class Searcher:
    """Searches with one model. An input is a library's path, or what `read` takes."""

    def __init__(
        self,
        read: Callable[[Any], Batches],
        embed: Callable[[list[Example]], np.ndarray],
        fingerprint: Callable[[], str],
    ) -> None:
        self._read, self._embed, self._fingerprint = read, embed, functools.cache(fingerprint)

    def save(self, given: Any, path: Path) -> int:
        """Writes a library, and returns the number of its trees."""
        if path.exists() and not is_library(path):
            raise InputError("this exists, and is no library. Give a new name.", str(path))
        with atomic.replacing(path) as partial:
            partial.touch()  # A folder that cannot be written is found before the work.
            return self._write(self._started(given), partial)

    def nearest(self, queries: Any, among: Any, options: SearchOptions) -> Iterator[dict[str, Any]]:
        """Yields each query's neighbours in `among`, or else the queries' near-duplicates."""
        with self._libraries(queries, among) as (first, other):
            if first is not None and other is not None:
                yield from neighbours(first, other, options)
            elif first is not None:
                yield from duplicates(first, options)

    def groups(
        self, given: Any, among: Any, paths: Sequence[str], options: SearchOptions
    ) -> list[dict[str, Any]]:
        """The groups of near-duplicates. `among` is from before a change, which touched `paths`."""
        with self._libraries(given, among) as (first, other):
            if first is not None and other is not None:
                return groups_of_change(Change(first, other, paths), options)
            return [] if first is None else groups_within(first, options)

    @contextlib.contextmanager
    def _libraries(self, queries: Any, among: Any) -> Iterator[list[Library | None]]:
        """Both inputs as libraries. Without queries there is nothing to search, and no library."""
        with contextlib.ExitStack() as stack:
            # Both are opened first, so that a fault in one does not wait for the other's vectors.
            first = self._opened(queries, stack) if is_library(queries) else self._any(queries)
            other: Library | Batches | None = None
            if among is not None:
                other = self._opened(among, stack) if is_library(among) else self._started(among)
            if first is None:
                log.warning("There are no trees to search for.")
                other = None
            yield [
                x if x is None or isinstance(x, Library) else self._embedded(x, stack)
                for x in (first, other)
            ]

    def _opened(self, path: Any, stack: contextlib.ExitStack) -> Library:
        library = stack.enter_context(Library(path))
        if library.model != self._fingerprint():
            raise InputError(
                "another model made these vectors, or this run has changed since. Search with that "
                "model, or write them again with `mtree embed RUN FILE --save`.",
                str(path),
            )
        return library

    def _embedded(self, batches: Batches, stack: contextlib.ExitStack) -> Library:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mtree-")), "vectors")
        with atomic.writing(path, "retry, or set TMPDIR to another folder"):
            self._write(batches, path)
        return stack.enter_context(Library(path))

    def _any(self, given: Any) -> Batches | None:
        """The batches, of which the first has been read; `None` if there is none."""
        first = next(batches := self._read(given), None)
        return None if first is None else itertools.chain([first], batches)

    def _started(self, given: Any) -> Batches:
        if (batches := self._any(given)) is None:
            place = str(given) if isinstance(given, str | Path) else ""
            raise InputError("there are no trees to search in. Give some.", place)
        return batches

    def _write(self, batches: Batches, path: Path) -> int:
        return write_library(path, self._chunks(batches), self._fingerprint())

    def _chunks(self, batches: Batches) -> Iterator[Chunk]:
        nesting = Nesting()
        with progress("Embedding") as bar:
            for start, examples in batches:
                places, depths = [], []
                for position, tree in enumerate(examples, start):
                    if not isinstance(tree, Tree):
                        cause = (
                            "this is a pair, and a search takes single trees. Give one --column."
                        )
                        raise InputError(cause, place_of(tree, position))
                    places.append(origin_of(tree, position) | {"nodes": len(tree)})
                    depths.append(nesting.depth(tree))
                yield Chunk(self._embed(examples), places, depths)
                bar.update(len(examples))
