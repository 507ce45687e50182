"""Tells the data whose edges say as much as its nodes do, such as molecules and formulas."""

from collections.abc import Callable

from tf_mtree.formats.notations.formula import is_formula
from tf_mtree.formats.notations.smiles import is_molecule
from tf_mtree.formats.values.keyed_words import is_json
from tf_mtree.parts.catalog import CHILD_SUM_CELLS
from tf_mtree.recipes.profile import Profile
from tf_mtree.recipes.settings import Settings
from tf_mtree.trees.abstract_code import is_code
from tf_mtree.trees.tree import Tree, trees_of

_LEAST_EXAMPLES = 300  # Fewer sentences may have few words too.
_LEAST_USES = 100  # Of a word, on average, for the words to be kinds of nodes, as atoms are.


def is_graph_like(data: Profile, asked: Settings) -> bool:
    """Whether the data is molecules, algebra, or few kinds of nodes with rings or named edges."""

    def share(test: Callable[[Tree], bool]) -> float:
        return sum(test(trees_of(example)[0]) for example in data.sample) / len(data.sample)

    labels_nodes = data.target.per_node or asked.supervise_nodes
    if asked.cell not in CHILD_SUM_CELLS or asked.worlds or data.has_encoder or labels_nodes:
        return False
    if share(is_molecule) > 0.5:
        return True
    has_kinds = data.has_few_words or data.mean_nodes * data.count >= _LEAST_USES * data.words
    if data.has_fields:  # A score with a long tail is there a cost, which adds up over the nodes.
        return data.is_dag and has_kinds and not data.target.head.logarithmic
    if share(_is_arithmetic) > 0.5:  # Its answer is worked out from the leaves up.
        return False
    if share(is_formula) > 0.5 or (data.is_dag and has_kinds):
        return True
    return data.has_few_words and data.count >= _LEAST_EXAMPLES and share(_has_named_edges) > 0.5


def _is_arithmetic(tree: Tree) -> bool:
    """Whether a tree's leaves are numbers, under operators that are not."""
    nodes = zip(tree.tokens, tree.levels, strict=True)
    return all(token.replace(".", "").isdigit() == (level == 0) for token, level in nodes)


def _has_named_edges(tree: Tree) -> bool:
    """Whether the edges are more than places among siblings, keys of JSON or roles in code."""
    edges = zip(tree.relations, tree.parents, strict=True)
    is_named = any(parent >= 0 and not relation.isdigit() for relation, parent in edges)
    return (is_named or tree.edge_features is not None) and not (is_json(tree) or is_code(tree))
