"""A node's fields as the one string that a batch holds: a line of `name<TAB>value` for each.

The string names its own fields. So batches and requests need no list of columns that could differ
from the model's, and a field that a node lacks takes no room.
"""

import re

from tf_mtree.trees.fields import NO_FIELDS, Value, counts_in, given_in
from tf_mtree.trees.tree import Tree

# These patterns mean the same to Python and to RE2, which runs them in a model.
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
LONGEST_NUMBER = 31  # TensorFlow parses no longer one.
# Signs that carry meaning, and the characters of scripts that put no spaces between words.
_ALONE = "!#$%<=>?@~\u3040-\u30ff\u4e00-\u9fff"
_BETWEEN = r" -/:-@\[-^`{-~"
WORD = f"[{_ALONE}]|[^{_BETWEEN}{_ALONE}]+"
BETWEEN_WORDS = f"({WORD})|[{_BETWEEN}]"
WELL_FORMED = r"(?:[^\t\n]*\t[^\t\n]*(?:\n|$))*"

_NUMBER, _WORD = re.compile(NUMBER), re.compile(WORD)


def spaced(text: str) -> str:
    """A text with single spaces, and so without the tabs and line ends of a node's string."""
    is_so = text.isprintable() and "  " not in text and text == text.strip()
    return text if is_so else " ".join(text.split())


def value_text(value: Value) -> str:
    """A value as a batch holds it: `""` for none, and `"7"` for both 7 and 7.0."""
    if isinstance(value, str):
        return spaced(value)
    if value is None:
        return ""
    return str(int(value)) if value % 1 == 0 and abs(value) < 1e20 else repr(float(value))


def number_in(value: Value) -> float | None:
    """A number, also one that a string holds."""
    if not isinstance(value, str):
        return None if value is None else float(value)
    text = value.strip()
    return float(text) if len(text) <= LONGEST_NUMBER and _NUMBER.fullmatch(text) else None


def words_in(text: str) -> list[str]:
    """Splits a text into its words and signs, in lower case.

    >>> words_in("(part.p_size <= 13)")
    ['part', 'p_size', '<', '=', '13']
    """
    return _WORD.findall(text.lower())


def node_texts(tree: Tree) -> list[str]:
    """The string of each node."""
    lines: list[list[str]] = [[] for _ in tree.parents]
    for name, column in sorted((tree.fields or NO_FIELDS).columns.items()):
        start = spaced(name) + "\t"
        for node, value in given_in(column).items():
            if text := value_text(value):
                lines[node].append(start + text)
    return list(map("\n".join, lines))


def text_size(tree: Tree) -> int:
    """About how many characters `node_texts` would give, at a cost that does not grow with them."""
    return sum(
        count * (len(name) + 2 + (len(value) if isinstance(value, str) else 8))
        for name, column in (tree.fields or NO_FIELDS).columns.items()
        for value, count in counts_in(column).items()
        if value is not None
    )


def fields_in(texts: list[str]) -> dict[str, list[Value]]:
    """The reverse of `node_texts`, with every value as a string."""
    nodes = [dict(line.split("\t") for line in text.split("\n") if line) for text in texts]
    return {name: [node.get(name) for node in nodes] for name in set().union(*nodes)}
