"""Packed examples in a temporary file, for a corpus that is too large for memory."""

import hashlib
import tempfile
import threading
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.layout import GROUPS, Field
from tf_mtree.data.packing import Packed
from tf_mtree.data.protos import parse_fields, parse_trees, serialize
from tf_mtree.errors import InputError


class Spool:
    """Stands in for a `Packed` in training. Memory holds only each example's place and size.

    A batch may take any examples, so an epoch shuffles them all, however the corpus is sorted.

    Args:
        parts: The corpus a few thousand examples at a time, with one layout and target.
    """

    def __init__(self, parts: Iterable[Packed]) -> None:
        self._starts, longest, digest = array("q", [0]), array("i"), hashlib.sha256()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._lock, groups = threading.Lock(), []
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for part in parts:
                self.layout, self.target = part.layout, part.target
                self._label_shape = part.numbers.shape[1:]
                longest.extend(part.longest.tolist())
                groups.append(np.full(part.size, -1) if part.groups is None else part.groups)
                for name, field in part.layout.tensors().items():
                    if field.dtype == "string" and name != "fields":
                        self._counts[name].update(part.counted(name))
                for record in _records(part):
                    digest.update(record)
                    self._starts.append(self._starts[-1] + len(record))
                    while record:  # A disk that is nearly full takes only a part.
                        record = record[self._file.write(record) :]
        except OSError as error:
            cause = f"the examples cannot be written here ({error.strerror})."
            place = tempfile.gettempdir()
            raise InputError(f"{cause} Make room, or set TMPDIR.", place) from None
        self.size, self.longest, self._digest = len(longest), np.asarray(longest), digest.digest()
        every = np.concatenate(groups)
        self.groups = every if every.max() >= 0 else None

    def counted(self, *names: str) -> Counter[str]:
        """How often each string is in these columns."""
        return sum((self._counts[name] for name in names), Counter())

    def arrays(self) -> list[np.ndarray]:
        """Numbers that change if the content does."""
        groups = [] if self.groups is None else [self.groups]
        return [np.frombuffer(self._digest, np.uint8), *groups]

    def batch(self, indices: tf.Tensor, padded: bool = True) -> Any:
        """Returns the examples at `indices` as `fit` takes them."""
        assert self.target
        records = tf.ensure_shape(tf.numpy_function(self._read, [indices], tf.string), [None])
        dtype = self.target.head.dtype
        kinds = {"numbers": "string" if dtype == "float64" else dtype, "weights": "float32"}
        labels = parse_fields(records, {k: Field(kind, "length", 0) for k, kind in kinds.items()})
        x, y = parse_trees(records, self.layout, padded), labels["numbers"]
        y = y.with_values(tf.strings.to_number(y.values, dtype)) if dtype == "float64" else y
        if self.groups is not None:
            x[GROUPS] = tf.gather(self.groups, indices)
        if self.target.per_node:
            return x, y.to_tensor(), labels["weights"].to_tensor()
        return x, tf.reshape(y.values, [-1, *self._label_shape])

    def _read(self, indices: np.ndarray) -> np.ndarray:
        records = np.empty(len(indices), object)
        with self._lock:
            for row, index in enumerate(indices):
                self._file.seek(start := self._starts[index])
                records[row] = self._file.read(self._starts[index + 1] - start)
        return records


def _records(part: Packed) -> Iterator[bytes]:
    """Each example as a `tf.Example`."""
    assert part.target
    fields, prefixes = part.layout.tensors(), part.layout.prefixes()
    strings = np.array([string.encode() for string in part.strings], object)
    columns = {name: part.column(name) for name in fields}
    columns |= {k: strings[v] for k, v in columns.items() if fields[k].dtype == "string"}
    bounds = {name: [0, *np.cumsum(counts).tolist()] for name, counts in part.counts.items()}
    labelled = bounds["length"] if part.target.per_node else range(part.size + 1)
    # A `tf.Example` has no float64.
    numbers = part.numbers.astype(str) if part.numbers.dtype == "float64" else part.numbers
    for example in range(part.size):
        rows = slice(labelled[example], labelled[example + 1])
        values = {"numbers": numbers[rows], "weights": part.weights[rows]}
        for tree, prefix in enumerate(prefixes, example * len(prefixes)):
            for name, field in fields.items():
                start, end = bounds[field.counted_by][tree : tree + 2]
                values[prefix + name] = columns[name][start:end]
        yield serialize({key: column.ravel().tolist() for key, column in values.items()})
