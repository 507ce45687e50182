"""From trees to a search: embeds them into libraries, and refuses another model's."""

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
from tf_mtree.retrieval.neighbours import Wanted, duplicates, neighbours, progress
from tf_mtree.retrieval.nesting import Nesting
from tf_mtree.tasks.description import Description, origin_of
from tf_mtree.trees.tree import Example, Tree, place_of

Lots = Iterator[tuple[int, list[Example]]]  # Each with its first example's position.


def fingerprint(weights: Iterable[np.ndarray], about: Description) -> str:
    """A hash of all that decides a tree's vector: the weights, and how input becomes trees."""
    # Without the defaults, so that a release with one more option still knows its libraries.
    usual = Reading().to_json()
    reading = {key: value for key, value in about.reading.to_json().items() if value != usual[key]}
    shape = json.dumps([reading, about.structure, about.binarize], sort_keys=True)
    digest = hashlib.sha256(shape.encode())
    for weight in weights:
        digest.update(np.ascontiguousarray(weight).tobytes())
    return digest.hexdigest()


class Searcher:
    """Searches with one model. An input is a library's path, or what `read` takes."""

    def __init__(
        self,
        read: Callable[[Any], Lots],
        embed: Callable[[list[Example]], np.ndarray],
        model: Callable[[], str],
    ) -> None:
        self._read, self._embed, self._model = read, embed, functools.cache(model)

    def save(self, given: Any, path: Path) -> int:
        """Writes a library, and returns the number of its trees."""
        if path.exists() and not is_library(path):
            raise InputError("this exists, and is no library. Give a new name.", str(path))
        with atomic.replacing(path) as partial:
            partial.touch()  # A folder that cannot be written is found before the work.
            return self._write(self._begun(given), partial)

    def nearest(self, queries: Any, among: Any, wanted: Wanted) -> Iterator[dict[str, Any]]:
        """`Run.nearest`."""
        with contextlib.ExitStack() as stack:
            # Both are begun first, so that a fault in one does not wait for the other's vectors.
            inputs = [
                self._kept(given, stack) if is_library(given) else self._begun(given)
                for given in ([queries] if among is None else [queries, among])
            ]
            first, *other = (x if isinstance(x, Library) else self._made(x, stack) for x in inputs)
            yield from neighbours(first, other[0], wanted) if other else duplicates(first, wanted)

    def _kept(self, path: Any, stack: contextlib.ExitStack) -> Library:
        library = stack.enter_context(Library(path))
        if library.model != self._model():
            raise InputError(
                "another model made these vectors, or this run has changed since. Search with that "
                "model, or write them again with `mtree embed RUN FILE --save`.",
                str(path),
            )
        return library

    def _made(self, lots: Lots, stack: contextlib.ExitStack) -> Library:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mtree-")), "vectors")
        with atomic.writing(path, "retry, or set TMPDIR to another folder"):
            self._write(lots, path)
        return stack.enter_context(Library(path))

    def _begun(self, given: Any) -> Lots:
        if (first := next(lots := self._read(given), None)) is None:
            place = str(given) if isinstance(given, str | Path) else ""
            raise InputError("there are no trees to search with. Give some.", place)
        return itertools.chain([first], lots)

    def _write(self, lots: Lots, path: Path) -> int:
        return write_library(path, self._chunks(lots), self._model())

    def _chunks(self, lots: Lots) -> Iterator[Chunk]:
        nesting = Nesting()
        with progress("Embedding") as bar:
            for start, examples in lots:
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
