"""The files of a folder that git does not ignore."""

import contextlib
import re
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from tf_mtree.formats.folders import listed

# Patterns, and the path from the folder that they belong to down to the one that is being listed.
_Rules = list[tuple[Any, str]]


class Listing(NamedTuple):
    """Hidden files are in none of these."""

    files: list[Path]
    ignored: list[Path]  # A folder counts as one, and is not entered.
    links: list[Path]  # Those that would give files twice.


def _rules(file: Path, below: str = "") -> _Rules:
    if not file.is_file():
        return []
    lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in lines:
        with contextlib.suppress(ValueError, re.error):  # To git, a bad pattern matches nothing.
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return [(GitIgnoreSpec(patterns), below)]


def _is_ignored(name: str, rules: _Rules) -> bool:
    """The nearest file that has a say decides."""
    verdicts = (spec.check_file(below + name).include for spec, below in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _inherited(home: Path) -> _Rules:
    """Those of the repository round a folder, unless they ignore what the user has asked for."""
    root = next((folder for folder in (home, *home.parents) if (folder / ".git").exists()), None)
    if root is None:
        return []

    def way(folder: Path) -> str:
        return "".join(f"{part}/" for part in home.relative_to(folder).parts)

    rules = _rules(root / ".git/info/exclude", way(root))
    for folder in reversed(home.parents):
        rules += _rules(folder / ".gitignore", way(folder)) if folder.is_relative_to(root) else []
    return [] if home != root and _is_ignored("\0", rules) else rules  # No file has that name.


def list_folder(top: Path) -> Listing:
    """In the order of their names, each file once."""
    home, seen, found = top.resolve(), set(), Listing([], [], [])
    pending = deque([(top, _inherited(home))])
    while pending:
        path, rules = pending.pop()
        real = path.resolve() if path.exists() else path
        if real in seen or (path != top and home.is_relative_to(real)):
            found.links.append(path)
            continue
        seen.add(real)
        if not path.is_dir():
            found.files.append(path)
            continue
        rules = rules + _rules(path / ".gitignore")
        for member in listed(path):
            name = f"{member.name}/" if member.is_dir() else member.name
            if _is_ignored(name, rules):
                found.ignored.append(member)
                continue
            # Links come last, so that a file goes by its own name.
            add = pending.appendleft if member.is_symlink() else pending.append
            add((member, [(spec, below + name) for spec, below in rules]))
    return Listing(*map(sorted, found))
