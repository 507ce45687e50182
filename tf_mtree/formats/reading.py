"""`read` and `loads`: any supported file or text as a stream of trees or pairs."""

import codecs
import io
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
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
from tf_mtree.formats.documents.xml import xml_tree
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
from tf_mtree.formats.options import Options
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import Line, PathLike, display_name
from tf_mtree.formats.tables.parquet import read_parquet
from tf_mtree.formats.tables.table import read_table
from tf_mtree.trees.fields import Names, is_dropped, listed_names
from tf_mtree.trees.tree import Example, Tree

log = logging.getLogger(__name__)

Paths = PathLike | Sequence[PathLike]

_PARSER_BATCH = 256
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _read_text(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    for number, line in lines:
        if line.strip():
            yield Unparsed((line.strip(),), None, None, f"{options.name}:{number}")


_READERS: dict[str, Callable[[Iterable[Line], Options], Iterator[Entry]]] = {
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


def read(
    path: Paths,
    format: str | None = None,
    *,
    labels: PathLike | None = None,
    columns: Sequence[str] = (),
    column: str | None = None,
    label_column: str | None = None,
    label_separator: str | None = None,
    children: str | None = None,
    nodes: Names = (),
    context: Names = (),
    drop: Names = (),
    group: str | None = None,
    functions: bool = False,
    number_fields: bool = True,
    prefer_scores: bool = False,
    constituency: bool = False,
    variables: Sequence[str] | None = None,
    encoding: str | None = None,
    parser: Parser | str | None = None,
    on_invalid: Callable[[InputError], object] | None = None,
) -> Iterator[Example]:
    """Yields the `Tree`s or `Pair`s of a file, in order, holding only a few at a time.

    Args:
        path: A file, plain or gzipped; a folder of parallel files, of source code, or with a
            subfolder for each class; `-` for standard input; or a list of these, which are read
            in turn.
        format: `conllu`, `brackets`, `amr`, `jsonl`, `nested`, `table`, `parquet`, `python`,
            `code`, `xml`, `swc`, `logic`, `text` or `layout`. By default the name or the content
            tells.
        labels: A file with one label a line, for the examples in order.
        columns: The table column or JSON key with the tree or sentence; two for pairs. This and
            the other columns may be paths into nested values, such as `plan.Plan`.
        column: One such column, as `--column` names it.
        label_column: The one with the label. A CoNLL column, such as `upos`, gives `node_labels`.
        label_separator: Splits each label into a set of classes.
        children: In nested JSON, the key with an object's children. Each object is then a node,
            and its other values are fields.
        nodes: For a table with a row for each node, the columns with the ids of its tree, of
            itself and of its parent, as `"thread,id,parent"`. Such a table is held whole.
        context: Columns with a value of the whole example, which every node gets as a field.
        drop: Names or patterns of the fields, JSON keys and XML attributes to leave out; or of
            the files in a folder of source code.
        group: The column that examples which belong together share.
        functions: Make a tree of each function of a source file.
        number_fields: Without `children`, whether a number under a key of nested JSON is a field.
            Otherwise it is a word.
        prefer_scores: Take a `score` column as the label even if there is a class column.
        constituency: In the parallel layout, read the constituency parents.
        variables: Read unlabelled lines as pairs of logic formulas over these variables.
        encoding: For a file that is neither UTF-8 nor UTF-16 with a byte order mark.
        parser: Makes trees of raw sentences or code. Its name will do, such as `"tree-sitter:c"`.
        on_invalid: Called with the error of each invalid example, which is then skipped.

    Raises:
        InputError: At the first invalid example, with its `FILE:LINE`.
    """
    parser = Parser(name=parser) if isinstance(parser, str) else parser
    options = options_of(
        format,
        [*listed_names(column), *listed_names(columns)],
        **parser_flags(parser),
        label_column=label_column,
        label_separator=label_separator,
        children=children,
        nodes=nodes,
        context=context,
        drop=drop,
        group=group,
        functions=functions,
        number_fields=number_fields,
        prefer_scores=prefer_scores,
        constituency=constituency,
        variables=variables,
        encoding=encoding,
    )
    yield from examples_of(entries_of(path, options, labels), parser, on_invalid)


def loads(
    text: str,
    format: str | None = None,
    *,
    columns: Sequence[str] = (),
    label_column: str | None = None,
    label_separator: str | None = None,
    children: str | None = None,
    nodes: Names = (),
    context: Names = (),
    drop: Names = (),
    group: str | None = None,
    functions: bool = False,
    number_fields: bool = True,
    parser: Parser | str | None = None,
    on_invalid: Callable[[InputError], object] | None = None,
) -> list[Example]:
    """Returns the examples in a string, as `read` would find them in a file.

    >>> [tree.words for tree in loads("(S (NP Dogs) (VP bark))")]
    [['Dogs', 'bark']]
    """
    if not isinstance(text, str):
        raise InputError(f"loads takes text, not {type(text).__name__}. For a file, use `read`.")
    if format in ("layout", "parquet"):
        raise InputError(f"the format {format} is no text. Give `read` its path.")
    stream = io.BufferedReader(io.BytesIO(text.encode("utf-8", "surrogatepass")))
    parser = Parser(name=parser) if isinstance(parser, str) else parser
    options = options_of(
        format,
        columns,
        **parser_flags(parser),
        label_column=label_column,
        label_separator=label_separator,
        children=children,
        nodes=nodes,
        context=context,
        drop=drop,
        group=group,
        functions=functions,
        number_fields=number_fields,
        encoding="utf-8",
    )
    entries = without_missing(_stream_entries(stream, options), options)
    return list(examples_of(entries, parser, on_invalid))


def parser_flags(parser: Parser | None) -> dict[str, Any]:
    """What the readers need to know of the parser."""
    if parser is None or not parser.grammar:
        return {"parser": parser.name if parser else ""}
    return {"parser": parser.name, "grammars": {parser.grammar: parser.required_version}}


def node_columns(nodes: Names | None) -> tuple[str, ...]:
    """The three names that `--nodes` gives."""
    names = listed_names(nodes)
    names = tuple(map(str.strip, names[0].split(","))) if len(names) == 1 else names
    if names and not len(names) == len({*names} - {""}) == 3:
        raise InputError("--nodes takes three columns, as TREE,NODE,PARENT. Name each once.")
    return names


def options_of(format: str | None = None, columns: Sequence[str] = (), **flags: Any) -> Options:
    """Checks the flags."""
    if format is not None and format not in FORMATS:
        raise InputError(f"the format {format!r} is unknown. Use one of {', '.join(FORMATS)}.")
    columns = [columns] if isinstance(columns, str) else list(columns)
    if len(columns) > 2:
        raise InputError(f"{len(columns)} columns were named. Name one, or two for pairs.")
    flags |= {name: listed_names(flags.get(name)) for name in ("context", "drop")}
    flags["nodes"] = nodes = node_columns(flags.get("nodes"))
    if nodes and (columns or flags.get("children")):
        raise InputError("with --nodes each row is a node. Leave out --column and --children.")
    if (label := flags.get("label_column")) in flags["context"]:
        raise InputError(f"{label!r} is the label, so it is no input. Leave it out of --context.")
    return Options("<string>", columns, format=format and _ALIASES.get(format, format), **flags)


def entries_of(path: Paths, options: Options, labels: PathLike | None = None) -> Iterator[Entry]:
    """What the readers make of some files or folders, before any text is parsed."""
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    earlier = options.earlier
    if earlier.format and not earlier.looks_like and not options.format:  # It is not settled yet.
        options = replace(options, format=options_of(earlier.format).format)
    encoding = options.encoding or earlier.encoding
    lines = [] if labels is None else list(source.read_lines(labels, encoding))
    options = replace(options, given_labels=frozenset(line.strip() for _, line in lines))
    entries: Iterator[Entry] = (e for each in paths for e in _path_entries(each, options))
    if labels is not None:
        entries = _with_labels(entries, lines, display_name(labels), options)
    for entry in without_missing(entries, options):
        options.found["raw_text"] = isinstance(entry, Unparsed)
        yield entry


def examples_of(
    entries: Iterator[Entry],
    parser: Parser | None,
    on_invalid: Callable[[InputError], object] | None,
) -> Iterator[Example]:
    """Parses the entries' raw text, and raises or reports their errors."""
    for entry in _parsed(warn_of_lost_words(entries), parser):
        if not isinstance(entry, InputError):
            yield entry
        elif on_invalid is not None:
            on_invalid(entry)
        elif isinstance(entry, LeftOut):
            log.warning(f"Skipped {entry}")
        else:
            raise entry


def _path_entries(path: PathLike, options: Options) -> Iterator[Entry]:
    file, format = Path(path), options.format
    is_named = format == "layout" and not file.is_dir()
    if is_named or (format in (None, "layout") and is_parallel(file)):
        _refuse_columns("layout", options, str(path))
        options.found.update(format="layout", looks_like="layout")
        encoding = options.encoding or options.earlier.encoding
        yield from read_parallel(file, options.constituency, encoding)
    elif file.is_dir() and (listing := source_listing(file, options)):
        _refuse_columns("code", options, str(path))
        yield from read_repository(file, listing, options)
    elif file.is_dir():
        yield from read_folder(file, options, _path_entries)
    else:
        with source.opened(path) as stream:
            yield from _stream_entries(stream, replace(options, name=display_name(path)))


def _refuse_columns(format: str, options: Options, place: str) -> None:
    if options.functions and format not in ("python", "code"):
        cause = f"--functions is for source files, and this is read as {format}."
        raise InputError(f"{cause} Leave it out, or give --format code.", place)
    if format in ("layout", "logic", "swc", "code") and options.label_column not in (None, "label"):
        raise InputError(f"the format {format} names no columns. Leave out --label-column.", place)
    for flag in () if format in _ROWS else ("children", "nodes", "context", "group"):
        if getattr(options, flag):
            cause = f"--{flag} is for tables and JSON, and this is read as {format}."
            raise InputError(f"{cause} Leave it out, or name the format with --format.", place)
    if format not in _ROWS and (context := options.earlier.context):
        cause = f"the model also reads {context[0]!r}, which the format {format} cannot hold."
        raise InputError(f"{cause} Give a table or JSON with that column.", place)


def _without_fields(entry: Entry, drop: tuple[str, ...]) -> Entry:
    def kept(tree: Tree) -> Tree:
        fields = {k: v for k, v in (tree.fields or {}).items() if not is_dropped(k, drop)}
        return tree if len(fields) == len(tree.fields or ()) else tree.replace(fields=fields)

    return each_tree(entry, kept) if drop and isinstance(entry, Example) else entry


def _stream_entries(stream: Any, options: Options) -> Iterator[Entry]:
    name, earlier, start = options.name, options.earlier, stream.peek(source.PEEK)[: source.PEEK]
    looks_like, encoding = named_format(name, start), options.encoding
    if not looks_like and grammar_for(name, options.grammars):
        looks_like = "code"
    knows_encoding = looks_like in ("jsonl", *_DOCUMENTS) and looks_like != earlier.looks_like
    if not encoding and not knows_encoding and not start.startswith(_MARKS):
        encoding = earlier.encoding
    # An SWC file's comments are in whatever encoding its laboratory had, and are not read.
    is_strict = (options.format or looks_like) != "swc"
    lines: Iterator[Line] = source.text_lines(stream, name, encoding, is_strict)
    is_unread = options.format in ("parquet", *_DOCUMENTS) or looks_like not in (None, "table")
    if not is_unread:
        head, lines = source.peeked(lines)
        wanted = replace(options, columns=options.columns or options.asked("nodes"))
        looks_like = detect_format(head, wanted, is_table=looks_like == "table")
    looks_like = looks_like or "text"
    format = options.format or (looks_like == earlier.looks_like and earlier.format) or looks_like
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
        tree = attempt(f"{name}:1", partial(xml_tree, drop=drop), content, name)
        yield changed(tree, source=f"{name}:1")
    else:
        yield from (_without_fields(entry, drop) for entry in _READERS[format](lines, options))


def _with_labels(
    entries: Iterator[Entry], lines: list[Line], name: str, options: Options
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
        if parser.grammar and isinstance(library := parser.library(), CodeParser):
            yield from library.examples(itertools.chain([first], entries))
            return
        batch = [first, *itertools.islice(entries, _PARSER_BATCH - 1)]
        raw = [entry for entry in batch if isinstance(entry, Unparsed)]
        texts = [side for entry in raw for side in entry.sides if isinstance(side, str)]
        try:
            trees = dict(zip(texts, parser.try_parse(texts), strict=True))
        except InputError as error:
            raise InputError(error.cause, error.place or first.source) from None
        for entry in batch:
            if isinstance(entry, Unparsed):
                entry = attempt(entry.source, filled_in, entry, trees)
            assert not isinstance(entry, Unparsed)
            yield entry
