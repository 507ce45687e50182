"""An XML document as one tree."""

import re
from xml.etree import ElementTree

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import too_many_nodes
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.source import MAX_LINE
from tf_mtree.formats.values.keyed_words import with_quoted_numbers
from tf_mtree.trees.converters import from_xml
from tf_mtree.trees.foreign import HTML, HTML_ADVICE
from tf_mtree.trees.tree import MAX_NODES, Tree

_BLOCK = 2**20
_MISDECLARED = re.compile(r"""(?i)(?:\xef\xbb\xbf)?<\?xml[^>]{0,40}encoding\s*=\s*["']utf-16""")
ELEMENT = re.compile(r"<(?:[?!]|[^\W\d][^<>]*+>.*</[^<>]++>$|[^\W\d][^<>]*/>$)", re.DOTALL)


class _CountingBuilder(ElementTree.TreeBuilder):
    """Stops at the limit, before a document that is far over it has filled the memory."""

    nodes, in_word = 0, False

    def start(self, tag: str, attributes: dict[str, str], /) -> ElementTree.Element:
        self._add(1 + len(attributes), False)
        return super().start(tag, attributes)

    def data(self, text: str, /) -> None:
        goes_on = self.in_word and not text[:1].isspace()  # Text comes in pieces.
        self._add(len(text.split(maxsplit=MAX_NODES)) - goes_on, not text[-1:].isspace())
        super().data(text)

    def _add(self, nodes: int, in_word: bool) -> None:
        self.nodes, self.in_word = self.nodes + nodes, in_word
        if self.nodes > MAX_NODES:
            raise too_many_nodes()


def xml_tree(content: bytes | str, name: str = "", drop: tuple[str, ...] = ()) -> Tree:
    """A document's elements. The parser fetches no entity, and stops those that multiply."""
    if len(content) > MAX_LINE:
        raise InputError(f"the file has over {MAX_LINE:,} bytes, the limit. Split it.")
    text = content if isinstance(content, str) else content.decode("latin-1")
    if text.count('="') + text.count("='") > MAX_NODES:  # One element's all come at once.
        raise too_many_nodes()
    # A program that wrote its string as UTF-8 often leaves the string's own declaration in it.
    encoding = "utf-8" if _MISDECLARED.match(text) else None
    parser = ElementTree.XMLParser(target=_CountingBuilder(), encoding=encoding)
    try:
        for start in range(0, len(content), _BLOCK):
            parser.feed(content[start : start + _BLOCK])
        return from_xml(parser.close(), drop=drop)
    except ElementTree.ParseError as error:
        is_html = HTML.search(text, 0, _BLOCK) and not text.startswith("<?xml")
        cause = f"this is {'HTML, and ' * bool(is_html)}not well-formed XML ({error})."
        place = name and f"{name}:{error.position[0]}"
        raise InputError(f"{cause} {HTML_ADVICE if is_html else 'Mend it.'}", place) from None
    except InputError:
        raise
    except (ValueError, LookupError) as error:
        raise InputError(f"its encoding is not read ({error}). Name it with --encoding.") from None


def document_tree(content: bytes | str, options: FileOptions, name: str = "") -> Tree:
    """`xml_tree` as the options have it, in which the numbers in attributes are fields."""
    return with_quoted_numbers(xml_tree(content, name, options.asked("drop")), options)
