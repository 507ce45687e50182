"""Bracketed trees: Penn Treebank, SST, and brackets without labels."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Options, attempt, noted
from tf_mtree.formats.nesting import Chunk, chunks
from tf_mtree.formats.source import Line
from tf_mtree.trees.tree import MAX_NODES, Tree

# Only ASCII white space separates: SST has no-break spaces inside words.
_TOKENS = re.compile(r"[()]|[^()\s]+", re.ASCII)
_BRACKETS = re.compile(r"[()]")
_HAS_LABELS = re.compile(r"\(\S", re.ASCII)
_INTEGER = re.compile(r"-?\d{1,15}", re.ASCII)


def bracket_tree(text: str, source: str = "", label: Any = None, id: Any = None) -> Tree:
    """Builds one tree. Its words come first, in order, then its inner nodes."""
    labelled = bool(_HAS_LABELS.search(text))
    if text.count("(") > MAX_NODES:
        raise InputError(f"the tree has over {MAX_NODES:,} nodes, the limit. Split it.")
    words: list[str] = []
    word_names: list[str] = []
    inner_names: list[str] = []
    inner_children: list[list[int]] = []  # Words count from 0, and inner nodes down from -1.
    open_nodes: list[tuple[str, list[int]]] = []
    name, children, previous, items = "", list[int](), "", 0
    for token in _TOKENS.findall(text):
        if token == "(":
            open_nodes.append((name, children))
            name, children, items = "", [], 0
        elif token == ")":
            if not open_nodes:
                raise InputError("a `)` closes nothing. Remove it.")
            if not items:
                raise InputError(f"the bracket `({name})` is empty. Give it a word, or remove it.")
            if previous != ")" and items == 1 and children:
                word_names[-1] = name
            elif children and (name or len(children) > 1):
                inner_names.append(name)
                inner_children.append(children)
                children = [-len(inner_names)]
            made, (name, children) = children, open_nodes.pop()
            children += made
            items = 2
        elif labelled and previous == "(":
            name = token
        else:
            items += 1
            if name != "-NONE-":
                children.append(len(words))
                words.append(token.replace("-LRB-", "(").replace("-RRB-", ")"))
                word_names.append("")
        previous = token
    if open_nodes:
        raise InputError("a bracket is never closed. Add the missing `)`.")
    if len(children) > 1:
        raise InputError("this is not one tree. Put a bracket round all of it.")

    count = len(words)
    parents = [-1] * (count + len(inner_names))
    for parent, below in enumerate(inner_children, count):
        for child in below:
            parents[child if child >= 0 else count - 1 - child] = parent
    names = word_names + inner_names
    numbers = {name: int(name) for name in set(names) if _INTEGER.fullmatch(name)}
    tags = ["" if name in numbers else name for name in names]
    return Tree(
        words + [""] * len(inner_names),
        parents,
        tags=tags if any(tags) else None,
        node_labels=list(map(numbers.get, names)) if numbers else None,
        label=numbers.get(names[-1]) if label is None and names else label,
        id=id,
        source=source,
    )


def read_brackets(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    """Yields trees that stand one to a line, several to a line, or over several lines."""
    labelled = False

    def build(chunk: Chunk, place: str) -> Tree:
        if labelled and not chunk.depth:
            raise InputError(f"{chunk.text[:20]!r} stands outside any tree. Remove it.")
        return bracket_tree(chunk.text, place, **noted(chunk.notes))

    for chunk in chunks(lines, options.name, _BRACKETS):
        if isinstance(chunk, InputError):
            yield chunk
            continue
        place = f"{options.name}:{chunk.line}"
        yield attempt(place, build, chunk, place)
        labelled = labelled or bool(chunk.depth and _HAS_LABELS.search(chunk.text))
