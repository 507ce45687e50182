"""The words of a JSON or XML tree that stand under a name, and may be numbers in quotes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tf_mtree.formats.options import NUMBER, FileOptions
from tf_mtree.trees.fields import NO_FIELDS, Fields, column_of, given_in, require_short_name
from tf_mtree.trees.transforms import MOST_KEYS
from tf_mtree.trees.tree import Tree

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,20})?(?:[eE][-+]?[0-9]{1,3})?")
_CONTAINERS = (("{}", "object"), ("[]", "array"))


class KeyedWord(NamedTuple):
    """A JSON string under a key, an XML attribute, or the one word that an XML element holds."""

    node: int
    key: str
    is_content: bool  # Whether it is the last of these.


def is_json(tree: Tree) -> bool:
    """Whether `from_json` made a tree of an object or an array."""
    root = tree.root
    return bool(tree.tags) and (tree.tokens[root], (tree.tags or ())[root]) in _CONTAINERS


def keyed_words(tree: Tree) -> Iterator[KeyedWord]:
    """Yields each such word's place. Trees of other formats have none."""
    tags, parents, relations = tree.tags or (), tree.parents, tree.relations
    if is_json(tree):
        for node, tag in enumerate(tags):
            if tag == "string" and tags[parents[node]] == "object":
                yield KeyedWord(node, relations[node], False)
    elif "attribute" in tags or ("text" in tags and "text" in relations):
        inside = Counter(p for p, edge in zip(parents, relations, strict=True) if edge[:1] != "@")
        for node, (tag, edge, parent) in enumerate(zip(tags, relations, parents, strict=True)):
            if tag == "attribute" and edge.startswith("@"):
                yield KeyedWord(node, edge[1:].rpartition("}")[2], False)
            elif tag == edge == "text" and inside[parent] == 1:
                yield KeyedWord(node, tree.tokens[parent], True)


def with_keyed_fields(tree: Tree, is_field: Callable[[str], bool]) -> Tree:
    """Makes the words under the keys that pass a test fields, on a node `#`, and all others words.

    The fields hold the words as they were written, so that a later call can undo this one.
    """
    if not (places := list(keyed_words(tree))):
        return tree
    columns, tokens = dict((tree.fields or NO_FIELDS).columns), list(tree.tokens)
    keys = dict.fromkeys(key for _, key, _ in places)
    values = {key: given_in(columns[key]) for key in keys if key in columns}
    for node, key, _ in places:
        word = values.get(key, {}).get(node) if tokens[node] == "#" else tokens[node]
        if not isinstance(word, str):  # It has been read already.
            continue
        if not is_field(key):
            if tokens[node] != word:
                tokens[node], values[key][node] = word, None
        elif key in values or len(values) < MOST_KEYS:
            require_short_name(key)
            tokens[node], values.setdefault(key, {})[node] = "#", word
    if tuple(tokens) == tree.tokens:
        return tree
    columns |= {key: column_of(own, len(tree)) for key, own in values.items()}
    emptied = {key for key, own in values.items() if all(v is None for v in own.values())}
    return tree.replace(tokens=tokens, fields=Fields(columns).only(lambda key: key not in emptied))


def with_quoted_numbers(tree: Tree, options: FileOptions) -> Tree:
    """Makes fields of the plain numbers in strings and attributes, where no run says which are."""
    if options.reading.fields is not None or not (options.number_fields and options.typed_values):
        return tree
    are_numbers: dict[str, bool] = {}  # Beside other words under its key, a number is a symbol.
    for node, key, is_content in keyed_words(tree):
        is_number = not is_content and bool(_PLAIN_NUMBER.fullmatch(tree.tokens[node]))
        are_numbers[key] = are_numbers.get(key, True) and is_number
    keys = {k for k, are in are_numbers.items() if are and options.kind_of(k) in (None, NUMBER)}
    return with_keyed_fields(tree, keys.__contains__) if keys else tree
