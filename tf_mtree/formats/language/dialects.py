"""The CoNLL dialects: which column holds what, and which dialect some lines are in."""

import functools
import re
from collections.abc import Sequence

from tf_mtree.errors import InputError

# Each has its columns, and how many of them a line must have. `*` stands for any further ones.
_TABLE = {
    "CoNLL-U": ("id form lemma upos xpos feats head deprel deps misc", 8),
    "CoNLL-2009": ("id form lemma plemma xpos pxpos feats pfeats head phead deprel pdeprel *", 12),
    "CoNLL-2008": ("id whole _ xpos _ form lemma pxpos head deprel *", 10),
    "CoNLL-U and more": ("id form lemma upos xpos feats head deprel deps misc *", 11),
    "CoreNLP": ("id form lemma xpos ner head deprel", 7),
    "numbered words": ("id form head deprel", 4),
    "Malt": ("form xpos head deprel", 4),
}
_OTHER_NAMES = {"cpostag": "upos", "upostag": "upos", "postag": "xpos", "xpostag": "xpos"}
_OTHER_NAMES |= {"feat": "feats", "word": "form"}

NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # Multiword ranges and empty nodes.
_BLANKS = ("_", "-1", "")


def columns_of(line: str) -> list[str]:
    """A token line's columns. Some editors turn the tabs into spaces."""
    return line.split("\t", 1000) if "\t" in line else line.split(maxsplit=1000)


def is_index(text: str) -> bool:
    """Whether this can be a word's ID or head."""
    return text.isascii() and text.isdigit() and len(text) < 10


class Dialect:
    """The places of named columns. A column `pNAME` holds a parser's guess at `NAME`."""

    def __init__(self, columns: str, fewest: int) -> None:
        names = [_OTHER_NAMES.get(name, name) for name in columns.lower().split()]
        self.places = {name: place for place, name in enumerate(names) if name not in "*_"}
        self.fewest, self.most = fewest, None if "*" in names else len(names)
        self.tag = next((name for name in ("upos", "xpos", "pos") if name in names), None)

    def column(self, name: str) -> str | None:
        """The column that a user means by `name`, if there is one."""
        name = name.strip().lower()
        name = _OTHER_NAMES.get(name, name)
        return name if name in self.places else self.tag if name in ("pos", "upos", "tag") else None

    def has_width(self, cells: list[str]) -> bool:
        """Whether a line has the right number of columns."""
        extra = cells[self.most :] if self.most else ()
        return len(cells) >= self.fewest and not any(map(str.strip, extra))

    def values(self, rows: Sequence[list[str]], name: str) -> list[str]:
        """A column of some lines; the guess stands in where it is blank, as in test files."""
        place, guess = self.places[name], self.places.get(f"p{name}")
        values = [cells[place] if place < len(cells) else "_" for cells in rows]
        if guess is None or (name in ("head", "deprel") and self.tag == "upos"):
            return values  # CoNLL-X's PHEAD and PDEPREL are projective, and no guess.
        return [c[guess] if v in _BLANKS else v for v, c in zip(values, rows, strict=True)]

    def fits(self, cells: list[str]) -> bool:
        """Whether this can be a word's line."""
        if not self.has_width(cells):
            return False
        numbers = [cells[self.places[n]].strip() for n in ("head", "phead") if n in self.places]
        if not any(map(is_index, numbers)) or not all(is_index(n) or n in _BLANKS for n in numbers):
            return False
        relation = self.values([cells], "deprel")[0].strip() if "deprel" in self.places else ""
        numbered = "id" not in self.places or is_index(cells[self.places["id"]].strip())
        return numbered and not is_index(relation) and " " not in relation


DIALECTS = [Dialect(*row) for row in _TABLE.values()]
CONLLU = DIALECTS[0]


@functools.lru_cache(8)
def declared(columns: str) -> Dialect:
    """The dialect that CoNLL-U Plus's `# global.columns` describes."""
    dialect = Dialect(columns, len(columns.split()))
    if missing := [name.upper() for name in ("form", "head") if name not in dialect.places]:
        raise InputError(
            f"global.columns has no {missing[0]}, so there is no tree. Add the column."
        )
    return dialect


def best_dialect(lines: Sequence[str]) -> tuple[Dialect, float]:
    """The first of the dialects that fit the most lines, and the share of lines that it fits."""
    rows = [columns_of(line) for line in lines if line.strip() and line.lstrip()[0] != "#"]
    rows = [cells for cells in rows if not NOT_A_WORD.fullmatch(cells[0].strip())]
    counts = [sum(map(dialect.fits, rows)) for dialect in DIALECTS]
    return DIALECTS[counts.index(max(counts))], max(counts) / max(len(rows), 1)


def is_conll(lines: Sequence[str]) -> bool:
    """Whether most of these are words' lines, be it without heads, so that an error can say so."""
    if any(re.match(r"\s*#\s*global\.columns\s*=", line) for line in lines):
        return True
    dialect, share = best_dialect(lines)
    rows = [columns_of(line) for line in lines if line.strip() and line.lstrip()[0] != "#"]
    if share <= 0.5:
        blank = [row for row in rows if len(row) == 10 and is_index(row[0]) and row[6] == "_"]
        return 2 * len(blank) > len(rows)
    # "I have 2 dogs" fits too; a sentence has a root, unless it is longer than the sample.
    heads = dialect.values(fitting := list(filter(dialect.fits, rows)), "head")
    if "id" in dialect.places:
        return fitting[0][0].strip() == "1" and ("0" in heads or len(rows[0]) > 7 or share == 1)
    return "0" in heads or (share == 1 and len(heads) >= 30 and "\t" in "".join(lines))
