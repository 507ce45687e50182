"""Lists the files of a folder that git does not ignore."""

import os
import subprocess
import tempfile
import unicodedata
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.formats.code.languages import is_source
from tf_mtree.formats.folders import listed

# A repository's config can name programs: a file monitor, and those that fetch a missing object.
# The option turns off the first, and an empty list of protocols the others.
_LS_FILES = ["-c", "core.fsmonitor=", "ls-files", "-z", "--others", "--exclude-standard"]
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}


class Listing(NamedTuple):
    """A folder's files, sorted. Hidden files are in none of the lists."""

    files: list[Path]
    ignored: list[Path]  # A folder counts as one, and is not entered.
    links: list[Path]  # Those that would give files twice.
    failures: list[InputError]  # Where git could not answer, `files` may hold ignored ones.


def _git(folder: Path, *arguments: str) -> str:
    # Inside a hook, variables such as GIT_DIR point to another repository.
    own = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k.startswith("GIT_CONFIG")}
    command = ["git", "-C", str(folder), *arguments]
    done = subprocess.run(command, input=b"", capture_output=True, env=own | _ENVIRONMENT)
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise InputError(f"git cannot tell which files to ignore. It says: {said}", str(folder))
    return os.fsdecode(done.stdout)


def _ls_files(folder: Path, *options: str) -> list[str]:
    """The paths that git tracks or would add. `FOLDER/.` stands for a folder that no rule names."""
    kept = set(_git(folder, *options, *_LS_FILES, "--cached").split("\0"))
    untracked = _git(folder, *options, *_LS_FILES, "--directory").split("\0")
    return [*kept, *(f"{path}." for path in untracked if path.endswith("/") and path not in kept)]


def _kept_by_git(folder: Path) -> list[str]:
    """`_ls_files` of any folder, in a repository or not."""
    try:
        kept = _ls_files(folder)
        # A folder that the user names is read even if the repository round it ignores it.
        if (folder / ".git").exists() or any(map(is_source, kept)):
            return kept
    except InputError as error:
        if "not a git repository" not in error.cause:
            raise
    # An empty repository elsewhere lets git apply the folder's own `.gitignore` files.
    with tempfile.TemporaryDirectory(prefix="mtree-") as empty:
        _git(Path(empty), "init", "--bare", "--template=")
        outside = [f"--git-dir={empty}", "--work-tree=.", "-c", f"core.excludesFile={os.devnull}"]
        return _ls_files(folder, *outside)


def _has_rules(folder: Path) -> bool:
    """Whether git could ignore anything in a folder."""
    real = folder.resolve()
    if any((each / ".git").exists() for each in (real, *real.parents)):
        return True
    return any({".git", ".gitignore"} & {*inner, *files} for _, inner, files in os.walk(folder))


# The names in a folder that git keeps, each with those below it. `None` keeps all.
_Members = dict[str, Any] | None


def _members(folder: Path, failures: list[InputError]) -> _Members:
    """What git keeps of a folder, as nested dicts; `None` if nothing is to be left out."""
    if not _has_rules(folder):
        return None
    try:
        paths = _kept_by_git(folder)
    except OSError as error:
        cause = f"git is needed to tell which files to ignore, and it failed ({error.strerror})."
        failures.append(InputError(f"{cause} Install git.", str(folder)))
        return None
    except InputError as error:
        failures.append(error)
        return None
    members: dict[str, Any] = {}
    for path in filter(None, paths):
        inner = members
        for name in path.rstrip("/").split("/"):
            inner = inner.setdefault(_spelling(name), {})
    return members


def _spelling(name: str) -> str:
    """macOS stores an accent apart from its letter, and git there joins them."""
    return unicodedata.normalize("NFC", name)


def list_folder(top: Path) -> Listing:
    """Walks a folder, follows its links, and lists each file once."""
    home, seen, found = top.resolve(), set(), Listing([], [], [], [])
    pending: deque[tuple[Path, _Members]] = deque([(top, {})])
    while pending:
        path, kept = pending.pop()
        real = path.resolve() if path.exists() else path
        if real in seen or (path != top and home.is_relative_to(real)):
            found.links.append(path)
            continue
        seen.add(real)
        if not path.is_dir():
            found.files.append(path)
            continue
        # git names a link, a submodule or a repository within, and does not look inside.
        if kept == {} or path.is_symlink():
            kept = _members(path, found.failures)
        if kept == {".": {}}:  # Rules name each of its files, as they may those of a corpus.
            found.ignored.extend(file for file in path.rglob("[!.]*") if file.is_file())
            continue
        for member in listed(path):
            if kept is None or _spelling(member.name) in kept:
                # Links come last, so that a file goes by its own name.
                add = pending.appendleft if member.is_symlink() else pending.append
                add((member, kept and kept[_spelling(member.name)]))
            elif not member.is_dir() or any(files for _, _, files in os.walk(member)):
                found.ignored.append(member)
    return Listing(sorted(found.files), sorted(found.ignored), sorted(found.links), found.failures)
