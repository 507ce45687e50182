"""`read` and `loads`: any supported file or text as a stream of trees or pairs."""

import dataclasses
import functools
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.detection import detect_format, document_format, is_content
from tf_mtree.formats.documents.jsonl import read_json
from tf_mtree.formats.documents.whole import python_tree, xml_tree
from tf_mtree.formats.entries import (
    Entry,
    Options,
    Unparsed,
    assemble,
    attempt,
    changed,
    label_from_text,
)
from tf_mtree.formats.folders import read_folder
from tf_mtree.formats.language.amr import read_amr
from tf_mtree.formats.language.brackets import read_brackets
from tf_mtree.formats.language.conllu import read_conllu
from tf_mtree.formats.language.logic import read_logic
from tf_mtree.formats.language.lookalikes import warn_of_lost_words
from tf_mtree.formats.language.parallel import is_parallel, read_parallel
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import (
    MAX_LINE,
    PEEK,
    Line,
    PathLike,
    display_name,
    opened,
    read_lines,
    text_lines,
    whole_text,
)
from tf_mtree.formats.tables.parquet import read_parquet
from tf_mtree.formats.tables.table import read_table
from tf_mtree.trees.tree import Example

_SAMPLE_LINES = 30
_PARSER_BATCH = 256


def _read_text(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    for number, line in lines:
        if line.strip():
            yield Unparsed((line.strip(),), None, None, f"{options.name}:{number}")


_READERS: dict[str, Callable[[Iterable[Line], Options], Iterator[Entry]]] = {
    "conllu": read_conllu,
    "brackets": read_brackets,
    "amr": read_amr,
    "jsonl": read_json,
    "nested": functools.partial(read_json, all_nested=True),
    "table": read_table,
    "logic": read_logic,
    "text": _read_text,
}
_DOCUMENTS = {"python": python_tree, "xml": xml_tree}
_ALIASES = {
    "json": "jsonl",
    "conllx": "conllu",
    "conll": "conllu",
    "ptb": "brackets",
    "csv": "table",
    "tsv": "table",
}
FORMATS = (*_READERS, *_DOCUMENTS, "parquet", "layout", *_ALIASES)


def read(
    path: PathLike,
    format: str | None = None,
    *,
    labels: PathLike | None = None,
    columns: Sequence[str] = (),
    label_column: str | None = None,
    prefer_scores: bool = False,
    constituency: bool = False,
    variables: Sequence[str] | None = None,
    encoding: str | None = None,
    parser: Parser | None = None,
    on_invalid: Callable[[InputError], object] | None = None,
) -> Iterator[Example]:
    """Yields the `Tree`s or `Pair`s of a file, in order, holding only a few at a time.

    Args:
        path: A file, plain or gzipped; a folder of parallel files, or with a subfolder for each
            class; or `-` for standard input.
        format: `conllu`, `brackets`, `amr`, `jsonl`, `nested`, `table`, `parquet`, `python`,
            `xml`, `logic`, `text` or `layout`. By default it is found from the content.
        labels: A file with one label a line, for the examples in order.
        columns: The table column or JSON key with the tree or sentence; two for pairs.
        label_column: The one with the label. A CoNLL column, such as `upos`, gives `node_labels`.
        prefer_scores: Take a `score` column as the label even if there is a class column.
        constituency: In the parallel layout, read the constituency parents.
        variables: Read unlabelled lines as pairs of logic formulas over these variables.
        encoding: For a file that is neither UTF-8 nor UTF-16 with a byte order mark.
        parser: Makes trees of raw sentences.
        on_invalid: Called with the error of each invalid example, which is then skipped.

    Raises:
        InputError: At the first invalid example, with its `FILE:LINE`.
    """
    name, format = display_name(path), _known(format)
    options = Options(name, _named(columns), label_column, prefer_scores, variables, encoding)

    def read_file(file: PathLike, **changes: Any) -> Iterator[Entry]:
        if format == "layout" or (format is None and is_parallel(Path(file))):
            yield from read_parallel(Path(file), constituency, encoding)
            return
        with opened(file) as stream:
            own = dataclasses.replace(options, name=display_name(file), **changes)
            yield from _stream_entries(stream, format, own)

    if Path(path).is_dir() and not (format in (None, "layout") and is_parallel(Path(path))):
        entries = read_folder(Path(path), functools.partial(read_file, any_json=True))
    else:
        entries = read_file(path)
    if labels is not None:
        entries = _with_labels(entries, labels, name, encoding)
    yield from _examples(entries, parser, on_invalid)


def loads(
    text: str,
    format: str | None = None,
    *,
    columns: Sequence[str] = (),
    label_column: str | None = None,
    parser: Parser | None = None,
    on_invalid: Callable[[InputError], object] | None = None,
) -> list[Example]:
    """Returns the examples in a string, as `read` would find them in a file.

    >>> [tree.words for tree in loads("(S (NP Dogs) (VP bark))")]
    [['Dogs', 'bark']]
    """
    if not isinstance(text, str):
        raise InputError(f"loads takes text, not {type(text).__name__}. For a file, use `read`.")
    if (format := _known(format)) in ("layout", "parquet"):
        raise InputError(f"the format {format} is no text. Give `read` its path.")
    stream = io.BufferedReader(io.BytesIO(text.encode("utf-8", "surrogatepass")))
    options = Options("<string>", _named(columns), label_column, encoding="utf-8")
    return list(_examples(_stream_entries(stream, format, options), parser, on_invalid))


def _known(format: str | None) -> str | None:
    if format is not None and format not in FORMATS:
        raise InputError(f"the format {format!r} is unknown. Use one of {', '.join(FORMATS)}.")
    return format and _ALIASES.get(format, format)


def _named(columns: Sequence[str]) -> list[str]:
    columns = [columns] if isinstance(columns, str) else list(columns)
    if len(columns) > 2:
        raise InputError(f"{len(columns)} columns were named. Name one, or two for pairs.")
    return columns


def _examples(
    entries: Iterator[Entry],
    parser: Parser | None,
    on_invalid: Callable[[InputError], object] | None,
) -> Iterator[Example]:
    for entry in _parsed(warn_of_lost_words(entries), parser):
        if not isinstance(entry, InputError):
            yield entry
        elif on_invalid is None:
            raise entry
        else:
            on_invalid(entry)


def _detected(lines: Iterator[Line], options: Options) -> tuple[str, Iterator[Line]]:
    head, content = list[Line](), 0
    for line in lines:
        head.append(line)
        if (content := content + is_content(line[1])) == _SAMPLE_LINES:
            break
    return detect_format(head, options), itertools.chain(head, lines)


def _stream_entries(stream: Any, format: str | None, options: Options) -> Iterator[Entry]:
    name = options.name
    format = format or document_format(name, stream.peek(PEEK)[:PEEK])
    if format == "parquet":
        yield from read_parquet(stream, options)
    elif format in _DOCUMENTS and options.encoding is None:
        # As bytes, since both formats name their own encoding.
        yield attempt(f"{name}:1", _DOCUMENTS[format], stream.read(MAX_LINE + 1), name)
    else:
        lines: Iterator[Line] = text_lines(stream, name, options.encoding)
        if format is None:
            format, lines = _detected(lines, options)
        if format in _DOCUMENTS:
            yield attempt(f"{name}:1", _DOCUMENTS[format], whole_text(lines, name), name)
        else:
            yield from _READERS[format](lines, options)


def _with_labels(
    entries: Iterator[Entry], path: PathLike, name: str, encoding: str | None
) -> Iterator[Entry]:
    lines = (line for line in read_lines(path, encoding) if line[1].strip())
    advice = "Give one label for each example, with no header."
    number = 0
    for entry, line in itertools.zip_longest(entries, lines):
        if line is None:
            cause = f"the labels end here, but {name} has more examples. {advice}"
            raise InputError(cause, f"{display_name(path)}:{number + 1}")
        number, label = line[0], label_from_text(line[1])
        if entry is None:
            cause = f"{name} has no example for this label. {advice}"
            raise InputError(cause, f"{display_name(path)}:{number}")
        yield changed(entry, label=label)


def _parsed(entries: Iterator[Entry], parser: Parser | None) -> Iterator[Example | InputError]:
    for first in entries:
        if not isinstance(first, Unparsed):
            yield first
            continue
        if parser is None:
            raise InputError(
                "this is raw text, not a tree in a known format. Parse it with `mtree parse`, "
                "or pass `parser=Parser()` to `read`; or name the format with --format.",
                first.source,
            )
        batch = [first, *itertools.islice(entries, _PARSER_BATCH - 1)]
        raw = [entry for entry in batch if isinstance(entry, Unparsed)]
        texts = [side for entry in raw for side in entry.sides if isinstance(side, str)]
        try:
            trees = dict(zip(texts, parser.try_parse(texts), strict=True))
        except InputError as error:
            raise InputError(error.cause, error.place or first.source) from None
        for entry in batch:
            if isinstance(entry, Unparsed):
                entry = attempt(entry.source, _filled_in, entry, trees)
            assert not isinstance(entry, Unparsed)
            yield entry


def _filled_in(entry: Unparsed, trees: dict) -> Entry:
    sides = [trees[side] if isinstance(side, str) else side for side in entry.sides]
    for side in sides:
        if isinstance(side, InputError):
            raise side
    return assemble(sides, entry.label, entry.id, entry.source)
