"""tree-sitter as one of `Parser`'s libraries."""

from tf_mtree.errors import InputError
from tf_mtree.formats.code.grammars import grammar_version
from tf_mtree.formats.code.parsing import Code, parse_code
from tf_mtree.trees.tree import Tree


class CodeParser:
    """One grammar. It needs no cache, since parsing is as fast as reading a stored parse."""

    def __init__(self, grammar: str) -> None:
        self.grammar = grammar

    def model(self) -> str | None:
        """The grammar's version."""
        return grammar_version(self.grammar)

    def trees(self, texts: list[str]) -> list[Tree | InputError]:
        """One tree for each text."""
        found = parse_code([Code(text, self.grammar) for text in texts])
        return [each if isinstance(each, InputError) else each.trees[0] for each in found]
