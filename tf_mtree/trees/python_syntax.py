"""What each node of Python's `ast` becomes: a token, a tag, and branches in source order."""

import ast
import functools
import re
from typing import Any

from tf_mtree.trees.nested import Branch

# These nodes are their names: the edge from the parent already tells their type.
_NAMED_BY = {ast.Name: "id", ast.arg: "arg", ast.keyword: "arg", ast.alias: "name"}
# A node's place tells whether it is loaded, stored or deleted.
_IMPLIED = {"ctx", "simple"}
_UNSET = {"level": 0, "is_async": 0, "conversion": -1}
# `ast` lists these fields later than the source has them.
_WRITTEN_FIRST = {
    ast.FunctionDef: "decorator_list name type_params args returns",
    ast.AsyncFunctionDef: "decorator_list name type_params args returns",
    ast.ClassDef: "decorator_list name type_params",
    ast.IfExp: "body",
    ast.comprehension: "is_async",
}
# Two lists whose items the source gives in turn.
_IN_TURN = {
    ast.Dict: ("keys", "values"),
    ast.Compare: ("ops", "comparators"),
    ast.MatchMapping: ("keys", "patterns"),
    ast.MatchClass: ("kwd_attrs", "kwd_patterns"),
}

# A comment, a string, or a part of the source that makes about one node: a word, an operator, an
# opening bracket, a slice, or the end of a statement.
_PART = re.compile(
    r"""(?P<comment>\#.*)
    | (?P<formatted>[rR]?[fF][rR]?)?(?P<quote>\'{3}|"{3}|['"])
      (?:[^\\'"]++|\\[\s\S]|(?!(?P=quote))['"])*+(?P=quote)?
    | \d[\w.]*+ | \w++ | [(\[{;] | [,:]\s*+: | \*\*|//|<<|>>|[=!]=|\.{3} | [^\s\w)\]},:=\\]
    | (?<=[^\s,:(\[{])[ \t]*+(?=[\r\n\#])""",
    re.VERBOSE,
)


def has_more_nodes(source: bytes | str, limit: int) -> bool:
    """Guesses whether code has over `limit` nodes. Parsing would take half a kilobyte each."""
    pending = [source.decode("latin-1") if isinstance(source, bytes) else source]
    count = 0
    while pending and len(source) > limit // 2:
        for part in _PART.finditer(pending.pop()):
            if (count := count + (not part["comment"])) > limit:
                return True
            if part["formatted"]:
                pending.append(" ".join(re.findall(r"\{[^}]*+", part[0])))
    return False


@functools.cache
def _fields(kind: type[ast.AST]) -> list[str]:
    first = [name for name in _WRITTEN_FIRST.get(kind, "").split() if name in kind._fields]
    left_out = {*first, *_IMPLIED, _NAMED_BY.get(kind), _IN_TURN.get(kind, [None])[-1]}
    return first + [name for name in kind._fields if name not in left_out]


def _position(branch: Branch) -> tuple[int, int]:
    return getattr(branch[1], "lineno", 0), getattr(branch[1], "col_offset", 0)


def _literal(value: Any) -> str:
    # Python refuses to write a very long integer in decimal.
    return hex(value) if isinstance(value, int) and value.bit_length() > 2000 else repr(value)


def describe(node: Any) -> tuple[tuple[str, str], list[Branch]]:
    """Returns a node's token and tag, and its branches. A field's plain value is a leaf."""
    kind: type = type(node)
    if not isinstance(node, ast.AST):
        return (str(node), "identifier" if kind is str else kind.__name__), []
    if isinstance(node, ast.Constant | ast.MatchSingleton):
        return (_literal(node.value), kind.__name__), []
    branches: list[Branch] = []
    for field in _fields(kind):
        value = getattr(node, field, None)
        if not isinstance(value, list):
            if value is not None and value != _UNSET.get(field):
                branches.append((field, value))
        elif kind in _IN_TURN and field == _IN_TURN[kind][0]:
            other = _IN_TURN[kind][1]
            for left, right in zip(value, getattr(node, other), strict=False):
                branches += (field, "**" if left is None else left), (other, right)
        elif value:
            branches += [(field, item) for item in value if item is not None]
    if kind is ast.arguments or (kind is ast.Call and getattr(node, "keywords", None)):
        branches.sort(key=_position)  # Puts each default after its argument.
    name = getattr(node, _NAMED_BY[kind], None) if kind in _NAMED_BY else None
    return (name or kind.__name__, kind.__name__), branches


def identity(node: Any) -> int | None:
    """A key that finds shared nodes. An operator has none, as all sums use one `Add()`."""
    return id(node) if getattr(node, "_fields", None) else None
