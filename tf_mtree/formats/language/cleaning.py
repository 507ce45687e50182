"""Takes from a file of brackets what is no part of a tree: comments, markup and escapes."""

import re
from collections.abc import Iterable, Iterator

from tf_mtree.formats.source import Line, suffix_of

LISP_FILES = {".sexp", ".sexpr", ".sx", ".lisp", ".lsp", ".cl", ".el", ".scm", ".rkt", ".clj"}
_MOST_HELD = 10_000

_ESCAPE = re.compile(r"\\[\\()]")
_ESCAPED = {"\\(": "-LRB-", "\\)": "-RRB-", "\\\\": "\\\\"}
# A semicolon is a word in a treebank's `(: ;)` and `(; ;)`, and in a string.
_CODE = re.compile(r'(?:[^;"\\(]|\(;(?= ;\))|\(|\\.?|"(?:[^"\\]|\\.)*+"|"|;(?=\s*\)))*+')
MARKUP = re.compile(r"\s*<[/!?]?[A-Za-z-].*>\s*$")
_SURELY_MARKUP = re.compile(r"\s*<(?:[/!?]|\w+\s+\w+=)")
# tree-sitter prints where each node lies, and what a faulty source lacks.
_PRINTED = re.compile(
    r" \[\d+, \d+\] - \[\d+, \d+\]|(?<=\(UNEXPECTED) '\\?.'"
    r'| (?:\w+: )?\(MISSING (?:"(?:[^"\\]|\\.)+"|\w+(?= \[))[^()]*\)'
)
_FIELD = re.compile(r"(?<=\s)[a-z_]+: (?=\(\w)")
_BARE_WORD = re.compile(r"[\s)][^\s()]")
_TAGS_BEFORE = re.compile(r"\s*(?:<[A-Za-z][^<>()]*>\s*)+(?=\()")
_TAGS_AFTER = re.compile(r"(?<=\))\s*(?:</\w+>\s*)+$")


def _balance(text: str) -> int:
    return text.count("(") - text.count(")")


def _spelled_out(text: str) -> str:
    return _ESCAPE.sub(lambda match: _ESCAPED[match[0]], text)


def unescaped(text: str) -> str:
    r"""One tree, with `\(` and `\)` as words, unless it is only whole with `\` as the word."""
    return spelled if "\\" in text and not _balance(spelled := _spelled_out(text)) else text


def unannotated(text: str) -> str:
    """A tree as tree-sitter prints it, without its ranges and field names; any other as it is."""
    if "] - [" in text or "(MISSING " in text or "(UNEXPECTED " in text:
        text = _PRINTED.sub("", text)
    if ": (" in text or "(MISSING " in text:
        bare = re.sub(r"\s+\(MISSING \w+\)", "", _FIELD.sub("", text))
        return text if _BARE_WORD.search(bare) else bare
    return text


def is_comment(line: str) -> bool:
    """Whether a line between trees is a Lisp comment."""
    return line.lstrip().startswith((";;", "; "))


def _without_asides(lines: Iterable[Line], lisp: bool, markup: bool) -> Iterator[Line]:
    depth = 0
    for number, line in lines:
        if line.startswith("("):
            depth = 0
        if "(MISSING " in line or "(UNEXPECTED " in line:  # These may quote a bracket.
            line = _PRINTED.sub("", line)
        if ";" in line:
            lisp = lisp or (depth <= 0 and is_comment(line))
            if lisp and (code := _CODE.match(line)):
                line = code[0]
        if markup and "<" in line:
            if depth <= 0 and (tags := _TAGS_BEFORE.match(line)):
                line = line[tags.end() :]
            if depth <= 0 and MARKUP.match(line):
                continue
            line = _TAGS_AFTER.sub("", line)
        if depth > 0 or not line.lstrip().startswith("#"):
            depth = max(depth, 0) + _balance(line)
        yield number, line


def _without_escapes(lines: Iterable[Line]) -> Iterator[Line]:
    r"""Holds a tree from its first escape on, since only its end tells `\)` from `\` and `)`."""
    held: list[Line] = []
    depth = indent = 0
    for number, line in lines:
        bare = line.lstrip()
        if bare.startswith("(") and (depth <= 0 or len(line) - len(bare) <= indent):
            yield from held
            held, depth, indent = [], 0, len(line) - len(bare)
        elif depth <= 0 and bare.startswith("#"):
            yield number, line
            continue
        spelled = _spelled_out(line) if "\\" in line else line
        depth += _balance(spelled)
        if not held and spelled == line:
            yield number, line
            continue
        held.append((number, line))
        if depth <= 0 or len(held) > _MOST_HELD:
            yield from ((at, _spelled_out(text)) for at, text in held)
            held = []
    yield from held


def cleaned(lines: Iterable[Line], name: str, head: list[str], labelled: bool) -> Iterator[Line]:
    """The lines to cut into trees. Without labels, `<unk>` alone on a line may be a tree."""
    markup = labelled or any(map(_SURELY_MARKUP.match, head))
    return _without_escapes(_without_asides(lines, suffix_of(name) in LISP_FILES, markup))
