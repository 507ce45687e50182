"""Parses a corpus that comes without the trees that a job needs."""

import logging
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from tf_mtree.errors import InputError
from tf_mtree.formats.parser import Parser
from tf_mtree.trees.tree import Tree

log = logging.getLogger(__name__)

_CHUNK = 1000  # The parser's cache is saved after each, so an interrupted job loses little.


def parse_corpus(
    parser: Parser, sentences: Iterable[tuple[str, str]], missing: Path
) -> dict[str, Tree]:
    """The tree of each `(text, place)`, by its text. `missing` would have held the parses."""
    places = dict(sentences)
    texts, trees = list(places), {}
    log.info(f"There is no {missing}, so {len(texts):,} sentences go to {parser.name!r}.")
    hidden = None if log.isEnabledFor(logging.INFO) else True
    for start in tqdm(range(0, len(texts), _CHUNK), "Parsing", leave=False, disable=hidden):
        chunk = texts[start : start + _CHUNK]
        try:
            found = parser.try_parse(chunk)
        except InputError as error:
            if error.place:
                raise
            cause = f"the parses are missing. Put them here, or have them made: {error.cause}"
            raise InputError(cause, str(missing)) from None
        for text, tree in zip(chunk, found, strict=True):
            if isinstance(tree, InputError):
                raise InputError(tree.cause, places[text])
            trees[text] = tree
    return trees
