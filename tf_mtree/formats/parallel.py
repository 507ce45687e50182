"""The parallel files of `stanfordnlp/treelstm`: `.toks`, `.parents`, `.rels`, `.cparents`."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, attempt, label_from_text
from tf_mtree.formats.source import read_lines
from tf_mtree.trees.structure import NodeError
from tf_mtree.trees.tree import Pair, Tree

_SUFFIXES = (".toks", ".parents", ".cparents", ".rels")
_SST_FILES = {
    False: {"parents": "dparents.txt", "relations": "rels.txt", "labels": "dlabels.txt"},
    True: {"parents": "parents.txt", "labels": "labels.txt"},
}
_ENTRIES = re.compile(r"[^ \t]+")  # SST has no-break spaces inside words.


def _unzipped(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".gz")) if path.name else path


def is_parallel(path: Path) -> bool:
    """Whether this is a folder of parallel files, or one of them."""
    plain = _unzipped(path)
    return (
        path.is_dir() or plain.suffix in _SUFFIXES or plain.name in ("parents.txt", "dparents.txt")
    )


def _existing(path: Path) -> Path:
    zipped = path.with_name(path.name + ".gz")
    return zipped if zipped.exists() and not path.exists() else path


def _tree_files(tokens: Path, constituency: bool) -> dict[str, Path]:
    """The files that belong with a `.toks` file. Only tokens and parents have to exist."""
    files = {"parents": tokens.with_suffix(".cparents" if constituency else ".parents")}
    if not constituency:
        files["relations"] = tokens.with_suffix(".rels")
    if tokens.name == "sents.toks" and not _existing(files["parents"]).exists():
        files = {role: tokens.with_name(name) for role, name in _SST_FILES[constituency].items()}
    files = {role: _existing(path) for role, path in {"tokens": tokens, **files}.items()}
    return {k: path for k, path in files.items() if k in ("tokens", "parents") or path.exists()}


def _parallel(files: list[Path], encoding: str | None) -> Iterator[list[tuple[str, str]]]:
    """Yields `(place, line)` from each file in step. Rows that are blank in all are skipped."""
    for row in itertools.zip_longest(*(read_lines(path, encoding) for path in files)):
        filled = [(path, line) for path, line in zip(files, row, strict=True) if line]
        if not (filled := [(path, line) for path, line in filled if line[1].strip()]):
            continue
        longer, (number, _) = filled[0]
        if None in row:
            cause = f"the file ends here, but {longer} goes on. Give both a line for each tree."
            raise InputError(cause, f"{files[row.index(None)]}:{number}")
        yield [(f"{path}:{number}", line[1]) for path, line in zip(files, row, strict=True)]


def _tree(lines: dict[str, tuple[str, str]], constituency: bool) -> Tree:
    entries = {role: _ENTRIES.findall(line) for role, (_, line) in lines.items()}
    place, tokens = lines["parents"][0], entries["tokens"]
    try:
        parents = [int(entry) - 1 for entry in entries["parents"]]
    except ValueError:
        raise InputError("parents must be whole numbers, with 0 for the root.", place) from None
    if constituency and tokens and set(range(len(tokens), len(parents))) == set(parents) - {-1}:
        tokens += [""] * (len(parents) - len(tokens))
    for role, values in entries.items():
        if len(values) != len(parents):
            cause = f"{len(values)} {role} do not fit the {len(parents)} parents at {place}."
            raise InputError(f"{cause} Check that the files line up.", lines[role][0])
    labels = [
        None if entry == "#" else label_from_text(entry) for entry in entries.get("labels", ())
    ]
    try:
        return Tree(
            tokens,
            parents,
            entries.get("relations"),
            node_labels=labels or None,
            label=labels[parents.index(-1)] if labels and -1 in parents else None,
            source=lines["tokens"][0],
        )
    except NodeError as error:
        raise InputError(error.counted_from(1), place) from None


def read_parallel(path: Path, constituency: bool, encoding: str | None) -> Iterator[Entry]:
    """Yields the trees of one of the files, or the trees or pairs of a folder."""
    if path.is_dir():
        tokens = sorted({_unzipped(found) for found in path.glob("*.toks*")})
        if len(tokens) != 1 and [found.name for found in tokens] != ["a.toks", "b.toks"]:
            cause = "a folder must hold one .toks file, or a.toks and b.toks. Name a file instead."
            raise InputError(cause, str(path))
    else:
        path = _unzipped(path)
        constituency = constituency or path.suffix == ".cparents" or path.name == "parents.txt"
        tokens = [
            path.with_name("sents.toks") if path.suffix == ".txt" else path.with_suffix(".toks")
        ]
    sides = [_tree_files(found, constituency) for found in tokens]
    extras = {name: path / name for name in ("sim.txt", "id.txt") if len(sides) == 2}
    groups = [*sides, {name: extra for name, extra in extras.items() if extra.exists()}]

    def build(row: list[tuple[str, str]]) -> Entry:
        cells = iter(row)
        *trees, more = ({role: next(cells) for role in group} for group in groups)
        if len(trees) == 1:
            return _tree(trees[0], constituency)
        label, id = (more.get(name, ("", ""))[1].strip() for name in extras)
        a, b = (_tree(lines, constituency) for lines in trees)
        return Pair(a, b, label_from_text(label), id or None, a.source)

    for row in _parallel([file for group in groups for file in group.values()], encoding):
        yield attempt(row[0][0], build, row)
