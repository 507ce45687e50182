"""Numbered lines from a file or standard input, plain, gzipped or zipped."""

import codecs
import contextlib
import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError

MAX_LINE = 2**26

PathLike = str | os.PathLike[str]
Line = tuple[int, str]

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def display_name(path: PathLike) -> str:
    """How errors name a file."""
    return "<stdin>" if str(path) == "-" else str(path)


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


def read_lines(path: PathLike, encoding: str | None = None) -> Generator[Line, None, None]:
    """Yields `(number, line)` without line ends. `-` is standard input."""
    name, number = display_name(path), 0
    try:
        with contextlib.ExitStack() as stack:
            stream = _unpacked(path, stack)
            utf16 = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            encoding = encoding or ("utf-16" if utf16 else "utf-8")
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
            stack.callback(text.detach)
            while line := text.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    cause = f"the line has over {MAX_LINE:,} characters, the limit. Split it."
                    raise InputError(cause, f"{name}:{number}")
                if ("\0" in line or not line.isascii()) and _NOT_TEXT.search(line):
                    raise UnicodeError
                # Files that were joined end to end have a byte order mark in the middle too.
                yield number, line.removeprefix("\ufeff").removesuffix("\n")
    except UnicodeError:
        raise InputError(
            f"this is not {encoding} text. Save it as UTF-8, or name its encoding with "
            "--encoding, such as cp1252 or utf-16-le.",
            f"{name}:{max(number, 1)}",
        ) from None
    except LookupError:
        raise InputError(f"the encoding {encoding!r} is unknown. Try cp1252.", name) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError) as error:
        cause = f"the archive is cut off, damaged or locked ({error}). Fetch it again."
        raise InputError(cause, f"{name}:{number + 1}") from None
    except OSError as error:
        raise InputError(f"{error.strerror or error}. Check the path.", name) from None
