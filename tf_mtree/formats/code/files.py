"""Source files as trees: one for each file, or for each function."""

import codecs
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.formats import source
from tf_mtree.formats.code.grammars import grammar_version, load_grammar
from tf_mtree.formats.code.languages import AST, grammar_for, grammars_for, is_source
from tf_mtree.formats.code.parsing import parse_stream
from tf_mtree.formats.code.tally import SYNTAX_ERRORS, Tally
from tf_mtree.formats.code.worker import MAX_CODE, Code, too_long
from tf_mtree.formats.documents.python import MAX_SOURCE
from tf_mtree.formats.entries import Entry
from tf_mtree.formats.options import FileOptions
from tf_mtree.trees.tree import Label

_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_GARBLED = "had characters that could not be decoded, for want of the right --encoding"


class File(NamedTuple):
    """A source file, with the id and the label that its trees get."""

    name: str
    id: str | None = None
    label: Label | None = None
    error: InputError | None = None  # Why it has no text.


def check_grammars(grammars: Iterable[str], options: FileOptions) -> None:
    """Checks that the grammars have the versions that the run needs, and records them."""
    versions = {name: None if name == AST else grammar_version(name) for name in grammars}
    for name in sorted(versions.keys() - {AST}):
        load_grammar(name)
        if (wanted := options.grammars.get(name)) not in (None, versions[name]):
            raise InputError(
                f"the model was trained on parses of tree-sitter:{name} {wanted}, and "
                f"{versions[name]} is installed. Install that version, or train again."
            )
    if options.reading.raw_text and not options.grammars and [*versions] != [AST]:
        raise InputError(
            "the model was trained on sentences, and this is source code. Train one with --parser "
            "tree-sitter:LANGUAGE, or give --format text to read each line as a sentence."
        )
    format = "python" if [*versions] == [AST] else "code"
    options.found.update(format=format, looks_like=format, grammars=versions)


def code_of(stream: Any, name: str, grammar: str, options: FileOptions) -> Code | None:
    """A file's text; `None` if it is binary. A stray byte, as comments often have, spoils none."""
    limit = MAX_SOURCE if grammar == AST else MAX_CODE
    content, reading = stream.read(limit + 1), options.reading
    encoding = options.encoding or ("utf-16" if content.startswith(_UTF16) else None)
    if reading.format in ("python", "code") and not content.startswith(codecs.BOM_UTF8):
        encoding = encoding or reading.encoding
    try:
        text = content.decode(encoding or "utf-8", "replace")
    except LookupError:
        raise source.unknown_encoding(encoding, name) from None
    if "\0" in text[: source.PEEK]:
        return None
    if len(content) > limit:
        raise InputError(too_long(limit).cause, f"{name}:1")
    text = content if grammar == AST and not encoding else text.removeprefix("\ufeff")
    return Code(text, grammar, options.wants_functions, name, options.all_functions)


def _is_garbled(code: Code) -> bool:
    return isinstance(code.text, str) and "\ufffd" in code.text


def parsed_files(
    files: Iterable[tuple[File, list[Code]]], total: int, options: FileOptions
) -> Iterator[Entry]:
    """Yields the trees of files that come with their text, and the errors of the others."""
    tally, count = Tally("source files"), 0
    noted = (((file, any(map(_is_garbled, codes))), codes) for file, codes in files)
    for (file, is_garbled), results in parse_stream(noted, "files", total):
        result, count = file.error or results[0], count + 1
        if isinstance(result, InputError):
            yield InputError(result.cause, result.place or f"{file.name}:1")
            continue
        if result.has_errors:
            tally.add(SYNTAX_ERRORS, file.name)
        if not result.parts:
            tally.add("had no function", file.name)
        if is_garbled and any("\ufffd" in "".join(part.nodes.tokens) for part in result.parts):
            tally.add(_GARBLED, file.name)
        for tree, function, line in result.parts:
            id = "#".join(filter(None, (file.id, function))) or None
            yield tree.replace(source=f"{file.name}:{line}", id=id, label=file.label)
    tally.report(count, options.warn)


def _grammar(name: str, options: FileOptions) -> str:
    allowed = list(options.grammars)
    if options.format == "python":
        return "python" if "python" in allowed else AST
    if own := grammar_for(name, allowed or grammars_for([name])):
        return own
    if allowed and is_source(name) and options.format != "code":
        read = " and ".join("Python" if each == AST else each for each in allowed)
        raise InputError(
            f"the parser reads {read}, and this file's extension is another language's. Give "
            "--format code to parse it all the same.",
            name,
        )
    if len(allowed) == 1:
        return allowed[0]
    cause = "the name does not tell the language. Give it its usual extension"
    raise InputError(f"{cause}, or give --parser tree-sitter:LANGUAGE.", name)


def read_source(stream: Any, options: FileOptions) -> Iterator[Entry]:
    """Yields the trees of one file."""
    name = options.name
    grammar = _grammar(name, options)
    check_grammars([grammar], options)
    try:
        if not (code := code_of(stream, name, grammar, options)):
            raise source.not_text("utf-8", UnicodeError("it holds a zero byte"), f"{name}:1")
    except InputError as error:
        yield error
        return
    yield from parsed_files([(File(name), [code])], 1, options)
