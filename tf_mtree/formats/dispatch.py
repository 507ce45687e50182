"""Hands each file to the reader of its format, and raw text to the parser."""

import codecs
import io
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError, LeftOut
from tf_mtree.formats import source
from tf_mtree.formats.code.code_parser import CodeParser
from tf_mtree.formats.code.files import read_source
from tf_mtree.formats.code.languages import grammar_for
from tf_mtree.formats.code.repository import read_repository, source_listing
from tf_mtree.formats.detection import detect_format, named_format
from tf_mtree.formats.documents.jsonl import read_json
from tf_mtree.formats.documents.swc import read_swc
from tf_mtree.formats.documents.xml import document_tree
from tf_mtree.formats.entries import (
    Entry,
    Unparsed,
    attempt,
    changed,
    each_tree,
    filled_in,
)
from tf_mtree.formats.folders import read_folder
from tf_mtree.formats.labels import label_of, without_missing
from tf_mtree.formats.language.amr import read_amr
from tf_mtree.formats.language.brackets import read_brackets
from tf_mtree.formats.language.conllu import read_conllu
from tf_mtree.formats.language.logic import read_logic
from tf_mtree.formats.language.lookalikes import warn_of_lost_words
from tf_mtree.formats.language.parallel import is_parallel, read_parallel
from tf_mtree.formats.marks import has_marks
from tf_mtree.formats.notations.mistaken import refuse_notations
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import Line, PathLike, Paths, display_name
from tf_mtree.formats.tables.parquet import read_parquet
from tf_mtree.formats.tables.table import read_table
from tf_mtree.trees.fields import NO_FIELDS, is_dropped
from tf_mtree.trees.tree import Example, Tree

log = logging.getLogger(__name__)

_PARSER_BATCH = 256
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _read_text(lines: Iterable[Line], options: FileOptions) -> Iterator[Entry]:
    for number, line in lines:
        if line.strip():
            yield Unparsed((line.strip(),), None, None, f"{options.name}:{number}")


_READERS: dict[str, Callable[[Iterable[Line], FileOptions], Iterator[Entry]]] = {
    "conllu": read_conllu,
    "brackets": read_brackets,
    "amr": read_amr,
    "jsonl": read_json,
    "nested": read_json,
    "table": read_table,
    "logic": read_logic,
    "swc": read_swc,
    "text": _read_text,
}
_DOCUMENTS = ("python", "code", "xml")
_ROWS = ("jsonl", "nested", "table", "parquet")
_ALIASES = {"json": "jsonl", "conllx": "conllu", "conll": "conllu", "ptb": "brackets"}
_ALIASES |= {"csv": "table", "tsv": "table"}
FORMATS = (*_READERS, *_DOCUMENTS, "parquet", "layout", *_ALIASES)


def checked(options: FileOptions) -> FileOptions:
    """Refuses options that contradict each other, and gives a format its main name."""
    if (format := options.format) is not None and format not in FORMATS:
        raise InputError(f"the format {format!r} is unknown. Use one of {', '.join(FORMATS)}.")
    if len(options.columns) > 2:
        raise InputError(f"{len(options.columns)} columns were named. Name one, or two for pairs.")
    if options.nodes and (options.columns or options.children):
        raise InputError("with --nodes each row is a node. Leave out --column and --children.")
    if options.nodes and options.about:
        raise InputError("--about names words, and --nodes gives none. Give the trees `about`.")
    for flag in ("context", "about"):
        if (label := options.label_column) in getattr(options, flag):
            raise InputError(
                f"{label!r} is the label, so it is no input. Leave it out of --{flag}."
            )
    return replace(options, format=_ALIASES[format]) if format in _ALIASES else options


def entries_in(text: str, options: FileOptions) -> Iterator[Entry]:
    """What the readers make of a string, as if it were a file's content."""
    if options.format in ("layout", "parquet"):
        raise InputError(f"the format {options.format} is no text. Give `read` its path.")
    stream = io.BufferedReader(io.BytesIO(text.encode("utf-8", "surrogatepass")))
    entries = _stream_entries(stream, replace(options, encoding="utf-8"))
    return without_missing(refuse_notations(entries, options), options)


def entries_of(
    path: Paths, options: FileOptions, labels: PathLike | None = None
) -> Iterator[Entry]:
    """What the readers make of some files or folders, before any text is parsed."""
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    reading = options.reading
    if reading.format and not reading.looks_like and not options.format:  # It is not settled yet.
        options = checked(replace(options, format=reading.format))
    encoding = options.encoding or reading.encoding
    lines = [] if labels is None else list(source.read_lines(labels, encoding))
    options = replace(options, given_labels=frozenset(line.strip() for _, line in lines))
    entries: Iterator[Entry] = (e for each in paths for e in _path_entries(each, options))
    if labels is not None:
        entries = _with_labels(entries, lines, display_name(labels), options)
    for entry in without_missing(refuse_notations(entries, options), options):
        options.found["raw_text"] = isinstance(entry, Unparsed)
        yield entry


def examples_of(
    entries: Iterator[Entry],
    options: FileOptions,
    parser: Parser | None,
    on_invalid: Callable[[InputError], object] | None,
) -> Iterator[Example]:
    """Parses the entries' raw text, and raises or reports their errors."""
    for entry in _parsed(warn_of_lost_words(entries), parser, options.find_marks):
        if not isinstance(entry, InputError):
            yield entry
        elif on_invalid is not None:
            on_invalid(entry)
        elif isinstance(entry, LeftOut):
            log.warning(f"Skipped {entry}")
        else:
            raise entry


def _path_entries(path: PathLike, options: FileOptions) -> Iterator[Entry]:
    file, format = Path(path), options.format
    is_named = format == "layout" and not file.is_dir()
    if is_named or (format in (None, "layout") and is_parallel(file)):
        _refuse_columns("layout", options, str(path))
        options.found.update(format="layout", looks_like="layout")
        encoding = options.encoding or options.reading.encoding
        yield from read_parallel(file, options.reading.constituency, encoding)
    elif file.is_dir() and (listing := source_listing(file, options)):
        _refuse_columns("code", options, str(path))
        yield from read_repository(file, listing, options)
    elif file.is_dir():
        yield from read_folder(file, options, _path_entries)
    else:
        with source.opened(path) as stream:
            yield from _stream_entries(stream, replace(options, name=display_name(path)))


def _refuse_columns(format: str, options: FileOptions, place: str) -> None:
    if options.functions and format not in ("python", "code"):
        cause = f"--functions is for source files, and this is read as {format}."
        raise InputError(f"{cause} Leave it out, or give --format code.", place)
    if format in ("layout", "logic", "swc", "code") and options.label_column not in (None, "label"):
        raise InputError(f"the format {format} names no columns. Leave out --label-column.", place)
    for flag in () if format in _ROWS else ("children", "nodes", "context", "about", "group"):
        if getattr(options, flag):
            cause = f"--{flag} is for tables and JSON, and this is read as {format}."
            raise InputError(f"{cause} Leave it out, or name the format with --format.", place)
    if format not in _ROWS and (context := options.reading.context):
        cause = f"the model also reads {context[0]!r}, which the format {format} cannot hold."
        raise InputError(f"{cause} Give a table or JSON with that column.", place)


def _without_fields(entry: Entry, drop: tuple[str, ...]) -> Entry:
    def kept(tree: Tree) -> Tree:
        fields = (tree.fields or NO_FIELDS).only(lambda name: not is_dropped(name, drop))
        return tree if len(fields) == len(tree.fields or ()) else tree.replace(fields=fields)

    return each_tree(entry, kept) if drop and isinstance(entry, Example) else entry


def _stream_entries(stream: Any, options: FileOptions) -> Iterator[Entry]:
    name, reading, start = options.name, options.reading, stream.peek(source.PEEK)[: source.PEEK]
    looks_like, encoding = named_format(name, start), options.encoding
    if not looks_like and grammar_for(name, options.grammars):
        looks_like = "code"
    knows_encoding = looks_like in ("jsonl", *_DOCUMENTS) and looks_like != reading.looks_like
    if not encoding and not knows_encoding and not start.startswith(_MARKS):
        encoding = reading.encoding
    # An SWC file's comments are in whatever encoding its laboratory had, and are not read.
    is_strict = (options.format or looks_like) != "swc"
    lines: Iterator[Line] = source.text_lines(stream, name, encoding, is_strict)
    is_unread = options.format in ("parquet", *_DOCUMENTS) or looks_like not in (None, "table")
    if not is_unread:
        head, lines = source.peeked(lines)
        wanted = replace(options, columns=options.columns or options.asked("nodes"))
        looks_like = detect_format(head, wanted, is_table=looks_like == "table")
    looks_like = looks_like or "text"
    format = options.format or (looks_like == reading.looks_like and reading.format) or looks_like
    options.found.update(format=format, looks_like=looks_like)
    if start.strip():  # An empty file is of any format.
        _refuse_columns(format, options, name)
    drop = options.asked("drop")
    if format == "parquet":
        yield from (_without_fields(entry, drop) for entry in read_parquet(stream, options))
    elif format in ("python", "code"):
        if not is_unread:
            text = source.whole_text(lines, name).encode(errors="surrogateescape")
            stream, options = io.BytesIO(text), replace(options, encoding="utf-8")
        yield from read_source(stream, options)
    elif format == "xml":
        as_bytes = is_unread and not encoding  # It names its own encoding.
        content = stream.read(source.MAX_LINE + 1) if as_bytes else source.whole_text(lines, name)
        tree = attempt(f"{name}:1", document_tree, content, options, name)
        yield changed(tree, source=f"{name}:1")
    else:
        yield from (_without_fields(entry, drop) for entry in _READERS[format](lines, options))


def _with_labels(
    entries: Iterator[Entry], lines: list[Line], name: str, options: FileOptions
) -> Iterator[Entry]:
    # With a separator, a blank line is the empty set.
    labels = iter(line for line in lines if options.label_separator or line[1].strip())
    advice = "Give one label for each example, with no header."
    number = 0
    for entry in entries:
        number, text = next(labels, (number + 1, None))
        if text is None:
            cause = f"the labels end here, but there are more examples. {advice}"
            raise InputError(cause, f"{name}:{number}")
        yield changed(entry, label=label_of(text, options))
    if extra := next((number for number, text in labels if text.strip()), None):
        raise InputError(f"there is no example for this label. {advice}", f"{name}:{extra}")


def _parsed_if_marked(entry: Entry, parser: Parser) -> Entry:
    """Parses marked code at once, since the parser's stream takes texts as they are."""
    if not (isinstance(entry, Unparsed) and any(has_marks(t, is_prose=False) for t in entry.texts)):
        return entry
    trees = dict(zip(entry.texts, parser.try_parse(entry.texts), strict=True))
    return attempt(entry.source, filled_in, entry, trees)


def _parsed(
    entries: Iterator[Entry], parser: Parser | None, marks: bool
) -> Iterator[Example | InputError]:
    for first in entries:
        if not isinstance(first, Unparsed):
            yield first
            continue
        if first.notation and not (parser and parser.name == first.notation):
            parser = Parser(name=first.notation)
        if parser is None:
            raise InputError(
                "this is raw text, not a tree in a known format. Parse it with `mtree parse`, "
                "or pass `parser=Parser()` to `read`; or name the format with --format.",
                first.source,
            )
        if parser.grammar and isinstance(library := parser.library(), CodeParser):
            rest = itertools.chain([first], entries)
            yield from library.examples(_parsed_if_marked(e, parser) if marks else e for e in rest)
            return
        batch = [first, *itertools.islice(entries, _PARSER_BATCH - 1)]
        texts = [text for entry in batch if isinstance(entry, Unparsed) for text in entry.texts]
        try:
            trees = dict(zip(texts, parser.try_parse(texts, marks), strict=True))
        except InputError as error:
            raise InputError(error.cause, error.place or first.source) from None
        for entry in batch:
            if isinstance(entry, Unparsed):
                entry = attempt(entry.source, filled_in, entry, trees)
            assert not isinstance(entry, Unparsed)
            yield entry
