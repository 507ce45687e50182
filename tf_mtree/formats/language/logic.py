"""Files of pairs of formulas, such as the logic corpus."""

import functools
import operator
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, attempt
from tf_mtree.formats.language.formulas import CONNECTIVES, RELATIONS, parse_formula
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.source import Line
from tf_mtree.trees.tree import Pair, Tree

LOOKS_LIKE_LOGIC = re.compile(r'"?[=<>^|v#]"?(?:[\t,;][\w()" \xa0]+){2}[\s,;]*$')

_LONGEST_SHAPE = 2000
_MOST_VARIABLES = 10_000
_PUT = {name: getattr(Tree, name).__set__ for name in Tree.__slots__}
_UNSET = [
    (put, getattr(Tree(["x"], [-1]), name))
    for name, put in _PUT.items()
    if name not in ("tokens", "parents", "levels", "relations")
]


def _structure(shape: str) -> tuple[list[int], dict[str, tuple[Any, ...]]] | None:
    """Each node's place among the words, and the tree's fields; if it is bracketed in full."""
    places: list[int] = []
    parents: list[int] = []
    levels: list[int] = []
    relations: list[str] = []
    # What is open, in which a finished formula is `x`; and the connectives' places and the nodes.
    pattern, stack = "", list[int]()
    for place, word in enumerate(shape.split()):
        pattern += word[0]
        if word == "x":
            level = 0
        elif pattern.endswith("(nx)"):
            pattern, side, place = pattern[:-4] + "x", stack.pop(), stack.pop()
            parents[side], level = len(places), levels[side] + 1
        elif pattern.endswith("(x(ax))"):
            pattern, right, place, left = pattern[:-7] + "x", stack.pop(), stack.pop(), stack.pop()
            parents[left] = parents[right] = len(places)
            relations[right], level = "1", max(levels[left], levels[right]) + 1
        else:
            if word in CONNECTIVES:
                stack.append(place)
            continue
        stack.append(len(places))
        places.append(place)
        parents.append(-1)
        levels.append(level)
        relations.append("0")
    if pattern != "x" or len(places) == 1:
        return None
    return places, {
        "parents": tuple(parents),
        "levels": tuple(levels),
        "relations": tuple(relations),
    }


@functools.lru_cache(2**15)
def _builder(shape: str) -> Callable[[list[str]], Tree] | None:
    """What makes a tree of the words of any formula of this shape.

    A shape has `x` for every variable and `and` for `or`, so a corpus has few. Its trees are right
    by construction, and skip the checks of `Tree`, which would take most of the time.
    """
    if not (found := _structure(shape)):
        return None
    tokens_of, put_tokens = operator.itemgetter(*found[0]), _PUT["tokens"]
    fields = [(_PUT[name], value) for name, value in found[1].items()] + _UNSET

    def build(words: list[str]) -> Tree:
        tree = object.__new__(Tree)
        for put, value in fields:
            put(tree, value)
        put_tokens(tree, tuple(map(sys.intern, tokens_of(words))))
        return tree

    return build


def _formula_parser(variables: Sequence[str] | None) -> Callable[[str], Tree]:
    """`parse_formula`, for many formulas."""
    # What stands for each word in a shape. A variable is here once it has parsed.
    marks = {"(": "(", ")": ")", "not": "not", "and": "and", "or": "and"}

    @functools.lru_cache(2**15)  # Small formulas recur all through a corpus.
    def parse(text: str) -> Tree:
        words = text.split() if len(text) < _LONGEST_SHAPE else []
        try:
            if build := _builder(" ".join(map(marks.__getitem__, words))):
                return build(words)
        except KeyError:
            pass
        tree = parse_formula(text, variables)
        if len(marks) < _MOST_VARIABLES:
            marks.update((token, "x") for token in tree.tokens if token not in CONNECTIVES)
        return tree

    return parse


def _pair(line: str, place: str, parse: Callable[[str], Tree]) -> Pair:
    """Two formulas, after an optional relation, separated by a tab, `,` or `;`."""
    tabbed = line.strip().rstrip(",;").replace(",", "\t").replace(";", "\t")
    cells = tabbed.split("\t")
    label = cells[0].strip(' "') if len(cells) == 3 else None
    if len(cells) != 2 and label not in RELATIONS:
        raise InputError(
            "expected two formulas with a tab or a comma between them, and before them at most "
            f"a relation, one of {' '.join(RELATIONS)}."
        )
    return Pair(parse(cells[-2].strip(' "')), parse(cells[-1].strip(' "')), label, None, place)


def read_logic(lines: Iterable[Line], options: FileOptions) -> Iterator[Entry]:
    """Yields a pair of operator trees per line."""
    parse = _formula_parser(options.reading.variables)
    for number, line in lines:
        if line.strip():
            place = f"{options.name}:{number}"
            yield attempt(place, _pair, line, place, parse)
