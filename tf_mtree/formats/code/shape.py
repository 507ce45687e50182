"""What each node of a tree-sitter parse becomes."""

import re
from typing import Any, NamedTuple

_PUNCTUATION = re.compile(r"""[\s\0(){}\[\],;]|\$\{|\[\[|\]\]|\w*["'`]+""")
_UNREAD = re.compile(
    r"(?!keyword_)(\w+_)?comment|marginalia|hash_bang_line|line_continuation"
    r"|string_(start|end)|interpolation_brace"
)
# These are leaves, since their children leave out text, such as all of a string but its escapes.
_WHOLE = {"string_content", "format_specifier", "literal"}
_BEFORE_COMMENT = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^/]|/(?!/))*+')


class Nodes(NamedTuple):
    """The columns of a `Tree`, with parents before their children."""

    tokens: list[str]
    relations: list[str]
    tags: list[str]
    parents: list[int]
    levels: list[int]


def is_kept(kind: str, is_named: bool) -> bool:
    """Whether a node type stays: all but comments, brackets, commas, semicolons and quotes."""
    return not (_UNREAD if is_named else _PUNCTUATION).fullmatch(kind)


def leaf_token(kind: str, text: str) -> str:
    """The token of a leaf with this type and source text."""
    if kind.startswith("keyword_"):  # SQL's, which may be in either case.
        return text.lower()
    if kind == "preproc_arg" and (macro := _BEFORE_COMMENT.match(text)):
        text = macro[0]  # C's grammar leaves a macro's text whole, with the comment after it.
    return text.strip() or kind


def nodes_of(top: Any, source: bytes, kinds: dict[int, str]) -> Nodes:
    """Turns the parse below `top` into the columns of a tree.

    A leaf's token is its text, and another node's its type. The relation is the field's name.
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
            if kind not in _WHOLE and descend():
                parent = len(tokens)
                tokens.append(kind)
                continue
            tokens.append(leaf_token(kind, source[start:end].decode(errors="replace")))
            levels[parent] = levels[parent] or 1
        while not advance():
            if not parent:
                return nodes
            cursor.goto_parent()
            above, parent = levels[parent] + 1, parents[parent]
            if levels[parent] < above:
                levels[parent] = above


def below_root(root: str, nodes: Nodes) -> Nodes:
    """Puts a function below a file's root, so that it reads as a cell that holds it alone."""
    return Nodes(
        [root, *nodes.tokens],
        ["root", "child", *nodes.relations[1:]],
        [root, *nodes.tags],
        [-1, *(parent + 1 for parent in nodes.parents)],
        [nodes.levels[0] + 1, *nodes.levels],
    )
