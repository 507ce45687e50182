"""tree-sitter as one of `Parser`'s libraries, for the code in cells and strings."""

import logging
from collections.abc import Iterable, Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.code.grammars import grammar_version
from tf_mtree.formats.code.parsing import parse_code, parse_stream
from tf_mtree.formats.code.tally import SYNTAX_ERRORS, Tally
from tf_mtree.formats.code.worker import Code, Parsed
from tf_mtree.formats.entries import Entry, Unparsed, attempt, filled_in
from tf_mtree.trees.tree import Example, Tree

log = logging.getLogger(__name__)


def _tree(result: Parsed | InputError) -> Tree | InputError:
    return result if isinstance(result, InputError) else result.parts[0].nodes


class CodeParser:
    """Parses code with one grammar. It has no cache, since parsing is as quick as reading one."""

    def __init__(self, grammar: str) -> None:
        self.grammar = grammar

    def model(self) -> str | None:
        """The grammar's version."""
        return grammar_version(self.grammar)

    def trees(self, texts: list[str]) -> list[Tree | InputError]:
        """One tree for each text."""
        return list(map(_tree, parse_code([Code(text, self.grammar) for text in texts])))

    def examples(self, entries: Iterable[Entry]) -> Iterator[Example | InputError]:
        """The entries with their text parsed. Those with syntax errors are counted."""

        def texts(entry: Entry) -> list[str]:
            sides = entry.sides if isinstance(entry, Unparsed) else ()
            return [side for side in sides if isinstance(side, str)]

        items = ((e, [Code(text, self.grammar) for text in texts(e)]) for e in entries)
        tally, total = Tally("examples"), 0
        for entry, results in parse_stream(items, "examples"):
            total += 1
            if isinstance(entry, Unparsed):
                if any(isinstance(result, Parsed) and result.has_errors for result in results):
                    tally.add(SYNTAX_ERRORS, entry.source)
                trees = dict(zip(texts(entry), map(_tree, results), strict=True))
                entry = attempt(entry.source, filled_in, entry, trees)
            assert not isinstance(entry, Unparsed)
            yield entry
        tally.report(total, log.warning)
