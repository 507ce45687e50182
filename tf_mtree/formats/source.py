"""Bytes and numbered lines from a file or standard input, plain, gzipped or zipped."""

import codecs
import contextlib
import gzip
import io
import itertools
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError

MAX_LINE = 2**26
PEEK = 4096

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
Line = tuple[int, str]

UNDECODED = re.compile("[\udc80-\udcff]")
_HEAD_LINES, _HEAD_CHARACTERS = 100, 2**21
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError)


def display_name(path: PathLike) -> str:
    """How errors name a file."""
    return "<stdin>" if str(path) == "-" else str(path)


def suffix_of(name: str) -> str:
    """A file's ending, such as `.csv`, whether or not it is gzipped."""
    return Path(name.lower().removesuffix(".gz")).suffix


def _unpacked(path: PathLike, stack: contextlib.ExitStack) -> Any:
    stream: Any = sys.stdin.buffer
    if str(path) != "-":
        stream = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    magic = stream.peek(4)
    if magic.startswith(b"\x1f\x8b"):
        return stack.enter_context(gzip.open(stream))
    if magic.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(stream))
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(
                f"this archive holds {len(names)} files. Unpack the one to read; "
                "save a spreadsheet as CSV.",
                display_name(path),
            )
        return stack.enter_context(archive.open(names[0]))
    return stream


def _damaged(error: Exception, place: str) -> InputError:
    cause = f"the archive is cut off, damaged or locked ({error}). Fetch it again."
    return InputError(cause, place)


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[Any]:
    """The unpacked bytes, as a stream that has `peek`. `-` is standard input."""
    name = display_name(path)
    try:
        with contextlib.ExitStack() as stack:
            yield _unpacked(path, stack)
    except _DAMAGE as error:
        raise _damaged(error, f"{name}:1") from None
    except OSError as error:
        raise InputError(f"{error.strerror or error}. Check the path.", name) from None


def text_lines(
    stream: Any, name: str, encoding: str | None = None, strict: bool = True
) -> Generator[Line, None, None]:
    """Yields `(number, line)` without line ends. Unless `strict`, bad bytes become `UNDECODED`."""
    number, utf16 = 0, stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding = encoding or ("utf-16" if utf16 else "utf-8")
    try:
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
    except LookupError:
        raise unknown_encoding(encoding, name) from None
    try:
        while line := text.readline(MAX_LINE + 1):
            number += 1
            if strict and not line.isascii() and UNDECODED.search(line):
                line.encode(encoding, "surrogateescape").decode(encoding)  # For its error.
            if "\0" in line:
                raise UnicodeError("it holds a zero byte")
            if len(line) > MAX_LINE:
                cause = f"the line has over {MAX_LINE:,} characters, the limit. Split it."
                raise InputError(cause, f"{name}:{number}")
            # Files that were joined end to end have a byte order mark in the middle too.
            yield number, line.removeprefix("\ufeff").removesuffix("\n")
    except UnicodeError as error:
        raise not_text(encoding, error, f"{name}:{max(number, 1)}") from None
    except _DAMAGE as error:
        raise _damaged(error, f"{name}:{number + 1}") from None
    finally:
        if not stream.closed:
            text.detach()  # Or it would close standard input.


def unknown_encoding(encoding: str | None, name: str) -> InputError:
    """The error for a misspelt `--encoding`."""
    return InputError(f"the encoding {encoding!r} is unknown. Try cp1252.", name)


def not_text(encoding: str, error: UnicodeError, place: str) -> InputError:
    """The error for bytes that do not decode."""
    cause = f"this is not {encoding} text ({error}). If it is text, name its encoding with"
    return InputError(f"{cause} --encoding, such as cp1252 or utf-16-le.", place)


def can_reread(path: Paths) -> bool:
    """Whether reading leaves the content in place, as it does not in a pipe."""
    paths = [path] if isinstance(path, str | os.PathLike) else path
    return not any(str(p) == "-" or Path(p).is_fifo() or Path(p).is_char_device() for p in paths)


def peeked(lines: Iterable[Line]) -> tuple[list[Line], Iterator[Line]]:
    """The first lines, of which comments and blank ones do not count; and all the lines."""
    lines, head, count, size = iter(lines), list[Line](), 0, 0
    for line in lines:
        head.append(line)
        count, size = count + (line[1].lstrip()[:1] not in ("", "#")), size + len(line[1]) + 1
        if count == _HEAD_LINES or (size > _HEAD_CHARACTERS and count != 1):
            break
    return head, itertools.chain(head, lines)


def read_lines(path: PathLike, encoding: str | None = None) -> Generator[Line, None, None]:
    """The `text_lines` of a file."""
    with opened(path) as stream:
        yield from text_lines(stream, display_name(path), encoding)


def whole_text(lines: Iterable[Line], name: str) -> str:
    """All the lines, for a format that cannot be read a line at a time."""
    text = io.StringIO()
    for number, line in lines:
        if text.tell() + len(line) > MAX_LINE:
            cause = f"the document has over {MAX_LINE:,} characters, the limit. Split it."
            raise InputError(cause, f"{name}:{number}")
        text.write(line + "\n")
    return text.getvalue()
