"""Formulas of propositional logic, typed or in the binary bracketing of the logic corpus."""

import functools
import operator
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Options, attempt
from tf_mtree.formats.source import Line
from tf_mtree.trees.tree import MAX_NODES, Pair, Tree

RELATIONS = ("=", "<", ">", "^", "|", "v", "#")
CONNECTIVES = ("and", "or", "not")

LOOKS_LIKE_LOGIC = re.compile(r"[=<>^|v#]\t[\w() ]+\t[\w() ]+\s*$")
_TOKENS = re.compile(r"\w+|\S")
_MOST_WORDS, _MOST_SHAPES = 500, 2**16
_FIELDS = operator.attrgetter(*Tree.__slots__)
_SETTERS = [getattr(Tree, name).__set__ for name in Tree.__slots__]


@dataclass
class _Group:
    """What has been read inside one pair of brackets."""

    column: int
    value: int | None = None
    operator: str | None = None  # Waits for its right side.
    last_operator: str | None = None
    negations: int = 0
    is_half: bool = False  # The corpus's `( and b )`, whose left side is outside it.


def _marked(text: str, column: int, cause: str) -> InputError:
    start = max(0, column - 60)
    shown = "".join(c if c.isprintable() else " " for c in text[start : column + 20])
    return InputError(f"{cause}\n    {shown}\n    {' ' * (column - start)}^")


def parse_formula(text: str, variables: Iterable[str] | None = None) -> Tree:
    """Returns a formula's operator tree: connectives are inner nodes, and come after their sides.

    `not` binds tightest. `and` and `or` cannot be mixed without brackets.

    >>> parse_formula("not (a and b)").tokens
    ('a', 'b', 'and', 'not')
    >>> parse_formula("( not ( a ( and b ) ) )") == parse_formula("not (a and b)")
    True

    Args:
        text: The formula.
        variables: The only names allowed; by default any.
    """
    allowed = None if variables is None else sorted(variables)
    tokens: list[str] = []
    parents: list[int] = []
    groups = [_Group(0)]

    def node(token: str, *children: int) -> int:
        for child in children:
            parents[child] = len(tokens)
        tokens.append(token)
        parents.append(-1)
        return len(tokens) - 1

    def give(group: _Group, value: int) -> None:
        for _ in range(group.negations):
            value = node("not", value)
        if group.operator and group.value is not None:
            value = node(group.operator, group.value, value)
        group.value, group.operator, group.negations = value, None, 0

    def expect_operator(group: _Group, operator: str, column: int) -> None:
        if group.last_operator not in (None, operator):
            raise _marked(text, column, "`and` beside `or` is ambiguous. Add brackets.")
        group.operator = group.last_operator = operator

    matches = _TOKENS.finditer(text)
    for match in matches:
        token, column, group = match[0], match.start(), groups[-1]
        word = token.lower()
        complete = group.value is not None and not group.operator
        if len(tokens) + len(groups) > MAX_NODES:
            raise InputError(f"the formula has over {MAX_NODES:,} parts, the limit.")
        if token == ")" and complete and len(groups) > 1:
            assert group.value is not None
            groups.pop()
            give(groups[-1], group.value)
        elif token == "(" and complete:
            following = next(matches, None)
            if following is None or following[0].lower() not in ("and", "or"):
                raise _marked(text, column, "expected `and` or `or` here.")
            expect_operator(group, following[0].lower(), following.start())
            groups.append(_Group(column, is_half=True))
        elif complete:
            if word not in ("and", "or"):
                cause = (
                    "this `)` closes nothing." if token == ")" else "expected `and` or `or` here."
                )
                raise _marked(text, column, cause)
            if group.is_half:
                raise _marked(text, column, "expected `)` here.")
            expect_operator(group, word, column)
        elif token == "(":
            groups.append(_Group(column))
        elif word == "not":
            group.negations += 1
        elif word in CONNECTIVES or not token.isidentifier():
            raise _marked(text, column, "expected a variable, `not` or `(` here.")
        elif allowed is not None and token not in allowed:
            raise _marked(text, column, f"the variable is unknown. Use {', '.join(allowed)}.")
        else:
            give(group, node(token))
    if groups[-1].value is None or groups[-1].operator:
        raise _marked(text, len(text.rstrip()), "the formula ends early. Add a variable.")
    if len(groups) > 1:
        raise _marked(text, groups[-1].column, "this `(` is never closed. Add a `)`.")
    return Tree(tokens, parents)


class _Shapes:
    """Parses a corpus, whose formulas differ mostly in their variables, one shape at a time."""

    def __init__(self, variables: Iterable[str] | None) -> None:
        self._variables = variables
        # What stands for each word in a shape. Only variables that have parsed are in here.
        self._marks = {word: word for word in (*CONNECTIVES, "(", ")")}
        self._known: dict[str, tuple[Tree, Callable[[list[str]], tuple[str, ...]]]] = {}

    def parse(self, text: str) -> Tree:
        words = text.split(maxsplit=_MOST_WORDS)
        try:
            shape = " ".join(map(self._marks.__getitem__, words))
        except KeyError:
            shape = ""
        if known := self._known.get(shape):
            return _with_tokens(known[0], known[1](words))
        tree = parse_formula(text, self._variables)
        if len(self._marks) + len(self._known) < _MOST_SHAPES:
            if not shape:
                self._marks = dict.fromkeys(tree.tokens, "x") | self._marks
            elif len(tree) > 1:
                # The tree has the variables in the order of the text.
                places = (at for at, word in enumerate(words) if self._marks[word] == "x")
                order = [words.index(t) if t in CONNECTIVES else next(places) for t in tree.tokens]
                self._known[shape] = tree, operator.itemgetter(*order)
        return tree


def _with_tokens(model: Tree, tokens: Iterable[str]) -> Tree:
    """`replace`, without checking again a structure that is known to be right."""
    tree = object.__new__(Tree)
    for put, value in zip(_SETTERS, _FIELDS(model), strict=True):
        put(tree, value)
    object.__setattr__(tree, "tokens", tuple(map(sys.intern, tokens)))
    return tree


def formula_pair(line: str, place: str, parse: Callable[[str], Tree] = parse_formula) -> Pair:
    """Two formulas, after an optional relation, separated by a tab, `,` or `;`."""
    cells = [cell.strip(' "') for cell in re.split("[\t,;]", line.strip().rstrip(",;"))]
    if len(cells) != 2 and not (len(cells) == 3 and cells[0] in RELATIONS):
        raise InputError(
            "expected two formulas with a tab or a comma between them, and before them at most "
            f"a relation, one of {' '.join(RELATIONS)}."
        )
    a, b = map(parse, cells[-2:])
    return Pair(a, b, cells[0] if len(cells) == 3 else None, source=place)


def read_logic(lines: Iterable[Line], options: Options) -> Iterator[Entry]:
    """Yields a pair of operator trees per line."""
    # Small formulas recur all through a corpus.
    parse = functools.lru_cache(2**15)(_Shapes(options.variables).parse)
    for number, line in lines:
        if line.strip():
            place = f"{options.name}:{number}"
            yield attempt(place, formula_pair, line, place, parse)
