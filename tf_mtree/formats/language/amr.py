"""Abstract Meaning Representation in PENMAN notation."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import penman

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, attempt, label_from_text, too_many_nodes
from tf_mtree.formats.labels import with_notes
from tf_mtree.formats.language.nesting import Chunk, chunks
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.source import Line
from tf_mtree.trees.tree import MAX_NODES, Tree

MAX_NESTING = 200  # penman recurses twice for each level.
MAX_REUSES = 1000  # Each costs a search for a cycle.

LOOKS_LIKE_AMR = re.compile(r"\s*\([^\s()/]+\s*/\s*[^\s()]")
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_MARKS = re.compile(rf"[()]|{_STRING.pattern}|(?<![^\s()])#.*")
_ALIGNMENT = re.compile(r"~(?:[a-z]\.?)?\d+(?:,\d+)*$")


def _unaligned(text: str) -> str:
    return _ALIGNMENT.sub("", text) if "~" in text else text


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text.startswith('"') else text


def _from_nodes(top: Any, **details: Any) -> Tree:
    tokens: list[str] = []
    parents: list[int] = []
    relations: list[str] = []
    defined: dict[str, int] = {}
    atoms: dict[int, str] = {}
    pending = [("root", top, -1)]
    while pending:
        role, target, parent = pending.pop()
        node = len(tokens)
        if isinstance(target, tuple):
            variable, edges = target
            if not edges or edges[0][0] != "/" or edges[0][1] is None:
                raise InputError(f"`({variable or ''}` has no concept. Write `(x / concept`.")
            defined.setdefault(variable, node)
            pending.extend((role, below, node) for role, below in reversed(edges[1:]))
            text = _unaligned(edges[0][1])
        elif target is None:
            raise InputError(f"the role {role} leads nowhere. Give it a value.")
        else:
            text = atoms[node] = _unaligned(str(target))
        tokens.append(_unquoted(text))
        parents.append(parent)
        relations.append(_unaligned(role))
    reuses = {node: defined[text] for node, text in atoms.items() if text in defined}
    if not reuses:
        return Tree(tokens, parents, relations, **details)

    shared = _acyclic(reuses, parents)
    kept = [node for node in range(len(tokens)) if node not in shared]
    index = {old: new for new, old in enumerate(kept)} | {-1: -1}
    return Tree(
        [tokens[reuses.get(node, node)] for node in kept],
        [index[parents[node]] for node in kept],
        [relations[node] for node in kept],
        extra_edges=[(index[reuses[n]], index[parents[n]], relations[n]) for n in sorted(shared)],
        **details,
    )


def _acyclic(reuses: dict[int, int], parents: list[int]) -> set[int]:
    """The mentions of a variable that can be edges; taken in order, the rest close a cycle."""
    if len(reuses) > MAX_REUSES:
        raise InputError(f"the graph re-uses variables over {MAX_REUSES:,} times, the limit.")
    others: dict[int, list[int]] = {}
    shared = set()
    for mention, node in reuses.items():
        above, pending = set(), [parents[mention]]
        while pending:
            if (next_up := pending.pop()) >= 0 and next_up not in above:
                above.add(next_up)
                pending += [parents[next_up], *others.get(next_up, ())]
        if node not in above:
            shared.add(mention)
            others.setdefault(node, []).append(parents[mention])
    return shared


def from_penman(graph: Any) -> Tree:
    """Converts a `penman.Graph` or `penman.Tree`, as `read` does an AMR file.

    >>> from_penman(penman.decode("(w / want-01 :ARG0 (c / cat) :ARG1 (s / sleep-01 :ARG0 c))"))
    ... # doctest: +ELLIPSIS
    Tree(tokens=('want-01', 'cat', 'sleep-01'), ..., extra_edges=((1, 2, ':ARG0'),))
    """
    tree = penman.configure(graph) if isinstance(graph, penman.Graph) else graph
    label = label_from_text(tree.metadata.get("label", ""))
    return _from_nodes(tree.node, label=label, id=tree.metadata.get("id"))


def _chunk_tree(chunk: Chunk, name: str) -> Tree:
    if not chunk.depth:
        raise InputError(f"{chunk.text[:20]!r} stands outside any graph. Start a comment with #.")
    if chunk.depth > MAX_NESTING:
        raise InputError(f"the graph nests over {MAX_NESTING} deep, the limit. Split it.")
    # Every node but the top has a role, and penman would parse them all before any is counted.
    if chunk.text.count(":") >= MAX_NODES and _STRING.sub("", chunk.text).count(":") >= MAX_NODES:
        raise too_many_nodes()
    try:
        top = next(iter(penman.iterparse(chunk.text.split("\n")))).node
    except penman.DecodeError as error:
        place = f"{name}:{chunk.line + max(error.lineno or 1, 1) - 1}" if name else ""
        raise InputError(
            f"this is not PENMAN notation ({error.message}). Mend it.", place
        ) from None
    return _from_nodes(top, source=f"{name}:{chunk.line}" if name else "")


def amr_tree(text: str) -> Tree:
    """Builds the one graph in a table's cell."""
    found = chunks(enumerate(text.split("\n"), 1), "", _MARKS)
    if isinstance(first := next(found), InputError):
        raise InputError(first.cause)
    if next(found, None):
        raise InputError("this is not one graph. Check its brackets.")
    return _chunk_tree(first, "")


def read_amr(lines: Iterable[Line], options: FileOptions) -> Iterator[Entry]:
    """Yields each graph. penman alone would stop without a word at the first stray character."""
    name = options.name
    for chunk in chunks(lines, name, _MARKS):
        if isinstance(chunk, InputError):
            yield chunk
        else:
            tree = attempt(place := f"{name}:{chunk.line}", _chunk_tree, chunk, name)
            yield attempt(place, with_notes, tree, chunk.notes, options)
