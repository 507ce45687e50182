"""Notations that look like bracketed trees, and would lose words if they were read as such."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry
from tf_mtree.trees.tree import Pair, Tree, trees_of

log = logging.getLogger(__name__)

_SAMPLE = 20
_SEEN = 100_000  # Characters; enough to tell a notation.
_JOINING_COMMA = re.compile(r"""[^\s(,],\s*[^\s),]|['")],\)""")
_QUOTED_ITEM = re.compile(r"""(?<=[(\[,])\s*(?:'[^']*'|"[^"]*")(?=\s*[,:)\]])""")
_NO_COMMA_BETWEEN = re.compile(r"[^\s(\[,]\s+[^\s)\],;]|[^\s(\[,]\(")


def refuse_commas(text: str) -> None:
    """Refuses a tree whose siblings all stand between commas."""
    if "," not in text or not _JOINING_COMMA.search(text, 0, _SEEN):
        return
    start = text if len(text) <= _SEEN else text[: text.rfind("(", 0, _SEEN)] or text[:_SEEN]
    bare, quoted = _QUOTED_ITEM.subn("x", start.strip())
    if "(" not in bare or _NO_COMMA_BETWEEN.search(bare):
        return
    if bare.endswith(";") or re.search(r":\d", bare):
        notation = "Newick"
    else:
        notation = "a Python tuple" if quoted else "Newick or a Python tuple"
    raise InputError(
        f"this is {notation}, which is not read. Write it as ( ( a b ) c ), with spaces and no "
        "commas; or build it with `Tree.from_nested`."
    )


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
