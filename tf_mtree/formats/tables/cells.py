"""What a cell holds: a sentence, or a tree in one of the notations."""

import re
from collections.abc import Sequence
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.code.languages import AST
from tf_mtree.formats.documents.objects import decoded, inner_objects, value_tree
from tf_mtree.formats.documents.python import python_tree
from tf_mtree.formats.documents.swc import swc_tree
from tf_mtree.formats.documents.xml import ELEMENT, document_tree, xml_tree
from tf_mtree.formats.entries import attempt
from tf_mtree.formats.language.amr import LOOKS_LIKE_AMR, amr_tree
from tf_mtree.formats.language.brackets import bracket_tree, is_one_tree
from tf_mtree.formats.language.conllu import conllu_tree
from tf_mtree.formats.language.formulas import parse_formula
from tf_mtree.formats.options import FileOptions, plain
from tf_mtree.trees.foreign import conversion_advice, other_notation
from tf_mtree.trees.tree import Tree

TREE_NAME = re.compile(r"(?i)(?<![a-z])(?:tree|parse|amr)|(?:tree|(?<!s)parse|amr)s?[ab]?(?![a-z])")
_JSON = re.compile(r'\{\s*["}]|\[\s*(?:[\[\]{"]|-?[\d.]+\s*,)')
# What a tree may have, and a sentence in brackets such as "(See above)" has not.
_NO_ASIDE = re.compile(r"^\((?: |[^\w\s]+ )|.\(|/", re.DOTALL)


def is_written_tree(cell: str) -> bool:
    """Whether a cell is a tree in any notation, be it one that is not read."""
    if ELEMENT.match(cell):
        return isinstance(attempt("", xml_tree, cell), Tree)
    is_json = _JSON.match(cell) and cell.endswith(("}", "]"))
    return bool(is_json or is_one_tree(cell) or other_notation(cell))


def holds_trees(name: str, sample: Sequence[Any]) -> bool:
    """Whether a column is written as trees, going by its name and most of its first cells."""
    if TREE_NAME.search(name):
        return True
    cells = [cell.strip() for cell in sample if isinstance(cell, str) and cell.strip()]
    trees = list(filter(is_written_tree, cells))
    if plain(name).startswith(("text", "sentence")):  # These may have markup, or be an aside.
        trees = [cell for cell in trees if (cell[0] == "(" and "(" in cell[1:]) or cell[:2] == "( "]
    clear = len(trees) == len(cells) or any(c[0] != "(" or _NO_ASIDE.search(c) for c in trees)
    # A lone word may be a tree among trees.
    others = sum(" " in cell for cell in cells if cell not in trees)
    return bool(trees) and clear and len(trees) >= max(others, len(cells) / 4)


def _code_tree(text: str, options: FileOptions) -> Tree:
    """Parses a cell for a model that was trained on source files, and has no parser for cells."""
    if [*options.grammars] == [AST]:
        return python_tree(text)
    cause = "the model reads several languages, and only a file's extension tells them apart."
    raise InputError(f"{cause} Give source files.")


def cell_input(cell: Any, is_tree: bool, options: FileOptions) -> str | Tree:
    """A cell as a tree, or as a sentence for the parser."""
    if isinstance(cell, str | None):
        if not (cell := (cell or "").strip()):
            raise InputError("the input is empty. Fill it in, or remove the row.")
        if options.is_logic:
            return parse_formula(cell, options.reading.variables)
        if not (is_tree or options.asked("children")):
            return _code_tree(cell, options) if options.is_code and not options.grammar else cell
        if ELEMENT.match(cell):
            return document_tree(cell, options)
        if not (_JSON.match(cell) or options.asked("children")):
            return amr_tree(cell) if LOOKS_LIKE_AMR.match(cell) else bracket_tree(cell)
        cell = decoded(cell)
    if not isinstance(cell, dict | list):
        cause = f"expected a tree or a sentence, not {type(cell).__name__}."
        raise InputError(cause + conversion_advice(cell))
    if isinstance(cell, dict) and isinstance(cell.get("label"), str | int | float):
        inner = inner_objects(*cell.values())
        if inner and not any("label" in item for item in inner):  # It is no node's name.
            rest = {key: value for key, value in cell.items() if key != "label"}
            return value_tree(rest, options).replace(label=cell["label"])
    return value_tree(cell, options)


def lone_input(item: Any, options: FileOptions, as_value: bool = False) -> Any:
    """An input that stands in no column, read as those of the training file were."""
    reading = options.reading
    if not isinstance(item, str):
        return item if isinstance(item, Tree) else cell_input(item, True, options)
    if as_value and _JSON.match(item.strip()):
        return decoded(item)
    if reading.format == "python":
        return python_tree(item)
    if options.is_code or options.notation:
        return cell_input(item, False, options)
    if reading.format == "swc":
        return swc_tree(enumerate(item.splitlines(), 1), options)
    if not reading.raw_text and (tree := conllu_tree(item, options)):
        return tree
    text = item.strip()
    is_tree = holds_trees("", [text]) or bool(re.match(r"\([^\s()]+\s+\(", text))
    is_tree = is_tree or (reading.format == "xml" and text.startswith("<"))
    return cell_input(text, is_tree and not reading.raw_text, options)
