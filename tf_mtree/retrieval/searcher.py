"""Embeds trees into libraries and searches them. Another model's library is refused."""

import contextlib
import functools
import hashlib
import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tf_mtree import atomic
from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.retrieval.library import Chunk, Library, is_library, write_library
from tf_mtree.retrieval.neighbours import SearchOptions, duplicates, neighbours, progress
from tf_mtree.retrieval.nesting import Nesting
from tf_mtree.tasks.description import Description, origin_of
from tf_mtree.trees.tree import Example, Tree, place_of

Batches = Iterator[tuple[int, list[Example]]]  # Each with its first example's position.
# Stored libraries were hashed without these. Runs that differ in them differ in their weights too.
_NOT_IN_FINGERPRINT = {"typed_values", "all_functions"}


def fingerprint(weights: Iterable[np.ndarray], description: Description) -> str:
    """A hash of all that decides a tree's vector: the weights, and how input becomes trees."""
    # Without the defaults, so that a release with one more option still knows its libraries.
    usual = Reading().to_json()
    stored = description.reading.to_json().items()
    reading = {k: v for k, v in stored if v != usual[k] and k not in _NOT_IN_FINGERPRINT}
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
        with contextlib.ExitStack() as stack:
            # Both are opened first, so that a fault in one does not wait for the other's vectors.
            inputs = [
                self._opened(given, stack) if is_library(given) else self._started(given)
                for given in ([queries] if among is None else [queries, among])
            ]
            first, *other = (
                x if isinstance(x, Library) else self._embedded(x, stack) for x in inputs
            )
            yield from neighbours(first, other[0], options) if other else duplicates(first, options)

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

    def _started(self, given: Any) -> Batches:
        if (first := next(batches := self._read(given), None)) is None:
            place = str(given) if isinstance(given, str | Path) else ""
            raise InputError("there are no trees to search with. Give some.", place)
        return itertools.chain([first], batches)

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
