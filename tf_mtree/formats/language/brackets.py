"""Bracketed trees: Penn Treebank, SST, S-expressions, and brackets without labels."""

import re
from collections.abc import Iterable, Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, attempt, too_many_nodes
from tf_mtree.formats.labels import with_notes
from tf_mtree.formats.language.cleaning import cleaned, is_comment, unannotated, unescaped
from tf_mtree.formats.language.nesting import Chunk, chunks
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.source import Line, peeked
from tf_mtree.trees.foreign import other_notation
from tf_mtree.trees.tree import MAX_NODES, Tree

_SEEN = 100_000  # Characters.
# Any space may stand round a word, but only ASCII's ends one: SST has no-break spaces in words.
_WORD = r"[^()\s]++(?:[^\S \t\n\r\f\v]++[^()\s]++)*+"
_UNLABELLED = re.compile(rf"[()]|{_WORD}")
_LABELLED = re.compile(
    rf"""\([^()\s]++\) | \(\s++{_WORD}\s++\)   # A word in brackets of its own.
    | \(\s*+[^()\s]*+                          # An opening bracket with its label.
    | \) | {_WORD}
    | (?<=[^()\s][ ])[^\S \t\n\r\f\v]++(?=\))  # A word that is itself a space.""",
    re.VERBOSE,
)
_BRACKETS = re.compile(r"[()]")
_HAS_LABELS = re.compile(r"\([^()\s]++[\s(]")
_INTEGER = re.compile(r"[-+]?\d{1,15}", re.ASCII)
_FRACTION = re.compile(r"[-+]?(?:\d{0,15}\.\d+|\d{1,15}(?:,\d\d?)?)(?:[eE][-+]?\d\d?)?", re.ASCII)


def _number(name: str) -> int | float | None:
    name = name.replace("−", "-")
    if _INTEGER.fullmatch(name):
        return int(name)
    return float(name.replace(",", ".")) if _FRACTION.fullmatch(name) else None


def _empty(name: str) -> InputError:
    return InputError(f"the bracket `({name})` is empty. Give it a word, or remove it.")


class _Nodes:
    """A tree's nodes as they are met. Words count from 0, and inner nodes down from -1."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self.word_names: list[str] = []
        self.inner_names: list[str] = []
        self.inner_children: list[list[int]] = []

    def scan(self, tokens: Iterable[str]) -> None:
        words, inner_names = self.words, self.inner_names
        above: list[tuple[str, list[int]]] = []
        name, children, items = "", list[int](), 0  # An inner bracket counts as two items.
        has_bare_word, doubtful = False, ""
        for token in tokens:
            if token == ")":
                if not above:
                    raise InputError("a `)` closes nothing. Remove it.")
                if not items:
                    raise _empty(name)
                if items == 1 and children:
                    self.word_names[-1] = name
                elif children and (name or len(children) > 1):
                    inner_names.append(name)
                    self.inner_children.append(children)
                    children = [-len(inner_names)]
                made, (name, children) = children, above.pop()
                children += made
                items = 2
            elif token[0] == "(" and token[-1] != ")":
                above.append((name, children))
                name, children, items = token[1:].lstrip(), [], 0
            else:
                items += 1
                if token[0] != "(":
                    has_bare_word = True
                elif (token := token[1:-1].strip()) == token.upper() and token.isascii():
                    doubtful = doubtful or token
                if name != "-NONE-":
                    children.append(len(words))
                    words.append(token.replace("-LRB-", "(").replace("-RRB-", ")"))
                    self.word_names.append("")
                if len(words) + len(inner_names) > MAX_NODES:
                    raise too_many_nodes()
        if above:
            raise InputError("a bracket is never closed. Add the missing `)`.")
        if len(children) > 1:
            raise InputError(
                "this is not one bracketed tree, such as (S (N dogs) (V bark)). Give one a cell; "
                "build a tree in any other notation with `Tree.from_nested`."
            )
        # Beside `(VB go)`, an `(NP)` that no label stands over has lost its word.
        if has_bare_word and doubtful in words and not self.word_names[words.index(doubtful)]:
            raise _empty(doubtful)

    def parents(self) -> list[int]:
        count = len(self.words)
        parents = [-1] * (count + len(self.inner_names))
        for parent, below in enumerate(self.inner_children, count):
            for child in below:
                parents[child if child >= 0 else count - 1 - child] = parent
        return parents


def is_one_tree(text: str, several: bool = False) -> bool:
    """Whether one bracket holds all of a text, as in no sentence like `(a) this or (b)`."""
    if not text.startswith("(") or not text.endswith((")", ");")):
        return False
    text, depth = unescaped(unannotated(text)).removesuffix(";"), 0
    for mark in _BRACKETS.finditer(text, 0, _SEEN):
        depth += 1 if mark[0] == "(" else -1
        rest = text[mark.end() : mark.end() + 9].lstrip() if depth <= 0 else ""
        if rest and not (several and rest[0] == "("):
            return False
    return depth == 0 or len(text) > _SEEN


def bracket_tree(text: str, source: str = "") -> Tree:
    """Builds one tree. Its words come first, in order, then its inner nodes."""
    text = unannotated(text)
    if cause := other_notation(text):
        raise InputError(cause)
    text = unescaped(text)
    if text.count("(") > MAX_NODES:
        raise too_many_nodes()
    pattern, nodes = _LABELLED if _HAS_LABELS.search(text) else _UNLABELLED, _Nodes()
    # A list is faster, but a text that may pass the limit must not be cut up to its end.
    short = len(text) <= MAX_NODES
    nodes.scan(pattern.findall(text) if short else (m[0] for m in pattern.finditer(text)))
    names = nodes.word_names + nodes.inner_names
    numbers = {name: number for name in set(names) if (number := _number(name)) is not None}
    tags = ["" if name in numbers else name for name in names]
    return Tree(
        nodes.words + [""] * len(nodes.inner_names),
        nodes.parents(),
        tags=tags if any(tags) else None,
        node_labels=list(map(numbers.get, names)) if numbers else None,
        label=numbers.get(names[-1]) if names else None,
        source=source,
    )


def read_brackets(lines: Iterable[Line], options: FileOptions) -> Iterator[Entry]:
    """Yields trees that stand one to a line, several to a line, or over several lines."""
    head, lines = peeked(lines)
    texts = [line for _, line in head if not is_comment(line) and not line.startswith("#")]
    if texts and (cause := other_notation("\n".join(texts).strip(), whole_file=True)):
        raise InputError(cause, f"{options.name}:{next(n for n, line in head if line.strip())}")
    has_labels = any(map(_HAS_LABELS.search, texts))
    labelled = False

    def build(chunk: Chunk, place: str) -> Entry:
        if labelled and not chunk.depth:
            raise InputError(f"{chunk.text[:20]!r} stands outside any tree. Remove it.")
        if labelled and "(" not in chunk.text[1:] and _number(chunk.text[1:-1]) is not None:
            raise _empty(chunk.text[1:-1])
        return with_notes(bracket_tree(chunk.text, place), chunk.notes, options)

    lines = cleaned(lines, options.name, texts, has_labels)
    for chunk in chunks(lines, options.name, _BRACKETS):
        if isinstance(chunk, InputError):
            yield chunk
            continue
        place = f"{options.name}:{chunk.line}"
        yield attempt(place, build, chunk, place)
        labelled = labelled or bool(chunk.depth and _HAS_LABELS.search(chunk.text))
