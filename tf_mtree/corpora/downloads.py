"""Fetches the official archives into the cache, and checks them."""

import logging
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pooch

from tf_mtree import atomic
from tf_mtree.cache import cache_folder
from tf_mtree.errors import InputError
from tf_mtree.version import __version__

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Archive:
    """A zip file. `members` are the files to unpack, and `folder` is where they lie in it."""

    name: str
    url: str
    sha256: str
    members: tuple[str, ...] = ()
    folder: str = ""


ARCHIVES = {
    "sst": Archive(
        "trainDevTestTrees_PTB.zip",
        "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
        "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
        ("trees/train.txt", "trees/dev.txt", "trees/test.txt"),
    ),
    "sick": Archive(
        "SICK.zip",
        "https://zenodo.org/record/2787612/files/SICK.zip?download=1",
        "da272af924399fc2de4889ed55383e38822c10d16c4a949a89d597d09a0b7912",
        ("SICK.txt",),
    ),
    "snli": Archive(
        "snli_1.0.zip",
        "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
        "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
        ("snli_1.0_train.jsonl", "snli_1.0_dev.jsonl", "snli_1.0_test.jsonl"),
        "snli_1.0/",
    ),
    "glove": Archive(
        "glove.840B.300d.zip",
        "https://nlp.stanford.edu/data/glove.840B.300d.zip",
        "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
    ),
}


def fetch(name: str, option: str) -> Path:
    """The checked archive. `option` is how a user gives a local copy of its content instead."""
    archive, folder = ARCHIVES[name], cache_folder() / "downloads"
    # Zenodo asks clients to name themselves.
    downloader = pooch.HTTPDownloader(
        log.isEnabledFor(logging.INFO), 2**20, headers={"User-Agent": f"tf-mtree/{__version__}"}
    )
    try:
        checksum = f"sha256:{archive.sha256}"
        return Path(pooch.retrieve(archive.url, checksum, archive.name, folder, None, downloader))
    except (OSError, ValueError) as error:
        raise InputError(
            f"the download failed ({error}). Try again; or fetch {archive.url} yourself and put "
            f"it at this path; or give {option}.",
            str(folder / archive.name),
        ) from None


def official_corpus(name: str) -> Path:
    """A folder with the unpacked files of a corpus."""
    archive, path = ARCHIVES[name], fetch(name, "--data")
    folder = cache_folder() / "corpora" / name
    try:
        with zipfile.ZipFile(path) as packed:
            for member in archive.members:
                entry, target = packed.getinfo(archive.folder + member), folder / member
                if not (target.exists() and target.stat().st_size == entry.file_size):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with atomic.replacing(target) as partial:
                        partial.write_bytes(packed.read(entry))
    except (OSError, KeyError) as error:
        cause = f"it cannot be unpacked into {folder} ({error}). Unpack it, and give --data."
        raise InputError(cause, str(path)) from None
    return folder
