"""Finds the exact model that a name stands for, on the hub or in a folder, and its files."""

import contextlib
import fnmatch
import hashlib
import importlib.util
import logging
import re
from pathlib import Path

from tf_mtree.errors import InputError

log = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_SMALL_FILES = (".json", ".txt", ".model")  # The config and the tokenizer.
_MODEL_FILES = (*_SMALL_FILES, ".safetensors", ".bin")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # The first kind that is there serves.
_TIMEOUT = 10  # Seconds. The hub's client has its own for downloads, but none for other calls.


def require_libraries() -> None:
    """Checks that transformers and torch are installed. Importing them would take seconds."""
    if not all(map(importlib.util.find_spec, ("transformers", "torch"))):
        raise InputError("an encoder needs transformers and torch: pip install 'tf-mtree[encoder]'")


def reason_of(error: Exception) -> str:
    """The first line of a library's message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


def pinned(name: str, revision: str | None = None) -> tuple[str, str]:
    """The model's name, or its folder's absolute path, and its exact revision.

    On the hub, `revision` is a branch, a tag or a commit, and a commit needs no network. A folder
    is refused unless it has that digest.
    """
    require_libraries()
    if Path(name).is_dir():
        folder = Path(name).resolve()
        if (found := _digest(folder)) != (revision or found):
            raise InputError(
                f"the encoder has the revision {found}, and {revision} is needed. Put back the "
                "files that the model was trained with, or train again.",
                str(folder),
            )
        return str(folder), found
    if not _HUB_NAME.fullmatch(name):
        raise InputError("the encoder's folder is not there. Put it there.", name)
    if revision and _COMMIT.fullmatch(revision):
        return name, revision
    import huggingface_hub as hub

    try:
        hub.model_info(name, revision=revision, timeout=_TIMEOUT)
        # A download notes the branch's commit in the hub's cache, for use without a network.
        return name, Path(hub.hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # The hub's client passes on those of its HTTP library too.
        with contextlib.suppress(OSError, hub.errors.RevisionResolutionError):
            found = hub.resolve_revision(name, revision=revision, local_files_only=True).resolved
            log.warning(f"{name}: the hub failed ({reason_of(error)}). Using its commit {found}.")
            return name, found
        raise _not_given(name, error) from None


def local_folder(name: str, revision: str) -> Path | None:
    """The folder with a pinned model's files, which may be incomplete. It never asks the hub."""
    if Path(name).is_dir():
        return Path(name)
    import huggingface_hub as hub

    config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def downloaded(name: str, revision: str) -> Path:
    """Fetches the files of a pinned model that the hub's cache lacks, and returns their folder."""
    import huggingface_hub as hub

    try:
        listed = hub.model_info(name, revision=revision, timeout=_TIMEOUT).siblings or ()
        files = [file.rfilename for file in listed if "/" not in file.rfilename]
        weights = next(filter(None, (fnmatch.filter(files, kind) for kind in _WEIGHTS)), [])
        # The weights come last, so that a download which was cut off leaves nothing that loads.
        for file in ["config.json", *(f for f in files if f.endswith(_SMALL_FILES)), *weights]:
            path = hub.hf_hub_download(name, file, revision=revision)
    except Exception as error:
        raise _not_given(name, error) from None
    return Path(path).parent


def _not_given(name: str, error: Exception) -> InputError:
    return InputError(
        f"this is no folder, and the Hugging Face hub did not give it ({reason_of(error)}). "
        "Check the name and the network, or give the folder of a saved model.",
        name,
    )


def _digest(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        cause = "there is no config.json. Give a folder that `save_pretrained` wrote."
        raise InputError(cause, str(folder))
    digest = hashlib.sha256()
    for path in sorted(p for p in folder.iterdir() if p.suffix in _MODEL_FILES and p.is_file()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]
