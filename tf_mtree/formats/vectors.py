"""Word vectors: GloVe, word2vec as text or binary, and fastText's `.vec`."""

import codecs
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.source import (
    PEEK,
    UNDECODED,
    PathLike,
    display_name,
    not_text,
    opened,
    text_lines,
)

log = logging.getLogger(__name__)

_BLOCK = 2**20
_HEADER = re.compile(r" ?(\d{1,12}) (\d{1,6})")
_BINARY_HEADER = re.compile(rb"(\d{1,12}) (\d{1,6}) *\r?\n")
_TEXT_ROW = re.compile(rb"\s*[^\n]*?(?:[ \t]+[-+.\deE]+){2}")
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")
_PADDING = re.compile("  +")
_SENSE = re.compile(r"(?<=.)-\d\d+$")

# A row's line, its word, and its numbers as the file has them.
_Row = tuple[int, str, str | bytes]


@dataclass(frozen=True)
class WordVectors:
    """The vectors that `read_vectors` kept, by the word that asked for each."""

    vectors: dict[str, np.ndarray]
    size: int

    def coverage(self, words: Iterable[str]) -> float:
        """The share of `words` that have a vector."""
        found = Counter(word in self.vectors for word in words)
        return found[True] / max(found.total(), 1)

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


def _text_rows(stream: Any, name: str, encoding: str | None) -> tuple[int, int, Iterator[_Row]]:
    """The number of rows that a header promises, the vectors' size, and the rows."""
    lines = (
        (number, line)
        for number, text in text_lines(stream, name, encoding, strict=False)
        if (line := text.replace("\t", " ").rstrip(" "))
    )
    number, first = next(lines, (1, ""))
    first = _PADDING.sub(" ", first)
    header = _HEADER.fullmatch(first)
    size = int(header[2]) if header else _size(first)
    if not size:
        cause = "this is not a word followed by numbers. Give GloVe, word2vec or .vec vectors."
        raise InputError(cause, f"{name}:{number}")

    def row(number: int, line: str) -> _Row:
        if (spaces := line.count(" ")) != size:
            line = _PADDING.sub(" ", line)
            spaces = line.count(" ")
        word = line[: line.find(" ")] if spaces == size else line.rsplit(" ", size)[0]
        if spaces < size or (
            spaces > size and "." in word.rpartition(" ")[2] and _size(line.lstrip(" ")) > size
        ):
            cause = f"the row has {_size(line)} numbers, not {size}. Is the file cut off or mixed?"
            raise InputError(cause, f"{name}:{number}")
        return number, word.lstrip(" "), line[len(word) + 1 :]

    body = lines if header else itertools.chain([(number, first)], lines)
    return int(header[1]) if header else 0, size, itertools.starmap(row, body)


def _binary_rows(stream: Any, count: int, size: int, encoding: str) -> Iterator[_Row]:
    """Each row is a word, a space, and little-endian floats; some writers add a line break."""
    stream.readline()
    block, at = b"", 0
    for number in range(2, count + 2):
        while (space := block.find(b" ", at)) < 0 or (end := space + 1 + 4 * size) > len(block):
            if (space < 0 and len(block) - at > _BLOCK) or not (more := stream.read(_BLOCK)):
                return
            block, at = block[at:] + more, 0
        word = block[at:space].lstrip(b"\r\n").decode(encoding, "surrogateescape")
        yield number, word, block[space + 1 : end]
        at = end


def _rows(stream: Any, name: str, encoding: str | None) -> tuple[int, int, Iterator[_Row]]:
    start = stream.peek(PEEK)[:PEEK]
    if (header := _BINARY_HEADER.match(start)) and int(header[2]):
        rest = start[header.end() :]
        text = rest.decode("utf-8", "surrogateescape")
        numbers = text.partition(" ")[2][: 4 * int(header[2])]
        if not _TEXT_ROW.match(rest) and (_CONTROL.search(text) or UNDECODED.search(numbers)):
            count, size = int(header[1]), int(header[2])
            return count, size, _binary_rows(stream, count, size, encoding or "utf-8")
    return _text_rows(stream, name, encoding)


def _require_cut(word: str, encoding: str | None, place: str) -> None:
    """word2vec cuts long words at a byte; a bad byte anywhere else is the wrong encoding."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(word.encode("utf-8", "surrogateescape"))
    except UnicodeError as error:
        raise not_text(encoding or "utf-8", error, place) from None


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
    kept: dict[str, np.ndarray] = {}
    cut: list[int] = []
    number, count = 1, 0
    with opened(path) as stream:
        promised, size, rows = _rows(stream, name, encoding)
        for number, word, numbers in rows:
            count += 1
            if not word.isascii() and UNDECODED.search(word):
                _require_cut(word, encoding, f"{name}:{number}")
                cut.append(number)
            elif (word in wanted or count <= keep_first) and word not in kept:
                kept[word] = _vector(numbers, f"{name}:{number}")
                if count <= keep_first:
                    words.append(word)
    if count < promised:
        cause = f"the file ends after {count:,} of {promised:,} rows. Fetch it again."
        raise InputError(cause, f"{name}:{number}")
    if cut:
        log.warning(
            f"{name}:{cut[0]}: Warning: left out {len(cut):,} of the words, which end inside a "
            "character. If the file is not UTF-8, save it as that."
        )
    found = ((word, next((s for s in _spellings(word) if s in kept), None)) for word in words)
    return WordVectors({word: kept[match] for word, match in found if match is not None}, size)


def _vector(numbers: str | bytes, place: str) -> np.ndarray:
    try:
        if isinstance(numbers, bytes):
            vector = np.frombuffer(numbers, "<f4")
        else:
            vector = np.array(numbers.split(" "), np.float64)
    except ValueError:
        vector = np.array([np.nan])
    if not (np.abs(vector) < 1e38).all():
        raise InputError("the row has a value that is not a finite number. Mend it.", place)
    return vector.astype(np.float32)
