"""Fetches the official archives into the cache, and checks them."""

import hashlib
import http.client
import logging
import shutil
import urllib.request
import zipfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from tf_mtree.cache import cache_folder
from tf_mtree.errors import InputError
from tf_mtree.version import __version__

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30
_CHUNK = 2**20


@dataclass(frozen=True)
class Archive:
    """A zip file. `members` are the files to unpack, and `folder` is where they lie in it."""

    name: str
    url: str
    size: int | None
    sha256: str
    members: tuple[str, ...] = ()
    folder: str = ""


ARCHIVES = {
    "sst": Archive(
        "trainDevTestTrees_PTB.zip",
        "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
        789_539,
        "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
        ("trees/train.txt", "trees/dev.txt", "trees/test.txt"),
    ),
    "sick": Archive(
        "SICK.zip",
        "https://zenodo.org/record/2787612/files/SICK.zip?download=1",
        217_584,
        "da272af924399fc2de4889ed55383e38822c10d16c4a949a89d597d09a0b7912",
        ("SICK.txt",),
    ),
    "snli": Archive(
        "snli_1.0.zip",
        "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
        94_550_081,
        "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
        ("snli_1.0_train.jsonl", "snli_1.0_dev.jsonl", "snli_1.0_test.jsonl"),
        "snli_1.0/",
    ),
    "glove": Archive(
        "glove.840B.300d.zip",
        "https://nlp.stanford.edu/data/glove.840B.300d.zip",
        None,
        "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
    ),
}


def _fault(archive: Archive, path: Path) -> str:
    """What is wrong with a copy; empty if nothing is."""
    if archive.size not in (None, size := path.stat().st_size):
        return f"it has {size:,} bytes, not {archive.size:,}"
    if not zipfile.is_zipfile(path):
        return "it is not a whole zip file"
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    return (
        "" if found == archive.sha256 else f"its SHA-256 checksum is {found}, not {archive.sha256}"
    )


def _download(archive: Archive, target: Path) -> None:
    log.info(f"Downloading {archive.url}")
    # Zenodo asks clients to name themselves.
    request = urllib.request.Request(archive.url, headers={"User-Agent": f"tf-mtree/{__version__}"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        promised, hidden = response.length, None if log.isEnabledFor(logging.INFO) else True
        bar = tqdm(total=promised, unit="B", unit_scale=True, leave=False, disable=hidden)
        with bar, target.open("wb") as file:
            while chunk := response.read(_CHUNK):
                bar.update(file.write(chunk))
                if archive.size and file.tell() > archive.size:
                    raise OSError(f"it has more than {archive.size:,} bytes")
            if promised and file.tell() < promised:
                raise OSError(f"it was cut off after {file.tell():,} of {promised:,} bytes")
    if fault := _fault(archive, target):
        raise OSError(fault)


def fetch(name: str, option: str) -> Path:
    """The checked archive. `option` is how a user gives a local copy of its content instead."""
    archive = ARCHIVES[name]
    path = cache_folder() / "downloads" / archive.name
    partial = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                try:
                    _download(archive, partial)
                    return partial.rename(path)
                finally:
                    partial.unlink(missing_ok=True)
            fault = _fault(archive, path)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"the download failed: {getattr(error, 'reason', error)}. Try again; or fetch "
            f"{archive.url} yourself and put it at this path; or give {option}.",
            str(path),
        ) from None
    if fault:
        raise InputError(f"{fault}. Delete it, and it is fetched from {archive.url}", str(path))
    return path


def official_corpus(name: str) -> Path:
    """A folder with the unpacked files of a corpus."""
    archive, path = ARCHIVES[name], fetch(name, "--data")
    folder = cache_folder() / "corpora" / name
    try:
        with FileLock(path.with_suffix(".lock")), zipfile.ZipFile(path) as packed:
            for member in archive.members:
                entry, target = packed.getinfo(archive.folder + member), folder / member
                # Going by the size also mends a file whose unpacking was interrupted.
                if not (target.exists() and target.stat().st_size == entry.file_size):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with packed.open(entry) as source, target.open("wb") as file:
                        shutil.copyfileobj(source, file)
    except (OSError, KeyError) as error:
        cause = f"it cannot be unpacked into {folder} ({error}). Unpack it, and give --data."
        raise InputError(cause, str(path)) from None
    return folder
