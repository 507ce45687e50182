"""The parallel files of `stanfordnlp/treelstm`: `.toks`, `.parents`, `.rels`, `.cparents`."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, attempt, join_roots, label_from_text, too_many_nodes
from tf_mtree.formats.source import read_lines
from tf_mtree.trees.structure import NodeError
from tf_mtree.trees.tree import MAX_NODES, Pair, Tree

_SUFFIXES = (".toks", ".parents", ".cparents", ".rels")
_SST_FILES = {
    False: {"parents": "dparents.txt", "relations": "rels.txt", "labels": "dlabels.txt"},
    True: {"parents": "parents.txt", "labels": "labels.txt"},
}
_PARENTS = ("parents.txt", "dparents.txt")
_TOKEN_FILES = ("sents.txt", "sentences.txt", "tokens.txt", "toks.txt")
_ENTRIES = re.compile(r"[^ \t]+")  # SST has no-break spaces inside words.


def _unzipped(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".gz")) if path.name else path


def _existing(path: Path) -> Path:
    zipped = path.with_name(path.name + ".gz")
    return zipped if zipped.exists() and not path.exists() else path


def _has(path: Path) -> bool:
    return _existing(path).exists()


def _token_files(folder: Path) -> list[Path]:
    """A folder's `.toks` files; where it has none, the text files that go with its parents."""
    if tokens := sorted({_unzipped(found) for found in folder.glob("*.toks*")}):
        return tokens
    if any(_has(folder / name) for name in _PARENTS):
        return [folder / name for name in _TOKEN_FILES if _has(folder / name)][:1]
    texts = {_unzipped(found).with_suffix(".txt") for found in folder.glob("*.*parents*")}
    return sorted(filter(_has, texts))


def is_parallel(path: Path) -> bool:
    """Whether this is a folder of parallel files, or one of them."""
    if path.is_dir():
        return bool(_token_files(path)) or any(_has(path / name) for name in _PARENTS)
    plain = _unzipped(path)
    if plain.name in _TOKEN_FILES:
        return plain in _token_files(plain.parent)
    return plain.suffix in _SUFFIXES or plain.name in _PARENTS


def _tokens_of(path: Path) -> Path:
    """The token file that belongs with any one of the files."""
    if path.name in _PARENTS:
        found = _token_files(path.parent)
        return found[0] if len(found) == 1 else path.with_name("sents.toks")
    tokens, text = path.with_suffix(".toks"), path.with_suffix(".txt")
    return text if path.suffix != ".toks" and _has(text) and not _has(tokens) else tokens


def _tree_files(tokens: Path, constituency: bool) -> dict[str, Path]:
    """The files that belong with a token file. Only tokens and parents have to exist."""
    own = {"parents": tokens.with_suffix(".cparents" if constituency else ".parents")}
    if not constituency:
        own["relations"] = tokens.with_suffix(".rels")
    sst = {role: tokens.with_name(name) for role, name in _SST_FILES[constituency].items()}
    is_sst = not _has(own["parents"]) and (tokens.name == "sents.toks" or _has(sst["parents"]))
    files = {"tokens": tokens, **(sst if is_sst else own)}
    return {
        k: _existing(path) for k, path in files.items() if k in ("tokens", "parents") or _has(path)
    }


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
    for place, line in lines.values():
        if len(line) > MAX_NODES and next(
            itertools.islice(_ENTRIES.finditer(line), MAX_NODES, None), None
        ):
            raise too_many_nodes(place)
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
    relations = entries.get("relations")
    if not constituency:
        join_roots(parents, (tokens, ""), (relations, "root"), (labels, None))
    try:
        return Tree(
            tokens,
            parents,
            relations,
            node_labels=labels or None,
            label=labels[parents.index(-1)] if labels and -1 in parents else None,
            source=lines["tokens"][0],
        )
    except NodeError as error:
        raise InputError(error.counted_from(1), place) from None


def read_parallel(path: Path, constituency: bool, encoding: str | None) -> Iterator[Entry]:
    """Yields the trees of one of the files, or the trees or pairs of a folder."""
    if path.is_dir():
        tokens = _token_files(path)
        if len(tokens) != 1 and [found.stem for found in tokens] != ["a", "b"]:
            cause = "a folder must hold one .toks file, or a.toks and b.toks. Name a file instead."
            raise InputError(cause, str(path))
    else:
        path = _unzipped(path)
        tokens = [_tokens_of(path)]
    if path.suffix == ".cparents" or path.name == "parents.txt":
        constituency = True
    elif not constituency and (path.is_dir() or path in tokens):
        dependency, other = (_tree_files(tokens[0], kind)["parents"] for kind in (False, True))
        constituency = other.exists() and not dependency.exists()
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
