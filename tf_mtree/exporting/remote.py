"""Export folders at an address such as `gs://bucket/model`, which only TensorFlow can reach."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tf_mtree.errors import InputError
from tf_mtree.exporting.versions import CONFIGS, NOTES
from tf_mtree.formats.source import PathLike


def is_remote(folder: PathLike) -> bool:
    """Whether `folder` is an address, and not a local path."""
    return isinstance(folder, str) and bool(re.match(r"[a-z][a-z0-9]+://", folder))


@contextlib.contextmanager
def mirrored(address: str) -> Iterator[Path]:
    """Gives a local folder of the same name, with the configs and the latest version's notes."""
    import tensorflow as tf

    address, gfile = address.rstrip("/"), tf.io.gfile
    with tempfile.TemporaryDirectory() as scratch:
        (local := Path(scratch, address.rpartition("/")[2])).mkdir()
        try:
            names = [n.rstrip("/") for n in gfile.listdir(address)] if gfile.isdir(address) else []
            latest = sorted((n for n in names if n.isascii() and n.isdigit()), key=int)[-1:]
            for name in (*CONFIGS, NOTES, *(f"{version}/{NOTES}" for version in latest)):
                (local / name).parent.mkdir(parents=True, exist_ok=True)
                if gfile.exists(f"{address}/{name}"):
                    gfile.copy(f"{address}/{name}", str(local / name))
            yield local
        except tf.errors.OpError as error:
            cause = f"it cannot be reached ({error.message}). Check the address and your access."
            raise InputError(cause, address) from None


def upload(version: Path, address: str) -> str:
    """Copies a version of a `mirrored` folder to its address, and returns the copy's."""
    import tensorflow as tf

    address, local = address.rstrip("/"), version.parent
    if tf.io.gfile.exists(f"{address}/{version.name}"):
        cause = "another export has added this version meanwhile. Export again."
        raise InputError(cause, f"{address}/{version.name}")
    paths = [*(local / name for name in CONFIGS), *sorted(version.rglob("*"))]
    # An object store cannot rename a folder at once, but a version loads only if it has its graph.
    for path in sorted(filter(Path.is_file, paths), key=lambda p: p.name == "saved_model.pb"):
        target = f"{address}/{path.relative_to(local).as_posix()}"
        tf.io.gfile.makedirs(target.rpartition("/")[0])
        tf.io.gfile.copy(str(path), target, overwrite=True)
    return f"{address}/{version.name}"
