"""Knows other libraries' trees, by their types' names and by how they are written."""

import re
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

HTML = re.compile(r"(?i)<(?:!doctype html|html|body|div|span|p|br|img|ul|li|table|h[1-6])[\s>/]")
HTML_ADVICE = "Parse it with `lxml.html.fromstring`, and convert that with `mt.from_xml`."

_SEEN = 100_000  # Characters; enough to tell a notation.
_JOINING_COMMA = re.compile(r"""[^\s(,],\s*[^\s),]|['")],\)""")
_QUOTED_ITEM = re.compile(r"""(?<=[(\[,])\s*(?:'[^']*'|"[^"]*")(?=\s*[,:)\]])""")
_NO_COMMA_BETWEEN = re.compile(r"[^\s(\[,]\s+[^\s)\],;]|[^\s(\[,]\(")
_BUILD = "Parse it with a library for it, and build the tree with `Tree.from_nested`."
# Notations that are not read: how a text starts, and what to say of it. These two span lines.
_DOCUMENTS = {
    r"(?:QUERY PLAN\s+-+\s+)?[A-Z][^\n]*"
    r"(?: \((?:cost=[\d.]+\.\.|actual (?:time|rows)=)|(?:\n +[A-Z][^\n]*)*\n +->  [A-Z])": (
        "this is a query plan as text, which is not read. Get it with EXPLAIN (FORMAT JSON)."
    ),
    r"\(\s*(?:Root|Nucleus|Satellite)\s+\((?:span|leaf) \d": (
        f"this is an RST discourse tree, whose texts may hold brackets, and is not read. {_BUILD}"
    ),
}
_LINES = {
    r"\S*?[A-Za-z\d\]]\([abαβ?][\d?]-[\d?/]*\)|WURCS=\d|\S*?[A-Za-z]-\(\d(?:→|->?)\d\)-": (
        f"this is a glycan, which is not read. {_BUILD}"
    ),
    r"[A-Za-z_][\w.]*\((?:[^\s(),]|, |,|[()])*\)$": (
        "these are nested calls, as SymPy prints them. Give --parser formula."
    ),
}
_NOTATIONS = [(re.compile(start), cause) for start, cause in (_DOCUMENTS | _LINES).items()]


def other_notation(text: str, whole_file: bool = False) -> str | None:
    """What to say of a tree in a notation that is not read; `None` for any other text.

    >>> other_notation("((A,B),C);")[:34]
    'this is Newick, which is not read.'
    """
    for start, cause in _NOTATIONS[: len(_DOCUMENTS) if whole_file else None]:
        is_bracket = start.pattern.startswith(r"\(")
        if is_bracket == text.startswith("(") and start.match(text, 0, _SEEN):
            return cause
    # In Newick and in Python, all siblings stand between commas.
    if whole_file or "," not in text or not text.lstrip("[ ").startswith("("):
        return None
    if not _JOINING_COMMA.search(text, 0, _SEEN):
        return None
    head = text if len(text) <= _SEEN else text[: text.rfind("(", 0, _SEEN)] or text[:_SEEN]
    bare, quoted = _QUOTED_ITEM.subn("x", head.strip())
    if _NO_COMMA_BETWEEN.search(bare):
        return None
    if bare.endswith(";") or re.search(r":\d", bare):
        return f"this is Newick, which is not read. {_BUILD}"
    notation = "a Python tuple" if quoted else "Newick or a Python tuple"
    return f"this is {notation}, which is not read. {_BUILD}"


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
