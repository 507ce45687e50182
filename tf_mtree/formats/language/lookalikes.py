"""Brackets without labels that are written so that their first words are taken for labels."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry
from tf_mtree.trees.tree import Pair, Tree, trees_of

log = logging.getLogger(__name__)

_SAMPLE = 20


def _has_words_for_tags(tree: Tree) -> bool:
    """A first word taken for a label leaves a bracket one child, or a fork with no label."""
    tags = tree.tags or ()
    named = [tag for tag in tags if tag]
    if 2 * sum(tag != tag.upper() or not tag.isascii() for tag in named) <= len(named):
        return False
    children = Counter(parent for parent in tree.parents if parent >= 0)
    if any(tree.tokens[parent] for parent in children):
        return False  # Not from brackets.
    forks = [tags[parent] for parent, count in children.items() if count > 1]
    return not forks or "" in forks


def warn_of_lost_words(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Passes entries on, with one warning if most of the first look like `((the dog) barks)`."""
    first: list[Entry] = []
    for entry in itertools.islice(entries, _SAMPLE):
        first.append(entry)
        if isinstance(entry, InputError):
            break  # It may stop the reading, and should do so at once.
    examples = [entry for entry in first if isinstance(entry, Tree | Pair)]
    tagged = [(tree, e.source) for e in examples for tree in trees_of(e) if tree.tags]
    odd = [(tree, place) for tree, place in tagged if _has_words_for_tags(tree)]
    if 2 * len(odd) > len(tagged):
        tree, place = odd[0]
        shown = ", ".join([repr(tag[:20]) for tag in tree.tags or () if tag][:3])
        log.warning(
            f"{place}: Warning: the labels look like words ({shown}). What follows a `(` at once "
            "is read as a label. If these are words, put a space after every `(`."
        )
    yield from first
    yield from entries
