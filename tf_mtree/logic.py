"""Formulas of propositional logic: a parser, a labeller and a generator."""

from tf_mtree.formats.language.formulas import parse_formula
from tf_mtree.tasks.propositions import formula_size, generate, relation

__all__ = ["formula_size", "generate", "parse_formula", "relation"]
