"""Generates and labels pairs of formulas, as in Bowman, Potts and Manning (2015)."""

import functools
import random
import string
import zlib
from collections.abc import Iterator, Sequence

from tf_mtree.errors import InputError
from tf_mtree.formats.language.formulas import CONNECTIVES, parse_formula
from tf_mtree.trees.tree import Pair, Tree, trees_of

MAX_VARIABLES = 20  # In one pair; a truth table doubles with each.
_TEST_PERCENT = 15
_MOST_MISSES = 20_000

Postfix = tuple[str, ...]


@functools.cache
def _columns(count: int) -> tuple[int, list[int]]:
    """The always-true table and each variable's, with one bit per row."""
    true = (1 << (1 << count)) - 1
    return true, [true // ((1 << (1 << i)) + 1) for i in range(count)]


def _table(formula: Postfix, columns: dict[str, int], true: int) -> int:
    stack: list[int] = []
    for token in formula:
        if token == "not":
            stack[-1] ^= true
        elif token in CONNECTIVES:
            right = stack.pop()
            stack[-1] = stack[-1] & right if token == "and" else stack[-1] | right
        else:
            stack.append(columns[token])
    return stack[0]


def _relation(a: int, b: int, true: int) -> str:
    if a & b in (a, b):
        return "=" if a == b else "<" if a & b == a else ">"
    if not a & b:
        return "^" if a | b == true else "|"
    return "v" if a | b == true else "#"


def postfix(tree: Tree) -> Postfix:
    """An operator tree's tokens, each connective after its arguments."""
    children, pending, backwards = tree.children(), [tree.root], []
    while pending:
        node = pending.pop()
        token = tree.tokens[node]
        if len(children[node]) != {"and": 2, "or": 2, "not": 1}.get(token, 0):
            cause = f"{token!r} has {len(children[node])} arguments. Give an operator tree."
            raise InputError(cause, tree.source)
        backwards.append(token)
        pending += children[node]
    return tuple(reversed(backwards))


def relation(a: Tree | str, b: Tree | str) -> str:
    """The label of two formulas, from their truth tables.

    >>> relation("not (a and b)", "(not a) or (not b)"), relation("a", "a or b")
    ('=', '<')
    """
    formulas = [postfix(parse_formula(x) if isinstance(x, str) else x) for x in (a, b)]
    names = sorted({*formulas[0], *formulas[1]} - {*CONNECTIVES})
    if len(names) > MAX_VARIABLES:
        raise InputError(f"the pair has over {MAX_VARIABLES} variables, the limit.")
    true, columns = _columns(len(names))
    left, right = (_table(f, dict(zip(names, columns, strict=True)), true) for f in formulas)
    return _relation(left, right, true)


def formula_size(example: Pair | Tree) -> int:
    """The connectives in a formula, or in the longer one of a pair."""
    return max(sum(map(tree.tokens.count, CONNECTIVES)) for tree in trees_of(example))


def _as_in_the_paper(rng: random.Random, names: Sequence[str], budget: int = 12) -> Postfix:
    draw = rng.random  # `choice` is several times slower, and this is most of a quick start.
    if budget > 1 and draw() < 4 / 9:
        left = _as_in_the_paper(rng, names, budget // 2)
        right = _as_in_the_paper(rng, names, budget // 2)
        formula = (*left, *right, "and" if draw() < 0.5 else "or")
    else:
        formula = (names[int(draw() * len(names))],)
    return (*formula, "not") if draw() < 1 / 3 else formula


def _of_size(rng: random.Random, names: Sequence[str], size: int) -> Postfix:
    backwards, pending = [], [(size, False)]
    while pending:
        left, negated = pending.pop()
        if not left:
            backwards.append(rng.choice(names))
        elif not negated and rng.random() < 0.5:
            backwards.append("not")
            pending.append((left - 1, True))
        else:
            backwards.append(rng.choice(("and", "or")))
            first = rng.randrange(left)
            pending += [(first, False), (left - 1 - first, False)]
    return tuple(reversed(backwards))


@functools.lru_cache(maxsize=100_000)
def _tree(formula: Postfix) -> Tree:
    parents, stack = [-1] * len(formula), list[int]()
    for node, token in enumerate(formula):
        for _ in range((token in CONNECTIVES) + (token in ("and", "or"))):
            parents[stack.pop()] = node
        stack.append(node)
    return Tree(formula, parents)


def variable_names(count: int) -> list[str]:
    """`a`, `b`, `c`..., or `p1`, `p2`... where letters run out."""
    letters = string.ascii_lowercase[:21]  # Up to `v`, which is a label.
    return list(letters[:count]) if count <= len(letters) else [f"p{i + 1}" for i in range(count)]


def generate(
    count: int,
    split: str = "train",
    *,
    size: int | None = None,
    max_size: int | None = None,
    variables: int = 6,
    per_pair: int = 4,
    seed: int = 0,
) -> Iterator[Pair]:
    """Yields distinct labelled pairs of operator trees, none with a tautology or contradiction.

    A hash of its text decides a pair's split, so no seed can put a test pair in training.

    Args:
        count: How many.
        split: `"train"` or `"test"`.
        size: The connectives in each formula. By default sizes are drawn as in the paper.
        max_size: Leave out pairs that are larger than this.
        variables: How many variables there are.
        per_pair: How many of them one pair may use.
        seed: The same seed gives the same pairs.
    """
    per_pair = min(per_pair, variables)
    if split not in ("train", "test") or not 0 < per_pair <= MAX_VARIABLES or (size or 0) < 0:
        raise InputError(
            f"give the split train or test, 1 to {MAX_VARIABLES} variables a pair, "
            "and a size from 0."
        )
    rng, every_name = random.Random(f"{seed} {split}"), variable_names(variables)
    true, columns = _columns(per_pair)
    seen: set[str] = set()
    misses = 0
    while len(seen) < count:
        if (misses := misses + 1) > _MOST_MISSES:
            raise InputError(f"only {len(seen):,} such pairs were found. Ask for fewer or larger.")
        names = rng.sample(every_name, per_pair)
        a, b = (
            _as_in_the_paper(rng, names) if size is None else _of_size(rng, names, size)
            for _ in range(2)
        )
        text = " ".join((*a, ",", *b))
        if text in seen or (zlib.crc32(text.encode()) % 100 < _TEST_PERCENT) != (split == "test"):
            continue
        left, right = (_table(f, dict(zip(names, columns, strict=True)), true) for f in (a, b))
        if {left, right} & {0, true}:
            continue
        if max_size is None or max(sum(map(f.count, CONNECTIVES)) for f in (a, b)) <= max_size:
            seen.add(text)
            misses = 0
            yield Pair(_tree(a), _tree(b), _relation(left, right, true))
