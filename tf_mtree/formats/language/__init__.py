"""Sentences and formulas: treebanks, graphs of meaning, and parsers for raw text."""
