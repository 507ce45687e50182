"""A folder with a subfolder for each class, with files that have no class, or with splits."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from tf_mtree.errors import InputError
from tf_mtree.formats.code.languages import is_source
from tf_mtree.formats.entries import Entry, changed
from tf_mtree.formats.labels import label_of
from tf_mtree.formats.language.parallel import is_parallel
from tf_mtree.formats.options import FileOptions, plain
from tf_mtree.formats.source import PathLike

_CLUTTER = re.compile(
    r"\..*|__pycache__|__MACOSX|Thumbs\.db|desktop\.ini|_SUCCESS|_(common_)?metadata"
)
_SPLIT = re.compile(
    r"(?i)(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)"
    r"|(?P<dev>dev(?:elopment)?|e?val(?:id|idation)?|trial))(?![a-z])"
)
_SHARD = re.compile(r"(?<=\*)(?:[-_.]?\d+)+(?:-of-\d+(?:-[0-9a-f]{16})?)?")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # Where rows without the value go.
_SAMPLE = 100


def listed(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files and the clutter of tools."""
    try:
        return sorted(path for path in folder.iterdir() if not _CLUTTER.fullmatch(path.name))
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.", str(folder)) from None


def is_split(name: str) -> bool:
    """Whether a subfolder is called `train`, `dev`, `test` or the like."""
    return bool(_SPLIT.fullmatch(name))


def _splits_among(inside: list[Path]) -> dict[str, list[Path]] | None:
    files = [path for path in inside if not path.is_dir() and not is_source(path.name)]
    files = [path for path in files if ".toks" in path.suffixes] or files
    for named in (
        {p: _SPLIT.fullmatch(p.name.removeprefix("split=")) for p in inside if p.is_dir()},
        {path: _SPLIT.search(path.name) for path in files},
    ):
        splits: dict[str, list[Path]] = {}
        for path, match in named.items():
            if match:
                splits.setdefault(str(match.lastgroup), []).append(path)
        # `a_train-0.csv` and `a_test-1.csv` are twins, with the pattern `a_*.csv`.
        patterns = [
            {_SHARD.sub("", _SPLIT.sub("*", p.name, 1)) for p in s} for s in splits.values()
        ]
        if "train" not in splits or (len(splits) == 1 and "-of-" not in splits["train"][0].name):
            continue
        if set.intersection(*patterns) or 2 * sum(map(len, splits.values())) >= len(named):
            if mixed := [s for s, p in zip(splits.values(), patterns, strict=True) if len(p) > 1]:
                names = ", ".join(path.name for path in mixed[0][:4])
                cause = f"several files may be one split: {names}. Name the files to read."
                raise InputError(cause, str(inside[0].parent))
            return splits
    return None


def splits_of(folder: PathLike) -> dict[str, list[Path]] | None:
    """The files or subfolders of `"train"`, and of `"dev"` and `"test"` if the folder has them."""
    inside = listed(Path(folder)) if Path(folder).is_dir() else []
    below = [path for path in inside if path.is_dir()]
    below = [path for path in below if len(below) == 1 or path.name == "data"]
    return _splits_among(inside) or (_splits_among(listed(below[0])) if below else None)


def _members(top: Path, warn: Callable[[str], object]) -> Iterator[Path]:
    """The files at any depth, each once. A set of parallel files counts as one."""
    pending, seen, home = [top], set(), top.resolve()
    while pending:
        path = pending.pop()
        real = path.resolve() if path.exists() else path
        if path != top and path.is_symlink():
            # What is left out in its own place, as a hidden or a loose file is, may be linked.
            place = real.relative_to(home).parts if real.is_relative_to(home) else (".",)
            is_hidden = any(map(_CLUTTER.fullmatch, place))
            is_listed = (real.is_dir() or len(place) > 1) and not is_hidden
            if is_listed or real in seen or home.is_relative_to(real):
                warn(f"{path}: Warning: left out this link, which would give files twice.")
                continue
        if not path.is_dir():
            yield path
            continue
        seen.add(real)
        inside = listed(path)
        if len(_splits_among(inside) or ()) > 1:
            cause = "the folder holds splits, not classes. Name one of its files or subfolders."
            raise InputError(cause, str(path))
        tokens = [member for member in inside if ".toks" in member.suffixes]
        if path == top or not is_parallel(path):
            pending += reversed(inside)
        elif len(tokens) > 1 and [t.name.split(".")[0] for t in tokens] != ["a", "b"]:
            yield from tokens
        else:
            yield path


def _from_file(name: str, entries: Iterator[Entry]) -> Iterator[Entry]:
    """A file's examples, with ids that lead back to it. A bad file spoils no other."""
    try:
        for count, entry in enumerate(entries, 1):
            has_id = isinstance(entry, InputError) or entry.id is not None
            yield entry if has_id else changed(entry, id=name if count == 1 else f"{name}#{count}")
    except InputError as error:
        yield error


def read_folder(
    top: Path, options: FileOptions, read_file: Callable[[Path, FileOptions], Iterator[Entry]]
) -> Iterator[Entry]:
    """Yields the examples in the order of their files' names."""
    members = list(_members(top, options.warn))
    if len(splits := splits_of(top) or {}) == 1:
        members = splits["train"]
    if not members:
        raise InputError("the folder is empty. Give it a subfolder of files per class.", str(top))
    loose = {path for path in members if path.parent == top and not path.is_dir()}
    if 0 < len(loose) < len(members):
        members = [path for path in members if path not in loose]
        options.warn(
            f"{top}: Warning: left out {len(loose):,} of the files, such as {min(loose).name}, "
            "which lie in no subfolder."
        )
    named = options.chosen_label
    sources: dict[str, Path] = {}  # A file with labels of its own, and one with its folder's.
    for path in members:
        parts = path.relative_to(top).parts
        # Parquet keeps the column that it is partitioned by in folders' names: `year=2020`.
        columns = {plain(k): unquote(v) for k, _, v in (p.partition("=") for p in parts[:-1]) if v}
        given = columns.get(plain(named or "label"))
        own = replace(options, any_json=True, found={})
        own = replace(own, label_column=None) if given else own
        entries = _from_file("/".join(parts), read_file(path, own))
        first = list(itertools.islice(entries, _SAMPLE))
        own.found.pop("grammars", None)  # The other files need not be code.
        options.found.update(own.found | ({"label_column": named} if given else {}))
        labels = {str(x) for e in first if (x := getattr(e, "label", None)) is not None}
        if not (given or named or columns or splits or path in loose):
            if own.found.get("label_column") and labels - {parts[0]}:
                sources["own"] = path
            elif not labels:
                given = None if own.found.get("label_column") else parts[0]
                if given and not all(isinstance(entry, InputError) for entry in first):
                    sources["folder"] = path
        if len(sources) == 2:
            cause = f"it has no labels, where {sources['own']} has its own."
            raise InputError(f"{cause} Label all files or none.", str(sources["folder"]))
        label = None if given == _NO_PARTITION else label_of(given, own)
        for entry in itertools.chain(first, entries):
            yield changed(entry, label=label) if given else entry
