"""What each node of a tree-sitter parse becomes."""

import re
from typing import Any, NamedTuple

from tf_mtree.formats.entries import too_many_nodes
from tf_mtree.trees.tree import MAX_NODES

_PUNCTUATION = re.compile(r"""[\s\0(){}\[\],;]|["'`]+""")
_UNREAD = re.compile(
    r"(?!keyword_)(\w+_)?comment|marginalia|hash_bang_line|line_continuation|string_(start|end)"
)
# Python's grammar gives this one a child for each escape, and none for the text between them.
_WHOLE = "string_content"


class Nodes(NamedTuple):
    """The columns of a `Tree`, with parents before their children."""

    tokens: list[str]
    relations: list[str]
    tags: list[str]
    parents: list[int]
    levels: list[int]


def is_kept(kind: str, is_named: bool) -> bool:
    """Comments, brackets, commas, semicolons and quotes go. Operators and keywords stay."""
    return not (_UNREAD if is_named else _PUNCTUATION).fullmatch(kind)


def nodes_of(top: Any, source: bytes, kinds: dict[int, str]) -> Nodes:
    """A leaf's token is its text, and another node's its type. The relation is the field's name.

    `kinds` remembers the types of one grammar by their ids, with "" for those that are left out.
    """
    tokens, relations, tags, parents, levels = nodes = Nodes(
        [top.type], ["root"], [top.type], [-1], [0]
    )
    cursor, parent = top.walk(), 0
    descend, advance = cursor.goto_first_child, cursor.goto_next_sibling
    if not descend():
        return nodes
    while True:
        node = cursor.node
        if (kind := kinds.get(node.kind_id)) is None:
            kind = kinds[node.kind_id] = node.type if is_kept(node.type, node.is_named) else ""
        # What has no width was made up by the parser, to get past an error.
        if kind and (start := node.start_byte) < (end := node.end_byte):
            relations.append(cursor.field_name or "child")
            tags.append(kind)
            parents.append(parent)
            levels.append(0)
            if len(tags) > MAX_NODES:
                raise too_many_nodes()
            if kind != _WHOLE and descend():
                parent = len(tokens)
                tokens.append(kind)
                continue
            tokens.append(source[start:end].decode(errors="replace").strip() or kind)
            levels[parent] = levels[parent] or 1
        while not advance():
            if not parent:
                return nodes
            cursor.goto_parent()
            above, parent = levels[parent] + 1, parents[parent]
            if levels[parent] < above:
                levels[parent] = above
