"""Tells a file's format from its name, its first bytes or its first lines."""

import re
from collections.abc import Sequence

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Options
from tf_mtree.formats.language.amr import LOOKS_LIKE_AMR
from tf_mtree.formats.language.cleaning import MARKUP, is_comment
from tf_mtree.formats.language.dialects import best_dialect, columns_of
from tf_mtree.formats.language.logic import LOOKS_LIKE_LOGIC
from tf_mtree.formats.language.lookalikes import refuse_commas
from tf_mtree.formats.source import Line, suffix_of
from tf_mtree.formats.tables.header import find_header

_SEEN = 100_000  # Characters of a line.
_FIRST_ID = re.compile(r"1|1-\d+|0\.1")
_PLUS = re.compile(r"\s*#\s*global\.columns\s*=")
_BRACKETED = re.compile(r"\s*\((?:\s|[^\s()]*+\s*+(?:\(|$)|\S++\s++[^\s()]++\)\s*+(?:\(|$))")
_TREEBANK = re.compile(rb"(?:^|<S\b[^<>]*>)[ \t]*\(\s*(?:\(|[A-Z][-\w]*\s*\()", re.MULTILINE)
_JSON = re.compile(r'\s*(?:\{\s*(?:"|$)|\[\s*(?:[\[{"]|\]?\s*$|-?\d[\d.]*\s*,))')


def document_format(name: str, start: bytes) -> str | None:
    """The format of a file that is not read as lines of text, or that only its name tells."""
    suffix = suffix_of(name)
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith(b'{"'):
        return None
    if suffix in (".py", ".pyi", ".pyw"):
        return "python"
    is_xml = suffix == ".xml" or start.removeprefix(b"\xef\xbb\xbf").startswith(b"<?xml")
    return "xml" if is_xml and not _TREEBANK.search(start) else None


def is_content(line: str) -> bool:
    """Whether a line is neither blank nor a comment."""
    if line.startswith("#"):
        return bool(LOOKS_LIKE_LOGIC.match(line))
    return line.lstrip()[:1] not in ("", "#") and not is_comment(line)


def _most(flags: Sequence[object]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def _is_conllu(line: str) -> bool:
    """Also where the heads are missing, so that the error can say so."""
    columns = columns_of(line)
    spaced = len(columns) == 10 and columns[6].isdigit()
    return (
        len(columns) >= 8
        and columns[0].strip().split("-")[0][:1].isdigit()
        and (spaced or ("\t" in line and bool(_FIRST_ID.fullmatch(columns[0].strip()))))
    )


def _is_dialect(lines: list[str], first: str) -> bool:
    dialect, share = best_dialect(lines)
    if share <= 0.5 or not dialect.fits(cells := columns_of(first)):
        return False
    if "id" in dialect.places:
        return cells[0].strip() == "1"
    # "I have 2 dogs" fits too; a sentence has a root, unless it is longer than the sample.
    heads = [row[dialect.places["head"]] for row in map(columns_of, lines) if dialect.fits(row)]
    return "0" in heads or (share == 1 and len(heads) >= 30 and "\t" in first)


def _is_flat_brackets(content: list[str]) -> bool:
    """`(+ 4 7)` is a tree among trees, and `(See above)` is a sentence among sentences."""

    def opens(line: str) -> bool:
        is_open = line.count("(") > line.count(")")
        return line.lstrip().startswith("(") and (is_open or bool(re.search(r"\)\s*(;|$)", line)))

    lines = [line for line in content if not MARKUP.match(line)]
    if not lines or not opens(lines[0]):
        return False
    return _most([opens(line) or line[0].isspace() or line[0] == ")" for line in lines])


def _is_xml(content: list[str]) -> bool:
    """One element over all the lines, which `<s> A sentence </s>` on each of them is not."""
    if content[0].lstrip().startswith(("<?xml", "<!DOCTYPE")):
        return True
    if not (root := re.match(r"\s*<([^\W\d][\w:.-]*)[\s>/]", content[0])):
        return False
    if any(f"</{root[1]}>" in line for line in content[:1] if len(content) > 1):
        return False
    ends = (
        content[-1]
        .rstrip()
        .endswith(f"</{root[1]}>" if len(content) > 1 else (f"</{root[1]}>", "/>"))
    )
    return ends or (len(content) > 1 and _most([MARKUP.match(line) for line in content]))


def detect_format(head: Sequence[Line], options: Options) -> str:
    """The name of the format; `"text"` if it is none of the tree formats."""
    lines = [line[:_SEEN] for _, line in head]
    content = list(filter(is_content, lines))
    if not content:
        return "brackets"  # Yields nothing.
    first = content[0]
    if any(map(_PLUS.match, lines)) or _is_dialect(lines, first):
        return "conllu"
    if _JSON.match(first):
        return "jsonl"
    if _most([LOOKS_LIKE_LOGIC.match(line) for line in content]):
        return "logic"  # Before tables, since its variables `a` and `b` look like a header.
    header = find_header(head, options)
    is_logic = options.variables is not None or (LOOKS_LIKE_LOGIC.match(first) and "\t" in first)
    if header and header.at is None:
        return "logic" if is_logic else "table"
    if LOOKS_LIKE_AMR.match(" ".join(content[:2])):
        return "amr"
    if first.lstrip("[ ").startswith("("):
        try:
            refuse_commas("".join("\n".join(content).partition(";")[:2]))
        except InputError as error:
            raise InputError(error.cause, f"{options.name}:{head[lines.index(first)][0]}") from None
    if _BRACKETED.match(first) or (options.variables is None and _is_flat_brackets(content)):
        return "brackets"
    if _is_conllu(first):
        return "conllu"
    named_table = suffix_of(options.name) in (".csv", ".tsv")
    if header:
        above_trees = "".join(lines[header.start : header.start + 1]).startswith(("(", '"('))
        if len(header.names) > 1 or named_table or above_trees or lines[header.start - 1] == first:
            return "table"
    if is_logic:
        return "logic"
    # The first line may be a lone word, a title or markup, or may itself be what is broken.
    for name, test in (
        ("amr", LOOKS_LIKE_AMR.match),
        ("brackets", _BRACKETED.match),
        ("brackets", re.compile(r"\s*(?:<\w[^<>]*>\s*)+\(\s*[^\s()]*\s*\(").match),
        ("conllu", _is_conllu),
        ("jsonl", re.compile(r'\s*\{"').match),
    ):
        if any(test(line) for line in content):
            return name
    if suffix_of(options.name) in (".json", ".jsonl"):
        return "jsonl"
    if best_dialect(lines)[1] > 0.5 and "\t" in first:
        return "conllu"
    if _is_xml(content):
        return "xml"
    return "table" if named_table or options.columns or "\t" in first.strip() else "text"
