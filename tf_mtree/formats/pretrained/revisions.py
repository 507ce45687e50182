"""Which exact model a name stands for: a commit on the hub, or a digest of a folder's files."""

import hashlib
import importlib.util
import re
from pathlib import Path

from tf_mtree.errors import InputError

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_MODEL_FILES = (".json", ".txt", ".model", ".safetensors", ".bin")


def require_libraries() -> None:
    """Without importing them, which takes seconds."""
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
    import huggingface_hub

    try:
        return name, huggingface_hub.resolve_revision(name, revision=revision).resolved
    except Exception as error:  # The hub's client passes on those of its HTTP library too.
        raise InputError(
            f"this is no folder, and the Hugging Face hub did not give it ({reason_of(error)}). "
            "Check the name and the network, or give the folder of a saved model.",
            name,
        ) from None


def _digest(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        cause = "there is no config.json. Give a folder that `save_pretrained` wrote."
        raise InputError(cause, str(folder))
    digest = hashlib.sha256()
    for path in sorted(p for p in folder.iterdir() if p.suffix in _MODEL_FILES and p.is_file()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]
