"""Other libraries' trees as `Tree`s. No converter imports its library, and none recurses."""

import bisect
import functools
import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.trees import python_syntax
from tf_mtree.trees.fields import Names, is_dropped, listed_names
from tf_mtree.trees.foreign import conversion_advice, require
from tf_mtree.trees.nested import Branch, Flat, flatten, renumbered
from tf_mtree.trees.plans import with_measurements
from tf_mtree.trees.structure import MAX_NODES, NodeError, ordered_children
from tf_mtree.trees.tree import Label, Tree

Id = str | int | None
# A node's token and tag, and its branches.
_Described = tuple[tuple[str, str], Iterable[Branch]]

_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d+)?", re.ASCII)


def _tree(flat: Flat, **details: Any) -> Tree:
    """Builds the tree of nodes that are each a token and a tag."""
    tokens, tags = zip(*flat.nodes, strict=True)
    details = {"relations": flat.relations, "tags": tags if any(tags) else None} | details
    try:
        return Tree(tokens, flat.parents, extra_edges=flat.extra_edges, **details)
    except NodeError as error:
        name = tokens[error.node] or tags[error.node]
        raise InputError(f"{name!r} is its own ancestor (a cycle). Remove an edge.") from None


def _numbered(items: Iterable[Any]) -> Iterator[Branch]:
    # Not a list, so that the limit on nodes stops a huge one before it is copied.
    return ((str(position), item) for position, item in enumerate(items))


def from_ast(node: Any, *, label: Label | None = None, id: Id = None) -> Tree:
    """Converts a Python syntax tree.

    Node types, names and constants are the tokens, and field names are the relations.

    >>> import ast
    >>> tree = from_ast(ast.parse("x + 1", mode="eval").body)
    >>> tree.tokens, tree.relations
    (('BinOp', 'x', 'Add', '1'), ('root', 'left', 'op', 'right'))
    """
    require(node, "from_ast", "what `ast.parse` returns")
    return _tree(flatten(node, python_syntax.describe, python_syntax.identity), label=label, id=id)


def _json_node(drop: tuple[str, ...], value: Any) -> _Described:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, str):
        return (value, "string"), ()
    if isinstance(value, Mapping):
        items = ((str(key), item) for key, item in value.items())
        return ("{}", "object"), (item for item in items if not is_dropped(item[0], drop))
    if isinstance(value, list | tuple):
        return ("[]", "array"), _numbered(value)
    if isinstance(value, int | float | None):
        tag = "null" if value is None else "boolean" if isinstance(value, bool) else "number"
        return (json.dumps(value), tag), ()
    advice = conversion_advice(value) or " Make it a string first."
    raise InputError(f"JSON holds no {type(value).__name__}.{advice}")


def _container_identity(value: Any) -> int | None:
    """Python also shares equal strings, numbers and tuples, unasked."""
    return id(value) if isinstance(value, dict | list) else None


def from_json(value: Any, *, drop: Names = (), label: Label | None = None, id: Id = None) -> Tree:
    """Converts nested dicts and lists. Values are the tokens; keys and places are the relations.

    `drop` leaves out keys at any depth, by their names or by patterns such as `"Actual *"`.

    >>> tree = from_json({"sum": [1, "x"]})
    >>> tree.tokens, tree.relations
    (('{}', '[]', '1', 'x'), ('root', 'sum', '0', '1'))
    """
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        raise InputError("from_json takes dicts and lists, not text. Call `json.loads` first.")
    return json_tree(value, with_measurements(listed_names(drop), value)).replace(
        label=label, id=id
    )


def json_tree(value: Any, drop: tuple[str, ...]) -> Tree:
    """`from_json`, which leaves out just the keys that fit these patterns."""
    return _tree(flatten(value, functools.partial(_json_node, drop), _container_identity))


def _xml_node(drop: tuple[str, ...], element: Any) -> _Described:
    if isinstance(element, tuple):
        return element, ()

    def words(relation: str, text: str | None) -> list[Branch]:
        return [(relation, (word, "text")) for word in (text or "").split(maxsplit=MAX_NODES)]

    # The tag of a comment or a processing instruction is the function that makes one.
    name = f"#{element.tag.__name__}" if callable(element.tag) else str(element.tag)
    branches: list[Branch] = [
        (f"@{key}", (str(value), "attribute"))
        for key, value in element.items()
        if not (is_dropped(key, drop) or is_dropped(key.rpartition("}")[2], drop))
    ]
    branches += words("text", element.text)
    for branch in _numbered(element):
        branches += [branch, *words("text", branch[1].tail)]
    return (name.rpartition("}")[2], name), branches


def _element_identity(element: Any) -> int | None:
    return None if isinstance(element, tuple) else id(element)


def from_xml(element: Any, *, drop: Names = (), label: Label | None = None, id: Id = None) -> Tree:
    """Converts an element or a document of `xml.etree.ElementTree` or lxml.

    `drop` leaves out attributes, by their names or by patterns such as `"data-*"`.

    >>> from xml.etree.ElementTree import fromstring
    >>> tree = from_xml(fromstring('<p lang="en">So <b>very</b> good</p>'))
    >>> tree.tokens, tree.relations
    (('p', 'en', 'So', 'b', 'very', 'good'), ('root', '@lang', 'text', '0', 'text', 'text'))
    """
    require(element, "from_xml", "what `xml.etree.ElementTree.fromstring` or `parse` returns")
    root = element.getroot() if hasattr(element, "getroot") else element
    describe = functools.partial(_xml_node, listed_names(drop))
    return _tree(flatten(root, describe, _element_identity), label=label, id=id)


def _is_missing(node: Any) -> bool:
    """Whether the parser made a node up, to get past an error. It stands for no text."""
    return node.is_missing or (node.start_byte == node.end_byte and node.has_error)


def from_tree_sitter(node: Any, *, label: Label | None = None, id: Id = None) -> Tree:
    """Converts a tree-sitter `Tree` or `Node`, which was parsed from UTF-8.

    Leaves have their text as the token, and other nodes their type. Field names are the
    relations, and an edge without one is `"child"`. MISSING nodes are left out, and so is the text
    outside a `Tree`'s `included_ranges`.
    """
    require(node, "from_tree_sitter", "a tree-sitter Tree or Node")
    root = getattr(node, "root_node", node)
    source, offset = root.text, root.start_byte
    if source is None:
        raise InputError("the tree has no text, as after `edit`. Parse the source again.")

    # A node has no way to its tree, so only a whole tree tells which text was left out.
    ranges = [(r.start_byte, r.end_byte) for r in getattr(node, "included_ranges", ())]
    ends = [end for _, end in ranges]

    def text(start: int, end: int) -> str:
        inside = ranges[bisect.bisect_right(ends, start) : bisect.bisect_left(ends, end) + 1]
        spans = [(max(start, a), min(end, b)) for a, b in inside] if ranges else [(start, end)]
        joined = b"".join(source[a - offset : b - offset] for a, b in spans if a < b)
        return joined.decode(errors="backslashreplace")

    def between(start: int, end: int) -> list[Branch]:
        # A grammar may give no node to some text, such as that round an escape in a string.
        return [("child", found)] if (found := text(start, end).strip()) else []

    def branches(parent: Any) -> Iterator[Branch]:
        # A cursor takes each child at once, where `field_name_for_child` counts from the first.
        cursor, done = parent.walk(), parent.start_byte
        more = cursor.goto_first_child()
        while more:
            child = cursor.node
            yield from between(done, child.start_byte)
            if not _is_missing(child):
                yield cursor.field_name or "child", child
            done, more = child.end_byte, cursor.goto_next_sibling()
        yield from between(done, parent.end_byte)

    def describe(item: Any) -> _Described:
        if isinstance(item, str):
            return (item, "text"), ()
        if item.child_count:
            return (item.type, item.type), branches(item)
        return (text(item.start_byte, item.end_byte), item.type), ()

    return _tree(flatten(root, describe), label=label, id=id)


def _dependencies(rows: Sequence[tuple[str, int, str, str]], **details: Any) -> Tree:
    """Builds a dependency tree from rows of a word, its head or -1, its relation and its tag."""
    if not rows:
        raise InputError("there are no words. Give a text that has some.")
    nodes = [(word, tag) for word, _, _, tag in rows]
    heads, relations = [row[1] for row in rows], [row[2] for row in rows]
    if heads.count(-1) > 1:
        nodes.append(("", ""))
        relations.append("root")
        heads = [len(rows) if head < 0 else head for head in heads] + [-1]
    return _tree(Flat(nodes, heads, relations, []), **details)


def from_spacy(document: Any, *, label: Label | None = None, id: Id = None) -> Tree:
    """Converts a parsed spaCy `Doc` or `Span`. Several sentences go under one wordless root."""
    require(document, "from_spacy", "a spaCy Doc or Span")
    if not all(word.has_dep() for word in document):
        raise InputError("the text is not parsed. Use a pipeline that has a `parser`.")
    index = {word.i: position for position, word in enumerate(document)}
    rows = [
        (w.text, -1 if w.head.i == w.i else index.get(w.head.i, -1), w.dep_, w.pos_ or w.tag_)
        for w in document
    ]
    return _dependencies(rows, label=label, id=id)


def _words_first(flat: Flat) -> Flat:
    """The words, then the phrases that have any, each after its children."""
    children, pending, backwards = ordered_children(flat.parents), [0], []
    while pending:
        backwards.append(pending.pop())
        pending += children[backwards[-1]]
    for child, parent, _ in flat.extra_edges:
        children[parent].append(child)
    words = [node for node, (token, _) in enumerate(flat.nodes) if token]
    kept = dict.fromkeys(words)
    for node in reversed(backwards):
        if any(child in kept for child in children[node]):
            kept[node] = None
    if not words:
        raise InputError("the tree has no words. Give it some.")
    return renumbered(flat, list(kept))


def phrase_tree(
    root: Any,
    parts: Callable[[Any], tuple[str, str | list[Any]]],
    label: Label | None = None,
    id: Id = None,
) -> Tree:
    """A constituency tree, as `read` gives its brackets.

    `parts` gives a node's name, and its word or its children.
    """

    def describe(node: Any) -> _Described:
        name, below = parts(node)
        if not isinstance(below, str):
            return ("", name), _numbered(below)
        word = below.replace("-LRB-", "(").replace("-RRB-", ")")
        return ("" if name == "-NONE-" else word, name), ()

    flat = _words_first(flatten(root, describe, _container_identity))
    matches = (_NUMBER.fullmatch(name) for _, name in flat.nodes)
    numbers = [match and (float if match[1] else int)(match[0]) for match in matches]
    nodes = [
        (token, name if number is None else "")
        for (token, name), number in zip(flat.nodes, numbers, strict=True)
    ]
    return _tree(
        flat._replace(nodes=nodes),
        relations=[*flat.relations[:-1], "0"] if flat.extra_edges else None,
        node_labels=numbers if set(numbers) != {None} else None,
        label=numbers[-1] if label is None else label,
        id=id,
    )


def _nltk_parts(node: Any) -> tuple[str, str | list[Any]]:
    if not hasattr(node, "label"):  # A chunker's leaves are each a word and its tag.
        return (str(node[1]), str(node[0])) if isinstance(node, tuple) else ("", str(node))
    is_word = len(node) == 1 and not isinstance(node[0], list | tuple)
    return str(node.label()), str(node[0]) if is_word else node


def from_nltk(tree: Any, *, label: Label | None = None, id: Id = None) -> Tree:
    """Converts an `nltk.Tree` or `DependencyGraph`, as `read` does brackets or CoNLL-U."""
    require(tree, "from_nltk", "an nltk Tree or DependencyGraph")
    if hasattr(tree, "nodes"):
        words = [node for address, node in sorted(tree.nodes.items()) if address and node["word"]]
        index = {word["address"]: position for position, word in enumerate(words)}
        rows = [(w["word"], index.get(w["head"], -1), w["rel"], w["ctag"] or "") for w in words]
        return _dependencies(rows, label=label, id=id)
    if tree.label() == "" and len(tree) == 1 and isinstance(tree[0], list):
        tree = tree[0]
    return phrase_tree(tree, _nltk_parts, label, id)


def _attribute(records: list[Mapping[str, Any]], argument: str, given: str | None) -> str | None:
    """The attribute of a graph's nodes or edges that names them, if any does."""
    names = {name for record in records for name in record}
    if given is not None and records and given not in names:
        raise InputError(f"{argument}={given!r} is no attribute. Use one of {sorted(names)}.")
    if given or (given := next((name for name in (argument, "label") if name in names), None)):
        return given
    texts = {name for r in records for name, value in r.items() if isinstance(value, str)} - {"tag"}
    if len(texts) > 1:
        raise InputError(f"any of {sorted(texts)} may be the {argument}. Name it: `{argument}=`.")
    return texts.pop() if texts else None


def _graph_root(graph: Any) -> Hashable:
    if not graph.is_directed():
        raise InputError("the graph is undirected. Name its top node with `root=`.")
    tops = [node for node, parents in graph.in_degree if not parents]
    if not tops:
        raise InputError("the graph has no root: it is empty or has a cycle. Give a tree or a DAG.")
    if len(tops) > 1:
        raise InputError(
            f"the graph has several roots, such as {tops[0]!r} and {tops[1]!r}. Add a node above "
            "them; or, if its edges lead from child to parent, pass `graph.reverse()`."
        )
    return tops[0]


def from_networkx(
    graph: Any,
    *,
    root: Hashable | None = None,
    token: str | None = None,
    relation: str | None = None,
    label: Label | None = None,
    id: Id = None,
) -> Tree:
    """Converts a networkx tree or DAG, whose edges lead from parent to child.

    Nodes keep the graph's order, and their attributes `tag` and `features`.

    Args:
        graph: Directed or not, with or without parallel edges.
        root: The top node. An undirected graph needs it.
        token: The attribute with a node's word. By default it is `token`, `label` or the only
            one that holds text; where there is none, the node itself is the word.
        relation: The attribute with an edge's name. By default it is `relation`, `label` or the
            only one that holds text; where there is none, the edge's place is its name.
        label: The whole tree's label.
        id: Passed through to predictions.
    """
    require(graph, "from_networkx", "a networkx graph")
    root = _graph_root(graph) if root is None else root
    if root not in graph:
        raise InputError(f"the root {root!r} is not in the graph. Give one of its nodes.")
    records = list(graph.nodes.values())
    token = _attribute(records, "token", token)
    relation = _attribute(list(graph.edges.values()), "relation", relation)

    def describe(step: tuple[Hashable, Hashable]) -> tuple[Hashable, list[Branch]]:
        node, back = step
        edges = [edge for edge in graph.edges(node, data=True) if edge[1] != back]
        back = None if graph.is_directed() else node
        return node, [
            (str(data.get(relation, place)), (child, back))
            for place, (_, child, data) in enumerate(edges)
        ]

    flat = flatten((root, None), describe, lambda step: step[0])
    found = {node: index for index, node in enumerate(flat.nodes)}
    if apart := [node for node in graph if node not in found]:
        raise InputError(f"the node {apart[0]!r} is not under the root. Join it, or remove it.")
    nodes = [
        (str(data.get(token, "") if token else node), str(data.get("tag", "")))
        for node, data in graph.nodes.items()
    ]
    has_features = any("features" in record for record in records)
    return _tree(
        renumbered(flat, [found[node] for node in graph])._replace(nodes=nodes),
        features=[record.get("features") for record in records] if has_features else None,
        label=label,
        id=id,
    )
