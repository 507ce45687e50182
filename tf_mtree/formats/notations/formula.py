"""Infix mathematics, as Maple, SymPy and spreadsheets print it, to operator trees."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.formats.language.formulas import error_at
from tf_mtree.trees.tree import MAX_NODES, Tree

_INFIX, _RIGHT, _PREFIX, _POSTFIX = "infix", "infix, grouping to the right", "prefix", "postfix"
_SYNONYMS = {"**": "^", "==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_SYNONYMS |= {"−": "-", "–": "-", "×": "*", "·": "*", "÷": "/"}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

_NUMBER = r"(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LETTERS = r"[^\W¹²³⁰-⁹]++"  # `x²` is no name.
_QUOTED = r"""(?:"[^"]*+")++|(?:'[^']*+')++|`[^`]*+`"""
_SHEET = rf"(?:(?:\[\d++])?(?:{_LETTERS}|(?:'[^']*+')++)!(?=[$#\w]))?"
_CELL = r"\$[A-Z]{1,3}(?:\$?[0-9]+)?\b|[A-Z]{1,3}\$[0-9]+"
_TABLE_COLUMN = r"\w*+\[(?:[^\[\]]|\[[^\[\]]*+])*+](?!\w)"
_SIGN = r"\*\*|//|@@|\.\.|->|<>|[<>=!]=|\S"


class _Dialect(NamedTuple):
    """How a text is cut into tokens, and the rank of each operator by its place and its sign."""

    tokens: re.Pattern[str]
    ranks: dict[tuple[str, str], int]


def _dialect(names: str, *operators: tuple[str, str]) -> _Dialect:
    """Builds a dialect from its pattern for names, and its operators, the loosest first."""
    pattern = rf"(?P<number>{_NUMBER})|(?P<name>{_SHEET}(?:{names})|{_QUOTED})|{_SIGN}"
    rows = enumerate(operators, 1)
    ranks = {(place, sign): rank for rank, (place, signs) in rows for sign in signs.split()}
    return _Dialect(re.compile(pattern), ranks)


_MATHEMATICS = _dialect(
    rf"{_CELL}|{_LETTERS}",
    (_RIGHT, "->"),
    (_RIGHT, "implies"),
    (_INFIX, "xor"),
    (_INFIX, "or"),
    (_INFIX, "and"),
    (_PREFIX, "not"),
    (_INFIX, "$"),
    (_INFIX, "= != < <= > >= in"),
    (_INFIX, ".."),
    (_INFIX, "mod"),
    (_INFIX, "|"),
    (_INFIX, "&"),
    (_INFIX, "+ - union minus"),
    (_INFIX, "* / // % . @ intersect"),
    (_PREFIX, "+ - ~"),
    (_RIGHT, "^ @@"),
    (_POSTFIX, "!"),
    (_INFIX, ":"),
)
# Here `-2^2` is 4, and `2^3^2` is 64.
_SPREADSHEET = _dialect(
    rf"#[A-Z/0]++[!?]?|{_TABLE_COLUMN}|(?:{_LETTERS}|[$.])++",
    (_INFIX, "= != < <= > >="),
    (_INFIX, "&"),
    (_INFIX, "+ -"),
    (_INFIX, "* /"),
    (_INFIX, "^"),
    (_POSTFIX, "% #"),
    (_PREFIX, "+ - @"),
    (_INFIX, ":"),
)


class _Operator(NamedTuple):
    """An operator that waits for its last operand."""

    sign: str
    column: int
    rank: int
    left: int | None  # The node before it, unless it is a prefix.


@dataclass
class _Bracket:
    """What has been read since a bracket opened."""

    opener: str
    column: int
    owner: int | None = None  # The node that it calls or indexes.
    items: list[int] = field(default_factory=list)
    separator: str = ""
    waiting: list[_Operator] = field(default_factory=list)


class _Parse:
    """Dijkstra's shunting yard, whose stacks are lists, so that no depth overflows Python's."""

    def __init__(self, text: str) -> None:
        self._text, self._is_sheet = text, text.startswith("=")
        self._dialect = _SPREADSHEET if self._is_sheet else _MATHEMATICS
        self._nodes: list[tuple[int, str]] = []  # Each one's column and token.
        self._edges: dict[int, tuple[int, str]] = {}  # Each child's parent, and its side of that.
        self._brackets = [_Bracket("", 0)]
        self._value: int | None = None  # The operand that has just ended.
        self._last = ""  # "name", "call", or "" for any other operand.

    def tree(self) -> Tree:
        """Reads the whole text. The nodes are numbered as they are written."""
        for match in self._dialect.tokens.finditer(self._text, self._is_sheet):
            token, column = _SYNONYMS.get(match[0], match[0]), match.start()
            if token in _CLOSERS:
                self._open(token, column)
            elif token in _CLOSERS.values():
                self._close(token, column)
            elif token in (",", ";"):
                self._separate(token, column)
            elif self._value is None:
                self._operand(token, column, match.lastgroup)
            else:
                self._operator(token, column)
        if self._value is None:
            raise self._error(len(self._text), "the formula ends early. Add an operand.")
        if opener := self._brackets[-1].opener:
            cause = f"this `{opener}` is never closed. Add a `{_CLOSERS[opener]}`."
            raise self._error(self._brackets[-1].column, cause)
        self._apply(0)
        order = sorted(range(len(self._nodes)), key=lambda node: self._nodes[node][0])
        number = {node: place for place, node in enumerate(order)}
        tokens = [self._nodes[node][1] for node in order]
        parents, relations = [-1] * len(order), ["root"] * len(order)
        for child, (parent, side) in self._edges.items():
            # With the operator in its name, a relation can gate a divisor unlike an exponent.
            name = f"{self._nodes[parent][1]} {side}"
            parents[number[child]], relations[number[child]] = number[parent], name
        return Tree(tokens, parents, relations)

    def _error(self, column: int, cause: str) -> InputError:
        return error_at(self._text, column, cause)

    def _node(self, token: str, column: int, **children: int) -> int:
        self._nodes.append((column, token))
        node = len(self._nodes) - 1
        self._edges.update((child, (node, name)) for name, child in children.items())
        return node

    def _apply(self, least_rank: int) -> int:
        """Gives the operand to the waiting operators from this rank up, and returns the result."""
        waiting, value = self._brackets[-1].waiting, self._value
        assert value is not None
        while waiting and waiting[-1].rank >= least_rank:
            sign, column, _, left = waiting.pop()
            sides = {"operand": value} if left is None else {"left": left, "right": value}
            value = self._node(sign, column, **sides)
        self._value, self._last = None, ""
        return value

    def _operand(self, token: str, column: int, kind: str | None) -> None:
        if rank := self._dialect.ranks.get((_PREFIX, token)):
            self._brackets[-1].waiting.append(_Operator(token, column, rank, None))
        elif kind:
            self._value, self._last = self._node(token, column), kind
        else:
            raise self._error(column, "expected a number, a name or `(` here.")

    def _operator(self, token: str, column: int) -> None:
        ranks, waiting = self._dialect.ranks, self._brackets[-1].waiting
        if rank := ranks.get((_POSTFIX, token)):
            self._value = self._node(token, column, operand=self._apply(rank))
        elif rank := ranks.get((_INFIX, token)):
            waiting.append(_Operator(token, column, rank, self._apply(rank)))
        elif rank := ranks.get((_RIGHT, token)):
            waiting.append(_Operator(token, column, rank, self._apply(rank + 1)))
        else:
            raise self._error(column, "expected an operator here. A product needs its `*`.")

    def _open(self, opener: str, column: int) -> None:
        if self._value is not None and (opener == "{" or self._last not in ("name", "call")):
            raise self._error(column, "expected an operator here. A product needs its `*`.")
        owner = self._value
        if owner is not None and (opener == "[" or self._last == "call"):
            owner = self._node("index" if opener == "[" else "call", column, left=owner)
        elif owner is not None and self._is_sheet:  # Its functions' names have no case.
            self._nodes[owner] = self._nodes[owner][0], self._nodes[owner][1].upper()
        self._brackets.append(_Bracket(opener, column, owner))
        self._value = None

    def _end_item(self, column: int) -> None:
        bracket = self._brackets[-1]
        if self._value is None and (bracket.waiting or not self._is_sheet):
            raise self._error(column, "expected a number, a name or `(` here.")
        # A spreadsheet may leave an argument out.
        bracket.items.append(self._node("", column) if self._value is None else self._apply(0))

    def _separate(self, separator: str, column: int) -> None:
        bracket = self._brackets[-1]
        is_mixed = bracket.separator not in ("", separator) and bracket.opener != "{"
        if is_mixed or not bracket.opener:
            cause = f"this `{separator}` divides no arguments. Write decimals with a point."
            raise self._error(column, cause)
        self._end_item(column)
        bracket.separator = separator
        if (bracket.opener, separator) == ("{", ";"):  # It ends a row of an array.
            bracket.items.append(self._node(";", column))

    def _close(self, closer: str, column: int) -> None:
        bracket = self._brackets[-1]
        if _CLOSERS.get(bracket.opener) != closer:
            raise self._error(column, f"this `{closer}` closes nothing. Check the brackets.")
        if self._value is not None or bracket.waiting or (self._is_sheet and bracket.items):
            self._end_item(column)
        self._brackets.pop()
        node, items = bracket.owner, bracket.items
        if node is None and closer == ")" and items and not bracket.separator:
            # Maple calls composed functions, as in `(D@@2)(f)`.
            is_function = self._nodes[items[0]][1] in ("@", "@@", "->")
            self._value, self._last = items[0], "call" * is_function
            return
        if node is None:
            node = self._node(bracket.opener + closer, bracket.column)
        self._edges.update((item, (node, str(place))) for place, item in enumerate(items))
        self._value, self._last = node, "call"


def is_formula(tree: Tree) -> bool:
    """Whether a tree has edges, and all are named as `formula_tree` names them."""
    edges = zip(tree.parents, tree.relations, strict=True)
    named = [name.startswith(f"{tree.tokens[parent]} ") for parent, name in edges if parent >= 0]
    return bool(named) and all(named)


def formula_tree(text: str) -> Tree:
    """Returns a formula's tree, whose inner nodes are its operators and functions.

    Nothing is evaluated or simplified. A text that starts with `=` is a spreadsheet's formula.

    >>> tree = formula_tree("2*sin(x)**3")
    >>> tree.tokens, tree.parents
    (('2', '*', 'sin', 'x', '^', '3'), (1, -1, 4, 2, 1, 4))
    >>> tree.relations
    ('* left', 'root', '^ left', 'sin 0', '* right', '^ right')
    """
    if len(text) > MAX_NODES:
        raise InputError(f"the formula has over {MAX_NODES:,} characters, the limit. Split it.")
    return _Parse(text.strip()).tree()
