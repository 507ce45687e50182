"""Copies of Go and Python functions, renamed and edited in their source text.

A copy parses, but need not compile. What an edit adds comes from the repository's other functions.
"""

import random
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tree_sitter

from tf_mtree.formats.code.functions import functions_in
from tf_mtree.formats.code.grammars import load_grammar

_BLOCKS = {"block", "statement_list"}
_LISTS = {"expression_list", "pattern_list", "tuple_pattern", "list_splat_pattern"}
_LISTS |= {"dictionary_splat_pattern"}
_DECLARING = {"parameters", "typed_parameter", "as_pattern_target", "lambda_parameters"}
_NAMING = {"parameter_declaration", "variadic_parameter_declaration", "var_spec", "const_spec"}
_NAMING |= {"default_parameter", "typed_default_parameter"}
_NAMING |= {"function_declaration", "method_declaration", "function_definition"}
_ASSIGNING = {"short_var_declaration", "range_clause", "assignment", "for_statement"}
_ASSIGNING |= {"for_in_clause"}
_LITERALS = {"interpreted_string_literal", "int_literal", "string", "integer"}
_OPERATORS = {"==": "!=", "!=": "==", "<": "<=", ">": ">=", "<=": "<", ">=": ">", "+": "-"}
_OPERATORS |= {"-": "+", "&&": "||", "||": "&&", "and": "or", "or": "and"}

Change = tuple[int, int, bytes]  # The bytes from and to, and what replaces them.


def below(node: Any) -> Iterator[Any]:
    """A node and all below it, in written order."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def is_comment(node: Any) -> bool:
    """Docstrings count too."""
    is_alone = node.type == "expression_statement" and node.child_count == 1
    return node.type == "comment" or (is_alone and node.child(0).type == "string")


def changed(text: bytes, changes: list[Change]) -> bytes:
    for start, end, new in sorted(changes, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def texts_in(folder: Path, language: str) -> dict[str, bytes]:
    """Each function's source without comments, by the place that its tree has."""
    parser, texts = tree_sitter.Parser(load_grammar(language)), {}
    for file in sorted(folder.rglob("*.go" if language == "go" else "*.py")):
        source = file.read_bytes()
        for node, _, line in functions_in(parser.parse(source).root_node, source):
            start, comments = node.start_byte, filter(is_comment, below(node))
            cuts = [(each.start_byte - start, each.end_byte - start, b"") for each in comments]
            text = b" " * node.start_point[1] + changed(node.text, cuts)
            texts.setdefault(f"{file}:{line}", textwrap.dedent(text.decode()).encode() + b"\n")
    return texts


def _is_field(node: Any, name: str) -> bool:
    return node in node.parent.children_by_field_name(name)


def _is_declared(node: Any) -> bool:
    while node.parent.type in _LISTS:
        node = node.parent
    kind = node.parent.type
    is_named = kind in _NAMING and _is_field(node, "name")
    return is_named or kind in _DECLARING or (kind in _ASSIGNING and _is_field(node, "left"))


class Function:
    """A function's text, and the nodes that edits work on."""

    def __init__(self, text: bytes, parser: Any) -> None:
        self.text, self.root = text, parser.parse(text).root_node
        self.nodes = nodes = list(below(self.root))
        self.names = [node for node in nodes if node.type.endswith("identifier")]
        self.declared = {n.text for n in self.names if _is_declared(n)} - {b"_", b"self", b"cls"}
        self.used = [n for n in self.names if n.text not in self.declared | {b"self", b"cls"}]
        self.literals = [node for node in nodes if node.type in _LITERALS]
        inside = (n for block in nodes if block.type in _BLOCKS for n in block.named_children)
        self.statements = [
            n for n in inside if n.type != "statement_list" and not self.indent(n).strip()
        ]

    @property
    def is_whole(self) -> bool:
        """Whether the text parses by itself, as a named function."""
        is_named = self.root.child(0).type.endswith(("_declaration", "_definition"))
        return is_named and not self.root.has_error

    def indent(self, node: Any) -> bytes:
        return self.text[node.start_byte - node.start_point[1] : node.start_byte]

    def before(self, statement: Any, line: bytes) -> Change:
        return statement.start_byte, statement.start_byte, line + b"\n" + self.indent(statement)


class Planter:
    """Makes copies of a repository's functions, which are given as their text without comments."""

    def __init__(self, language: str, texts: list[bytes], seed: int) -> None:
        self.is_go, self.rng = language == "go", random.Random(seed)
        self.parser = tree_sitter.Parser(load_grammar(language))
        self.pools: dict[str, list[bytes]] = defaultdict(list)
        for text in self.rng.sample(texts, min(len(texts), 500)):
            function = Function(text, self.parser)
            self.pools["declared"] += sorted(function.declared)
            for node in (*function.names, *function.literals):
                if b"\n" not in node.text and node.text not in function.declared:
                    self.pools[node.type].append(node.text)
            for node in function.statements:
                test = node.type == "if_statement" and node.child_by_field_name("condition")
                if test and b"\n" not in test.text:
                    self.pools["condition"].append(test.text)
                elif b"\n" not in node.text and node.type != "return_statement":
                    self.pools["statement"].append(node.text)

    def drawn(self, pool: str) -> bytes:
        return self.rng.choice(self.pools[pool])

    def unused_name(self, text: bytes) -> bytes:
        taken = set(re.findall(rb"\w+", text))
        return self.rng.choice([name for name in self.pools["declared"] if name not in taken])

    def renamed(self, text: bytes) -> bytes:
        """With other names for the function, its receiver, its parameters and its variables."""
        function, new = Function(text, self.parser), {}
        for name in sorted(function.declared):
            new[name] = self.unused_name(b" ".join([text, *new.values()]))
        uses = [
            node
            for node in function.names
            if node.text in new and (node.type == "identifier" or _is_declared(node))
            if not _is_field(node, "attribute")
            if not (node.parent.type == "keyword_argument" and _is_field(node, "name"))
        ]
        return changed(text, [(*node.byte_range, new[node.text]) for node in uses])

    def adapted(self, text: bytes, share: float) -> bytes:
        """With others for this share of the names that the function uses and does not declare."""
        f = Function(text, self.parser)
        kinds = {node.text: node.type for node in f.used}
        chosen = self.rng.sample(sorted(kinds), round(share * len(kinds)))
        new = {name: self.drawn(kinds[name]) for name in chosen}
        return changed(text, [(*n.byte_range, new[n.text]) for n in f.used if n.text in new])

    def edited(self, text: bytes, count: int) -> bytes:
        """With `count` edits, each of a kind that is drawn anew."""
        edits = [self.insert, self.delete, self.swap, self.guard, self.extract]
        edits += [self.other_literal, self.other_operator, self.other_name]
        function = Function(text, self.parser)
        while count:
            try:
                changes = self.rng.choice(edits)(function)
            except IndexError:  # The function has no place for this edit.
                continue
            after = Function(changed(function.text, changes), self.parser)
            if after.text != function.text and not after.root.has_error:
                function, count = after, count - 1
        return function.text

    def insert(self, f: Function) -> list[Change]:
        return [f.before(self.rng.choice(f.statements), self.drawn("statement"))]

    def delete(self, f: Function) -> list[Change]:
        small = [s for s in f.statements if s.next_named_sibling and 4 * len(s.text) < len(f.text)]
        return [(*self.rng.choice(small).byte_range, b"")]

    def swap(self, f: Function) -> list[Change]:
        a = self.rng.choice([s for s in f.statements if s.next_named_sibling in f.statements])
        b = a.next_named_sibling
        return [(*a.byte_range, b.text), (*b.byte_range, a.text)]

    def guard(self, f: Function) -> list[Change]:
        """Puts a statement under a new `if`."""
        node = self.rng.choice(f.statements)
        indent, test = f.indent(node), self.drawn("condition")
        body = textwrap.indent((indent + node.text).decode(), "    ").encode()
        form = b"if %s {\n%s\n" + indent + b"}" if self.is_go else b"if %s:\n%s"
        return [(*node.byte_range, form % (test, body))]

    def extract(self, f: Function) -> list[Change]:
        """Gives a call's argument a variable of its own."""
        simple = (s for s in f.statements if b"\n" not in s.text)
        lists = ((s, n) for s in simple for n in below(s) if n.type == "argument_list")
        statement, value = self.rng.choice(
            [
                (s, value)
                for s, arguments in lists
                for value in arguments.named_children
                if value.child_count and not re.search("keyword|splat|variadic", value.type)
            ]
        )
        name, sign = self.unused_name(f.text), b" := " if self.is_go else b" = "
        return [f.before(statement, name + sign + value.text), (*value.byte_range, name)]

    def other_literal(self, f: Function) -> list[Change]:
        node = self.rng.choice(f.literals)
        return [(*node.byte_range, self.drawn(node.type))]

    def other_operator(self, f: Function) -> list[Change]:
        node = self.rng.choice([node for node in f.nodes if node.type in _OPERATORS])
        return [(*node.byte_range, _OPERATORS[node.type].encode())]

    def other_name(self, f: Function) -> list[Change]:
        """Uses another function, field, type or package wherever one was used."""
        old = self.rng.choice(f.used)
        new = self.drawn(old.type)
        return [(*node.byte_range, new) for node in f.names if node.text == old.text]
