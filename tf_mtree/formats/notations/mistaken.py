"""Keeps SMILES and formulas from a parser of sentences, which would take them without a word."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Unparsed
from tf_mtree.formats.notations.formula import formula_tree
from tf_mtree.formats.options import FORMULA, SMILES, FileOptions

_SAMPLE, _SEEN = 20, 10_000  # Examples, and characters of each.
_FEW = 5  # So few texts must each be beyond doubt.
_SMILES = re.compile(r"(?:Cl|Br|[BCNOPSFIbcnops*]|\[\d*[A-Za-z][^\]\s]*+]|[-=#/\\().%\d])++")
_BRACKET_ATOM = re.compile(r"\[[^\]]*]")
_TWO_CARBONS = re.compile(r"C(?!l).*C(?!l)|c.*c.*c")
_STRUCTURE = re.compile(r"[(=#\[\d]|CC[CNO]")
# Words have hyphens and slashes too, and an aside has a space before its bracket.
_MATHEMATICAL = re.compile(r"[*^+=<>]|\w\(")
_PLAIN_WORD = re.compile(r"\b[^\W\d]{3,}+(?![\w(])|^[^\W\d]+\*+[^\W\d]+!*$|[^\W\d]\(s\)")


def _is_smiles(text: str) -> bool:
    """Whether a text is a molecule, and not `NO`, `B2B` or `CO2`, which have its letters."""
    ring_ends = Counter(filter(str.isdigit, _BRACKET_ATOM.sub("", text)))
    is_whole = _SMILES.fullmatch(text) and not any(count % 2 for count in ring_ends.values())
    return bool(is_whole and _TWO_CARBONS.search(text) and _STRUCTURE.search(text))


def _is_formula(text: str) -> bool:
    """Whether a text parses as a formula. Two words in a row never do."""
    try:
        return bool(_MATHEMATICAL.search(text)) and len(formula_tree(text)) > 1
    except InputError:
        return False


def _notation(texts: list[str]) -> str | None:
    """The notation that most of the texts are in, if there is one."""
    if 2 * sum(map(_is_smiles, texts)) > len(texts):
        return SMILES
    clear = [text for text in texts if len(texts) >= _FEW or not _PLAIN_WORD.search(text)]
    return FORMULA if 2 * sum(map(_is_formula, clear)) > len(texts) else None


def refuse_notations(entries: Iterator[Entry], options: FileOptions) -> Iterator[Entry]:
    """Passes entries on, unless most of the first are in a notation and no parser reads it."""
    is_prose = options.parser.partition(":")[0] in ("", "stanza", "spacy")
    first = list(itertools.islice(entries, 1))
    is_text = first and isinstance(first[0], Unparsed) and not first[0].notation
    # A model that learned from such texts as sentences goes on reading them so.
    if is_prose and is_text and not options.reading.raw_text:
        first += itertools.islice(entries, _SAMPLE - 1)
        raw = [entry for entry in first if isinstance(entry, Unparsed)]
        texts = [text[:_SEEN] for entry in raw for text in entry.texts]
        if notation := _notation(texts):
            what = "molecules" if notation == SMILES else "formulas"
            raise InputError(
                f"these look like {what}, and not like sentences. Give --parser {notation}; or "
                "--parser words, to read each as a chain of words.",
                raw[0].source,
            )
    yield from first
    yield from entries
