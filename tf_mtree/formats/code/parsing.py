"""Source text to trees, on every core."""

import collections
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.code.grammars import sitter
from tf_mtree.formats.code.shape import nodes_of
from tf_mtree.trees.tree import Tree, trusted_tree

MAX_SOURCE = 2**23

_SHARE = 2**16  # The characters that a worker takes at a time.
_WORTH_WORKERS = 2**19  # Fewer are parsed in about the time that a process takes to start.


class Code(NamedTuple):
    """A text, and how to parse it."""

    text: str
    grammar: str


class Parsed(NamedTuple):
    """What one text gave."""

    trees: list[Tree]
    has_errors: bool


# A text's trees as `[5, nodes]` arrays, and whether it has syntax errors.
_Packed = tuple[list[np.ndarray], bool]


def _packed(share: Sequence[Code]) -> tuple[list[str], list[_Packed | InputError]]:
    """Runs in a worker. The arrays have each string as its place in the list."""
    import tree_sitter

    strings: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    kinds: dict[str, dict[int, str]] = collections.defaultdict(dict)

    def pack(code: Code) -> _Packed:
        if len(code.text) > MAX_SOURCE:
            raise InputError(f"the code has over {MAX_SOURCE:,} characters, the limit. Split it.")
        text = code.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        # C's `#include` needs the end of its line, which a cell has lost.
        source = f"{text}\n".encode(errors="replace")
        root = tree_sitter.Parser(sitter(code.grammar)).parse(source).root_node
        nodes = nodes_of(root, source, kinds[code.grammar])
        numbered = [list(map(strings.__getitem__, column)) for column in nodes[:3]]
        return [np.array([*numbered, *nodes[3:]], np.int32)], root.has_error

    results: list[_Packed | InputError] = []
    for code in share:
        try:
            results.append(pack(code))
        except InputError as error:
            results.append(error)
    return list(strings), results


def _unpacked(
    strings: list[str], results: list[_Packed | InputError]
) -> Iterator[Parsed | InputError]:
    names = np.array(list(map(sys.intern, strings)), object)
    sizes = [a.shape[1] for r in results if not isinstance(r, InputError) for a in r[0]]
    # An int above 256 is an object of its own, so the trees share theirs. The last one is -1.
    numbers = np.array([*range(max(sizes, default=0)), -1], object)
    for result in results:
        if isinstance(result, InputError):
            yield result
            continue
        columns = ([*names[a[:3]].tolist(), *numbers[a[3:]].tolist()] for a in result[0])
        yield Parsed([trusted_tree(*each) for each in columns], result[1])


def _shares(codes: Sequence[Code]) -> Iterator[list[Code]]:
    ends = itertools.accumulate(len(code.text) for code in codes)
    for _, run in itertools.groupby(zip(ends, codes, strict=True), lambda pair: pair[0] // _SHARE):
        yield [code for _, code in run]


def parse_code(codes: Sequence[Code]) -> Iterator[Parsed | InputError]:
    """Yields what each text gives, in order. A missing grammar is an error of them all."""
    for grammar in dict.fromkeys(code.grammar for code in codes):
        sitter(grammar)
    shares = list(_shares(codes))
    results = map(_packed, shares)
    if len(shares) > 1 and sum(len(code.text) for code in codes) >= _WORTH_WORKERS:
        # Its processes start afresh: they neither run the user's script again nor fork TensorFlow.
        import joblib

        workers = joblib.Parallel(-1, return_as="generator", batch_size=1, pre_dispatch="all")
        results = workers(map(joblib.delayed(_packed), shares))
    for result in results:
        yield from _unpacked(*result)
