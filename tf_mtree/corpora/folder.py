"""What the readers of the built-in corpora have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from tf_mtree.errors import InputError
from tf_mtree.trees.tree import Example

T = TypeVar("T")
SPLITS = ("train", "dev", "test")
Splits = list[list[Example]]  # In that order.


def corpus_folder(data: str | None, name: str, holding: str) -> Path:
    """The `--data` folder, or else the official corpus. `holding` says what belongs in it."""
    if data is None:
        from tf_mtree.corpora.downloads import official_corpus

        return official_corpus(name)
    if not Path(data).is_dir():
        raise InputError(f"this is not a folder. Give one with {holding}.", data)
    return Path(data)


def require_count(items: Sequence[T], count: int, path: Path, other: Path) -> Sequence[T]:
    """Refuses a file that is not as long as the one it goes with."""
    if len(items) != count:
        cause = f"it has {len(items):,} entries but {other} has {count:,}. Is one cut off?"
        raise InputError(cause, str(path))
    return items
