"""Hashes of examples that are the same in every process and release."""

import hashlib

from tf_mtree.trees.tree import Example, Tree, trees_of


def hash_of(value: object, *arrays: bytes) -> int:
    """The same in every process and release, as Python's own `hash` is not."""
    digest = hashlib.blake2b(ascii(value).encode() + b"".join(arrays), digest_size=8)
    return int.from_bytes(digest.digest(), "little")


def _fields(tree: Tree) -> object:
    """The same whatever the fields' order, and whether a table gave 7 or 7.0."""
    return [
        (name, [float(value) if isinstance(value, int) else value for value in values])
        for name, values in sorted((tree.fields or {}).items())
        if any(value is not None for value in values)
    ]


def input_key(example: Example) -> int:
    """A hash of what a model may read, so not of the labels, the id, the group or the source.

    Runs store it. A new part of a tree may count only for the trees that have that part.
    """
    trees = trees_of(example)
    parts: list[object] = [(t.tokens, t.parents, t.relations, t.tags, t.extra_edges) for t in trees]
    if any(tree.fields for tree in trees):
        parts += [_fields(tree) for tree in trees]
    if any(tree.about for tree in trees):
        parts += [("about", tree.about) for tree in trees]
    vectors = (v for t in trees for v in (t.features, t.edge_features) if v is not None)
    return hash_of(parts, *(v.astype("<f4").tobytes() for v in vectors))
