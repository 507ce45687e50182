"""Formulas of propositional logic, typed or in the binary bracketing of the logic corpus."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tf_mtree.errors import InputError
from tf_mtree.trees.tree import MAX_NODES, Tree

RELATIONS = ("=", "<", ">", "^", "|", "v", "#")
CONNECTIVES = ("and", "or", "not")

_TOKENS = re.compile(r"\w+|\S")


@dataclass
class _Group:
    """What has been read inside one pair of brackets."""

    column: int
    value: int | None = None
    operator: str | None = None  # Waits for its right side.
    last_operator: str | None = None
    negations: int = 0
    is_half: bool = False  # The corpus's `( and b )`, whose left side is outside it.


def error_at(text: str, column: int, cause: str) -> InputError:
    """An error that shows the text, with a caret under the character at `column`."""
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
            raise error_at(text, column, "`and` beside `or` is ambiguous. Add brackets.")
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
                raise error_at(text, column, "expected `and` or `or` here.")
            expect_operator(group, following[0].lower(), following.start())
            groups.append(_Group(column, is_half=True))
        elif complete:
            if word not in ("and", "or"):
                cause = (
                    "this `)` closes nothing." if token == ")" else "expected `and` or `or` here."
                )
                raise error_at(text, column, cause)
            if group.is_half:
                raise error_at(text, column, "expected `)` here.")
            expect_operator(group, word, column)
        elif token == "(":
            groups.append(_Group(column))
        elif word == "not":
            group.negations += 1
        elif word in CONNECTIVES or not token.isidentifier():
            raise error_at(text, column, "expected a variable, `not` or `(` here.")
        elif allowed is not None and token not in allowed:
            raise error_at(text, column, f"the variable is unknown. Use {', '.join(allowed)}.")
        else:
            give(group, node(token))
    if groups[-1].value is None or groups[-1].operator:
        raise error_at(text, len(text.rstrip()), "the formula ends early. Add a variable.")
    if len(groups) > 1:
        raise error_at(text, groups[-1].column, "this `(` is never closed. Add a `)`.")
    return Tree(tokens, parents)
