"""Tells a file's format from its name, or else from most of its first lines."""

import itertools
import re
from collections.abc import Sequence

from tf_mtree.errors import InputError
from tf_mtree.formats.code.languages import is_source
from tf_mtree.formats.language.amr import LOOKS_LIKE_AMR
from tf_mtree.formats.language.brackets import is_one_tree
from tf_mtree.formats.language.cleaning import LISP_FILES, MARKUP, cleaned, is_comment
from tf_mtree.formats.language.dialects import is_conll
from tf_mtree.formats.language.logic import LOOKS_LIKE_LOGIC
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.source import Line, suffix_of
from tf_mtree.formats.tables.header import Header, find_header, has_label
from tf_mtree.formats.tables.rows import cells_of
from tf_mtree.trees.foreign import other_notation

_SUFFIXES = {
    "conllu": ".conllu .conllup .conllx .conll",
    "brackets": " ".join([".mrg .ptb .dis", *LISP_FILES]),
    "amr": ".amr .penman",
    "jsonl": ".json .jsonl .ndjson",
    "table": ".csv .tsv",
    "parquet": ".parquet",
    "python": ".py .pyi .pyw",
    "swc": ".swc",
    "xml": ".xml .html .htm .xhtml",
}
_BY_SUFFIX = {suffix: name for name, listed in _SUFFIXES.items() for suffix in listed.split()}
_SEEN = 100_000  # Characters of a line.
_WRITTEN = re.compile(rb'\{"(?:id|tokens|a)": .*"(?:tokens|parents)": \[|\{"tokens": \[')
_TREEBANK = re.compile(rb"(?i:<(?:S|seg|segment)\b[^<>]*>)\s*\(\s*\(?[A-Z][-\w]*\s*\(")
_NESTED = re.compile(r"\s*\((?:[^\s()]*\s*\(|[^\s()]+\s*/|\d\s)")
_OPENS_JSON = re.compile(r'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[\[{"]|\]?\s*$|-?[\d.]+\s*(?:,|\]\s*$)))')
_IN_JSON = re.compile(r'\s*(?:["\]}]|[-\w.+]+,?\s*$)')


def named_format(name: str, start: bytes) -> str | None:
    """The format that a file's name gives, or the signature that it starts with."""
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if _WRITTEN.match(start):  # `write` takes any name.
        return "jsonl"
    declared = "xml" if start.removeprefix(b"\xef\xbb\xbf").startswith(b"<?xml") else None
    format = _BY_SUFFIX.get(suffix_of(name), declared or ("code" if is_source(name) else None))
    return "brackets" if format == "xml" and _TREEBANK.search(start) else format


def _most(flags: Sequence[object]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def _is_content(line: str) -> bool:
    """Whether a line is neither blank nor a comment, as `#tag` and logic's `#` are not."""
    if line.lstrip().startswith("#"):
        return bool(LOOKS_LIKE_LOGIC.match(line) or re.match(r"#\w[^=]*$", line))
    return bool(line.strip()) and not is_comment(line)


def _bracket_format(head: Sequence[Line], options: FileOptions) -> str | None:
    """`(+ 4 7)` is a tree among trees, and `( sigh )` is a sentence among sentences."""
    texts = [line for _, line in head]
    trees: list[str] = []  # What starts with a bracket, with the lines that continue it.
    others: list[str] = []
    depth = 0
    for _, line in cleaned(head, options.name, texts, bool(MARKUP.match(texts[0]))):
        goes_on = line[:1].isspace() or line.rstrip().endswith(")")
        if depth > 0 and goes_on and line[0] != "(":
            trees[-1] += f"\n{line}"
        elif line.lstrip().lstrip("[").startswith("("):
            trees.append(line.lstrip())
            depth = 0
        else:
            others += [line] if line.strip() else []
            continue
        depth += line.count("(") - line.count(")")
    # The end of a long tree is out of sight, and no sentence is so long.
    long = [tree for tree in trees if len(tree) > _SEEN // 2 or tree.count("\n") > 50]
    sure = [tree for tree in trees if tree in long or _NESTED.match(tree) or other_notation(tree)]
    # What was sentences in training stays so, unless it is clearly more than an aside.
    flat = [tree for tree in trees if tree not in sure and not options.reading.raw_text]
    likely = sure + [tree for tree in flat if is_one_tree(tree.rstrip(), several=True)]
    votes = sum(tree.count("\n") + 1 for tree in likely)
    # Among clear trees, a lone word is a tree too, and a `#` starts a comment.
    is_clear = bool(sure) or texts[0].startswith("( ")
    words = sum(len(line.split()) == 1 for line in others if _is_content(line))
    against = sum(_is_content(line) or not (is_clear or "=" in line) for line in others)
    against += len(trees) - len(likely) - (words if is_clear and words <= 2 * votes else 0)
    if votes + bool(sure) / 2 <= against:
        return None
    return "amr" if _most([LOOKS_LIKE_AMR.match(tree) for tree in trees]) else "brackets"


def _is_xml(content: list[str]) -> bool:
    """One element over all the lines, which `<s> A sentence </s>` on each of them is not."""
    root = re.match(r"\s*<(!DOCTYPE|!doctype|\?xml|[^\W\d][\w:.-]*)[\s>/]", content[0])
    if not root:
        return False
    inside, end, rest = content[0].partition(f"</{root[1]}>")
    if end and (len(content) > 1 or (rest.strip() and inside.count(f"<{root[1]}") == 1)):
        return False
    is_lone = len(content) == content[0].count("<") == 1
    ends = content[-1].rstrip().endswith("/>" if is_lone else f"</{root[1]}>")
    return ends or root[1][0] in "!?" or (len(content) > 1 and _most([*map(MARKUP.match, content)]))


def _is_table(header: Header, lines: list[str], options: FileOptions) -> bool:
    """Whether most lines are rows under this header. A sentence may have the word `text` too."""
    below = [line for line in lines[header.start :] if line.strip()]
    rows = [cells_of(line, header.delimiter) for line in below]
    if len(header.names) == 1:
        is_first = not "".join(lines[: header.at]).strip() and suffix_of(options.name) != ".txt"
        return is_first or _most([line.startswith(("(", '"', "{", "<")) for line in below])
    is_prose = " " in lines[header.start - 1] and header.delimiter != "\t"
    if is_prose and not has_label(header.names, options) and "(" not in "".join(below[:1])[:2]:
        return False
    # A quoted cell may span lines.
    is_quoted = any(line.count('"') % 2 for line in below) and has_label(header.names, options)
    fits = [len(row) >= len(header.names) or is_quoted for row in rows]
    titles = itertools.takewhile(str.strip, reversed(lines[: header.at]))
    return _most([True, *fits, *(False for _ in titles)]) and (_most(fits) or len(lines) == 1)


def _notation_format(
    head: Sequence[Line], content: list[str], options: FileOptions, is_table: bool
) -> str:
    """The format of a file of SMILES or formulas, whose own brackets are no tree's or JSON's."""
    if not is_table and re.match(r'[\s\[]*(?:\{\s*"|\{?\s*$)|\s*\[\s*"', content[0]):
        return "jsonl"
    header = find_header(head, options)
    has_header = header and header.at is not None
    return "table" if is_table or options.columns or has_header else "text"


def detect_format(head: Sequence[Line], options: FileOptions, is_table: bool) -> str:
    """The format's name. Other formats with columns may be in a file whose name `is_table`."""
    head = [(number, line[:_SEEN]) for number, line in head]
    lines = [line for _, line in head]
    if not (content := list(filter(_is_content, lines))):
        return "text"
    is_code = options.is_code and not is_table and not options.columns
    if options.notation and not is_conll(lines):
        return _notation_format(head, content, options, is_table)
    if not is_code and is_conll(lines):
        return "conllu"
    if not is_code and _most([LOOKS_LIKE_LOGIC.match(line) for line in content]):
        return "logic"  # Before tables, since its variables `a` and `b` look like a header.
    opens = [bool(_OPENS_JSON.match(line)) for line in content]
    inside = [o or (opens[0] and _IN_JSON.match(t)) for o, t in zip(opens, content, strict=True)]
    if not is_table and _most(inside):
        return "jsonl"
    header = find_header(head, options)
    if is_code:  # It may look like any notation, and its lines are no examples.
        is_table = bool(header and header.at == 0 and _is_table(header, lines, options))
        return "table" if is_table else "code"
    if header and header.at is None:
        return "logic" if options.is_logic else "table"
    if header and (is_table or options.columns or _is_table(header, lines, options)):
        return "table"
    if options.is_logic and _most([re.search("[\t,;]", line) for line in content]):
        return "logic"
    if format := _bracket_format(head, options):
        return format
    if is_table or options.columns:
        return "table"
    if not options.reading.raw_text and _is_xml(content):
        return "xml"
    if options.format or options.reading.format == "text":
        return "text"
    causes = [other_notation(line.strip()) for line in content]
    whole = other_notation("\n".join(content).strip(), whole_file=True)
    if cause := whole or (_most(causes) and next(filter(None, causes))):
        place = f"{options.name}:{head[lines.index(content[0])][0]}"
        raise InputError(f"{cause} If it is plain sentences, give --format text.", place)
    return "table" if _most(["\t" in line.strip() for line in content]) else "text"
