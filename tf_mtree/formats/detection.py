"""Tells a file's format from its first lines."""

import re
from collections.abc import Sequence

from tf_mtree.formats.amr import LOOKS_LIKE_AMR
from tf_mtree.formats.conllu import columns_of
from tf_mtree.formats.entries import Options
from tf_mtree.formats.formulas import LOOKS_LIKE_LOGIC
from tf_mtree.formats.source import Line
from tf_mtree.formats.table import find_header

_FIRST_ID = re.compile(r"1|1-\d+|0\.1")
_BRACKETED = re.compile(r"\s*\((?:\s|[^\s()]*\s*(?:\(|$)|\S+\s+[^\s()]+\)\s*(?:\(|$))", re.ASCII)


def is_content(line: str) -> bool:
    """Whether a line is neither blank nor a comment."""
    return bool(LOOKS_LIKE_LOGIC.match(line)) or line.lstrip()[:1] not in ("", "#")


def _is_conllu(line: str) -> bool:
    columns = columns_of(line)
    spaced = len(columns) == 10 and columns[6].isdigit()
    return (
        len(columns) >= 8
        and columns[0].strip().split("-")[0][:1].isdigit()
        and (spaced or ("\t" in line and bool(_FIRST_ID.fullmatch(columns[0].strip()))))
    )


def detect_format(head: Sequence[Line], options: Options) -> str:
    """The name of the format; `"text"` if it is none of the tree formats."""
    content = [line for _, line in head if is_content(line)]
    if not content:
        return "conllu"  # Yields nothing.
    first = content[0]
    if re.match(r'\s*(\[\s*)?(\{\s*("|$)|\[$)', first):
        return "jsonl"
    if LOOKS_LIKE_AMR.match(" ".join(content[:2])):
        return "amr"
    if _BRACKETED.match(first):
        return "brackets"
    if _is_conllu(first):
        return "conllu"
    if 2 * sum(bool(LOOKS_LIKE_LOGIC.match(line)) for line in content) > len(content):
        return "logic"  # Before tables, since its variables `a` and `b` look like a header.
    header = find_header(head, options)
    named_table = options.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    if header and (len(header[2]) > 1 or named_table or head[header[0]][1] == first):
        return "table"
    if options.variables is not None or LOOKS_LIKE_LOGIC.match(first):
        return "logic"
    # The first line may be a lone word or a title, or may itself be what is broken.
    for name, test in (
        ("amr", LOOKS_LIKE_AMR.match),
        ("brackets", _BRACKETED.match),
        ("conllu", _is_conllu),
        ("jsonl", re.compile(r'\s*\{"').match),
    ):
        if any(test(line) for line in content):
            return name
    return "table" if named_table or options.columns or "\t" in first.strip() else "text"
