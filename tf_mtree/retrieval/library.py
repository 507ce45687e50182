"""Unit vectors with their places, in an Arrow file that is written and read a block at a time."""

import contextlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tf_mtree.errors import InputError

_KEY, _VERSION, _MAGIC = b"tf_mtree.library", 1, b"ARROW1"
_HEAD = 4096  # The schema follows the magic, so even a file that is cut off tells what it was.
_PLACES = {"source": pa.string(), "id": pa.string(), "nodes": pa.int32(), "depth": pa.int32()}
_AGAIN = "Write it again with `mtree embed RUN FILE --save`."


class Chunk(NamedTuple):
    """Some trees, as a library keeps them."""

    vectors: np.ndarray  # [trees, size]
    places: Sequence[Mapping[str, Any]]  # Each has `source` and `nodes`, and may have `id`.
    depths: Sequence[int]  # How many trees each one lies within, as `Nesting` counts them.


class Block(NamedTuple):
    """Unit vectors, and their rising positions in a library."""

    rows: np.ndarray
    vectors: np.ndarray


def is_library(given: object) -> bool:
    """Whether this is the path of a file that `write_library` wrote. A pipe is left unread."""
    if not (isinstance(given, str | os.PathLike) and os.path.isfile(given)):  # noqa: PTH113
        return False
    with contextlib.suppress(OSError), Path(given).open("rb") as file:
        head = file.read(_HEAD)
        return head.startswith(_MAGIC) and _KEY in head
    return False


def _unit(chunk: Chunk) -> np.ndarray:
    """Scales the vectors to length 1. One of zeros stays, and scores 0 with all."""
    vectors = np.asarray(chunk.vectors, "float32")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    for row in np.flatnonzero(~np.isfinite(lengths)).tolist():
        cause = "the model gives this tree a vector that is not finite. Train it again."
        raise InputError(cause, chunk.places[row]["source"])
    return np.ascontiguousarray(vectors / np.where(lengths, lengths, 1))


def write_library(path: Path, chunks: Iterable[Chunk], model: str) -> int:
    """Writes one or more chunks, with the fingerprint of their `model`, and counts the trees."""
    count, writer = 0, None
    with path.open("wb") as file, contextlib.ExitStack() as stack:
        for chunk in chunks:
            vectors = _unit(chunk)
            if writer is None:
                header = {_KEY: json.dumps({"version": _VERSION, "model": model})}
                embedding = pa.list_(pa.float32(), vectors.shape[1])
                schema = pa.schema(_PLACES | {"embedding": embedding}, header)
                writer = stack.enter_context(pa.ipc.new_file(file, schema))
            # As JSON, an id keeps its type, and a file's name may hold bytes that are no UTF-8.
            columns = [[json.dumps(p.get(key)) for p in chunk.places] for key in ("source", "id")]
            numbers = [place["nodes"] for place in chunk.places], chunk.depths
            rows = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            batch = pa.record_batch([*columns, *numbers, rows], schema=schema)
            writer.write_batch(batch, custom_metadata={"crc32": _checksum(batch)})
            count += len(vectors)
    return count


def _vectors(batch: pa.RecordBatch) -> np.ndarray:
    return batch["embedding"].flatten().to_numpy().reshape(len(batch), -1)


def _checksum(batch: pa.RecordBatch) -> str:
    """Arrow has none of its own, and damaged vectors would give wrong answers in silence."""
    places = json.dumps(batch.select(list(_PLACES)).to_pydict()).encode()
    return str(zlib.crc32(_vectors(batch).data, zlib.crc32(places)))


class Library(contextlib.AbstractContextManager["Library"]):
    """An open file of vectors. Of each tree, only `nodes` and `depths` are held in memory.

    Attributes:
        model: The fingerprint of the model that made the vectors.
        size: Their length.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = pa.OSFile(os.fsencode(path))
        try:
            self._open()
        except InputError as error:
            self._file.close()
            raise InputError(error.cause, str(path)) from None
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            self._file.close()
            cause = f"the library is damaged or cut off ({error}). {_AGAIN}"
            raise InputError(cause, str(path)) from None

    def _open(self) -> None:
        self._whole = pa.ipc.open_file(self._file)
        header = json.loads(self._whole.schema.metadata[_KEY])
        if header["version"] != _VERSION:
            raise InputError("a later version wrote this library. Upgrade tf-mtree.")
        self.model: str = header["model"]
        self.size: int = self._whole.schema.field("embedding").type.list_size
        only_places = pa.ipc.IpcReadOptions(included_fields=list(range(len(_PLACES))))
        self._places = pa.ipc.open_file(self._file, options=only_places)
        numbers = []
        for number in range(self._whole.num_record_batches):
            batch, notes = self._whole.get_batch_with_custom_metadata(number)
            batch.validate(full=True)
            if notes[b"crc32"].decode() != _checksum(batch):
                raise ValueError("its checksum is wrong")
            numbers.append(np.array([batch["nodes"].to_numpy(), batch["depth"].to_numpy()]))
        self.nodes, self.depths = np.concatenate(numbers, axis=1)
        self._starts = np.cumsum([0, *(part.shape[1] for part in numbers)])

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self.nodes)

    def _by_batch(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for number, part in enumerate(np.split(rows, np.searchsorted(rows, self._starts[1:-1]))):
            if len(part):
                yield number, part

    def blocks(self, rows: np.ndarray) -> Iterator[Block]:
        """Yields the vectors at these rising positions."""
        for number, part in self._by_batch(rows):
            vectors = _vectors(self._whole.get_batch(number))
            is_all = len(part) == len(vectors)
            yield Block(part, vectors if is_all else vectors[part - self._starts[number]])

    def block(self, rows: np.ndarray) -> Block:
        """The vectors at these rising positions, in one block."""
        none = np.empty((0, self.size), "float32")
        return Block(rows, np.concatenate([none, *(block.vectors for block in self.blocks(rows))]))

    def places(self, rows: np.ndarray) -> dict[int, dict[str, Any]]:
        """The `id`, `source` and `nodes` of the trees at these positions."""
        found = {}
        for number, part in self._by_batch(np.unique(rows)):
            taken = self._places.get_batch(number).take(part - self._starts[number])
            for row, place in zip(part.tolist(), taken.to_pylist(), strict=True):
                named = {} if (name := json.loads(place["id"])) is None else {"id": name}
                source = json.loads(place["source"])
                found[row] = named | {"source": source, "nodes": place["nodes"]}
        return found
