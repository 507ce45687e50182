"""Formulas of propositional logic: a parser, a labeller and a generator."""

from tf_mtree.corpora.propositions import formula_size, generate, relation
from tf_mtree.formats.language.formulas import parse_formula

__all__ = ["formula_size", "generate", "parse_formula", "relation"]
