"""Files that are one tree each: Python source and XML."""

import ast
import warnings
from xml.etree import ElementTree

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, too_many_nodes
from tf_mtree.formats.source import MAX_LINE
from tf_mtree.trees.converters import from_ast, from_xml
from tf_mtree.trees.tree import MAX_NODES

MAX_SOURCE = 2**23  # Python's parser takes some hundred bytes of memory for each.


def _require_size(content: bytes | str, limit: int) -> None:
    if len(content) > limit:
        raise InputError(f"the file has over {limit:,} bytes, the limit. Split it.")


def python_tree(content: bytes | str, name: str) -> Entry:
    """A module's syntax tree. The source is parsed, and never run."""
    _require_size(content, MAX_SOURCE)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(content)
    except (SyntaxError, ValueError) as error:
        cause = f"this is not Python that this version can parse ({getattr(error, 'msg', error)})."
        raise InputError(
            f"{cause} Mend it.", f"{name}:{getattr(error, 'lineno', 1) or 1}"
        ) from None
    except (RecursionError, MemoryError):
        raise InputError("the code nests too deep for Python's parser. Split it.") from None
    return from_ast(module).replace(source=f"{name}:1")


def xml_tree(content: bytes | str, name: str) -> Entry:
    """A document's elements. The parser fetches no entity, and stops those that multiply."""
    _require_size(content, MAX_LINE)
    raw = content if isinstance(content, bytes) else content.encode()
    if raw.count(b"<") - raw.count(b"</") > MAX_NODES:
        raise too_many_nodes()
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        cause = f"this is not well-formed XML ({error}). Mend it."
        raise InputError(cause, f"{name}:{error.position[0]}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"its encoding is not read ({error}). Name it with --encoding.") from None
    return from_xml(root).replace(source=f"{name}:1")
