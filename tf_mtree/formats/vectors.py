"""Word vectors in GloVe, word2vec-text and fastText `.vec` form."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.source import PathLike, display_name, read_lines

_HEADER = re.compile(r"(\d{1,12}) (\d{1,6})")
_SENSE = re.compile(r"(?<=.)-\d\d+$")


@dataclass(frozen=True)
class WordVectors:
    """The vectors that `read_vectors` kept, by the word that asked for each."""

    vectors: dict[str, np.ndarray]
    size: int

    def coverage(self, words: Iterable[str]) -> float:
        """The share of `words` that have a vector."""
        found = [word in self.vectors for word in words]
        return sum(found) / max(len(found), 1)

    def matrix(self, vocabulary: Sequence[str], seed: int = 0) -> np.ndarray:
        """A row per word, for an `Embedding`; uniform in ±0.05 where there is no vector."""
        shape = (len(vocabulary), self.size)
        rows = np.random.default_rng(seed).uniform(-0.05, 0.05, shape).astype(np.float32)
        for row, word in enumerate(vocabulary):
            if word in self.vectors:
                rows[row] = self.vectors[word]
        return rows


def _spellings(word: str) -> list[str]:
    concept = _SENSE.sub("", word)
    return [word, word.lower(), concept, concept.lower()]


def _size(line: str) -> int:
    """How many numbers end a row. The word before them may hold spaces."""
    fields = line.split(" ")[1:]
    for size, field in enumerate(reversed(fields)):
        try:
            float(field)
        except ValueError:
            return size
    return len(fields)


def read_vectors(
    path: PathLike, words: Iterable[str] = (), *, keep_first: int = 0, encoding: str | None = None
) -> WordVectors:
    """Reads only the vectors that are needed from a plain, gzipped or zipped file.

    A word without a row of its own takes that of its lower case, or of its AMR concept without
    the sense number.

    Args:
        path: The file.
        words: The words to look for.
        keep_first: Also keep this many rows from the top, where the frequent words are.
        encoding: For a file that is neither UTF-8 nor UTF-16 with a byte order mark.
    """
    name, words = display_name(path), list(dict.fromkeys(words))
    wanted = {spelling for word in words for spelling in _spellings(word)}
    lines = ((n, text.replace("\t", " ").rstrip(" ")) for n, text in read_lines(path, encoding))
    lines = (line for line in lines if line[1])
    number, first = next(lines, (1, ""))
    header = _HEADER.fullmatch(first)
    size = int(header[2]) if header else _size(first)
    if not size:
        cause = "this is not a word followed by numbers. Give vectors as text, as GloVe's are."
        raise InputError(cause, f"{name}:{number}")

    rows: dict[str, np.ndarray] = {}
    count = 0
    body = lines if header else itertools.chain([(number, first)], lines)
    for number, line in body:
        count += 1
        spaces = line.count(" ")
        word = line[: line.find(" ")] if spaces == size else line.rsplit(" ", size)[0]
        if spaces < size or (
            spaces > size and "." in word.rpartition(" ")[2] and _size(line) > size
        ):
            cause = f"the row has {_size(line)} numbers, not {size}. Is the file cut off or mixed?"
            raise InputError(cause, f"{name}:{number}")
        if (word in wanted or count <= keep_first) and word not in rows:
            rows[word] = _numbers(line[len(word) + 1 :], f"{name}:{number}")
            if count <= keep_first:
                words.append(word)
    if header and count < int(header[1]):
        cause = f"the file ends after {count:,} of {int(header[1]):,} rows. Fetch it again."
        raise InputError(cause, f"{name}:{number}")
    found = ((word, next((s for s in _spellings(word) if s in rows), None)) for word in words)
    return WordVectors({word: rows[match] for word, match in found if match is not None}, size)


def _numbers(text: str, place: str) -> np.ndarray:
    try:
        vector = np.array(text.split(" "), np.float64)
    except ValueError:
        vector = np.array([np.nan])
    if not (np.abs(vector) < 1e38).all():
        raise InputError("the row has a value that is not a finite number. Mend it.", place)
    return vector.astype(np.float32)
