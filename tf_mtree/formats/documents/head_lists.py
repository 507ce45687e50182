"""Parsed sentences as lists of words and heads, as TACRED and the aspect corpora have them."""

from typing import Any

from tf_mtree.formats.entries import join_roots

_NAMES = {
    "tokens": ("token", "tokens"),
    "heads": ("head", "heads", "stanford_head"),
    "relations": ("deprel", "deprels", "stanford_deprel"),
    "tags": ("upos", "pos", "stanford_pos"),
}


def with_parents(row: Any) -> Any:
    """Adds a tree's own JSON keys to a row with lists of words and heads. Other values stay."""
    if not isinstance(row, dict) or "parents" in row or row.keys().isdisjoint(_NAMES["heads"]):
        return row
    lists = {
        part: list(row[key])
        for part, keys in _NAMES.items()
        for key in reversed(keys)
        if isinstance(row.get(key), list)
    }
    heads = [str(head) for head in lists.pop("heads", ())]
    are_numbers = all(head.isdecimal() and len(head) < 10 for head in heads)
    if "tokens" not in lists or "0" not in heads or not are_numbers:
        return row
    parents = [int(head) - 1 for head in heads]  # They count from 1, with 0 at the root.
    lists = {k: v for k, v in lists.items() if k == "tokens" or all(type(x) is str for x in v)}
    join_roots(parents, *((own, "root" * (part == "relations")) for part, own in lists.items()))
    return row | lists | {"parents": parents}
