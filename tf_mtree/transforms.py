"""Functions from a tree to another."""

from tf_mtree.trees.abstract_code import abstract_code
from tf_mtree.trees.transforms import (
    binarize,
    chain,
    collapse_unary,
    contract_chains,
    drop_extra_edges,
    map_tokens,
    numbers_as_fields,
    tags_as_relations,
)

__all__ = [
    "abstract_code",
    "binarize",
    "chain",
    "collapse_unary",
    "contract_chains",
    "drop_extra_edges",
    "map_tokens",
    "numbers_as_fields",
    "tags_as_relations",
]
