"""Knows other libraries' trees by their types' names, so that none has to be imported."""

from typing import Any

from tf_mtree.errors import InputError

# A base class, as its top-level package and its name.
_CONVERTERS = {
    "ast.AST": "from_ast",
    "nltk.Tree": "from_nltk",
    "nltk.DependencyGraph": "from_nltk",
    "spacy.Doc": "from_spacy",
    "spacy.Span": "from_spacy",
    "networkx.Graph": "from_networkx",
    "tree_sitter.Tree": "from_tree_sitter",
    "tree_sitter.Node": "from_tree_sitter",
    "xml.Element": "from_xml",
    "xml.ElementTree": "from_xml",
    "lxml._Element": "from_xml",
    "lxml._ElementTree": "from_xml",
    "penman.Graph": "from_penman",
    "penman.Tree": "from_penman",
    "stanza.Document": "from_stanza",
    "builtins.dict": "from_json",
    "builtins.list": "from_json",
}


def _converter(value: Any) -> str | None:
    if type(value).__module__ == "xml.dom.minidom":  # Its `Element` is not ElementTree's.
        return None
    names = (f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__)
    return next((_CONVERTERS[name] for name in names if name in _CONVERTERS), None)


def conversion_advice(value: Any) -> str:
    """A sentence that names the converter for `value`, after a space; empty if there is none.

    >>> conversion_advice({"sum": [1, 2]})
    ' Convert it with `mt.from_json`.'
    """
    converter = _converter(value)
    return f" Convert it with `mt.{converter}`." if converter else ""


def require(value: Any, converter: str, wanted: str) -> None:
    """Refuses a value that `converter` does not take. `wanted` says what it does."""
    if _converter(value) != converter:
        cause = f"{converter} takes {wanted}, not {type(value).__name__}."
        raise InputError(cause + conversion_advice(value))
