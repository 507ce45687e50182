"""Parses source text into trees, on every core."""

import itertools
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from tf_mtree.errors import InputError
from tf_mtree.formats.code.grammars import load_grammar
from tf_mtree.formats.code.languages import AST
from tf_mtree.formats.code.worker import Code, Parsed, parse_to_arrays
from tf_mtree.trees.tree import trusted_tree

log = logging.getLogger(__name__)

Item = TypeVar("Item")

# These count characters.
_CHUNK = 2**16  # What a worker takes at a time.
_WORTH_WORKERS = 2**19  # Fewer are parsed in about the time that a process takes to start.
_FIRST_BATCH, _BATCH = 2**15, 2**22  # Whoever wants only the first trees need not wait.


def _unpacked(
    strings: list[str], results: list[Parsed | InputError]
) -> Iterator[Parsed | InputError]:
    names = np.array(list(map(sys.intern, strings)), object)
    sizes = [p.nodes.shape[1] for r in results if isinstance(r, Parsed) for p in r.parts]
    # An int above 256 is an object of its own, so the trees share theirs. The last one is -1.
    numbers = np.array([*range(max(sizes, default=0)), -1], object)

    def tree(array: np.ndarray) -> Any:
        return trusted_tree(*names[array[:3]].tolist(), *numbers[array[3:]].tolist())

    for result in results:
        if isinstance(result, Parsed):
            result = result._replace(parts=[p._replace(nodes=tree(p.nodes)) for p in result.parts])
        yield result


def _in_chunks(
    items: Iterable[Item], size_of: Callable[[Item], int], first: int, later: int
) -> Iterator[list[Item]]:
    chunk, room = [], first
    for item in items:
        chunk.append(item)
        if (room := room - size_of(item)) <= 0:
            yield chunk
            chunk, room = [], later
    if chunk:
        yield chunk


def parse_code(codes: Sequence[Code]) -> Iterator[Parsed | InputError]:
    """Yields each text's trees or its error, in order. A missing grammar is raised at once."""
    for grammar in sorted({code.grammar for code in codes} - {AST}):
        load_grammar(grammar)
    chunks = list(_in_chunks(codes, lambda code: len(code.text), _CHUNK, _CHUNK))
    results = map(parse_to_arrays, chunks)
    if len(chunks) > 1 and sum(len(code.text) for code in codes) >= _WORTH_WORKERS:
        # Its processes start afresh: they neither run the user's script again nor fork TensorFlow.
        import joblib

        workers = joblib.Parallel(-1, return_as="generator", batch_size=1, pre_dispatch="all")
        results = workers(map(joblib.delayed(parse_to_arrays), chunks))
    return itertools.chain.from_iterable(itertools.starmap(_unpacked, results))


def parse_stream(
    items: Iterable[tuple[Item, list[Code]]], unit: str, total: int | None = None
) -> Iterator[tuple[Item, list[Parsed | InputError]]]:
    """Yields each item with the parses of its texts, a batch at a time, and shows progress."""

    def size_of(item: tuple[Item, list[Code]]) -> int:
        return 100 + sum(len(code.text) for code in item[1])  # One without text takes room too.

    hidden = None if log.isEnabledFor(logging.INFO) else True
    with tqdm(None, "Parsing", total, False, unit=f" {unit}", delay=1, disable=hidden) as bar:
        for batch in _in_chunks(items, size_of, _FIRST_BATCH, _BATCH):
            found, done = parse_code([code for _, codes in batch for code in codes]), []
            for item, codes in batch:
                done.append((item, [*itertools.islice(found, len(codes))]))
                bar.update()
            next(found, None)  # joblib stops its workers if its results are not read to the end.
            if not bar.disable and bar.last_print_n:
                bar.clear()  # The caller may print now.
            yield from done
