"""What the scripts that store a release's samples have in common."""

import contextlib
import json
import tarfile
import tempfile
import zipfile
from pathlib import Path

import tf_mtree as mt

HERE = Path(__file__).resolve().parent


def serving_signatures(loaded):
    """The keys, types and shapes that a loaded export takes and gives."""
    return {
        name: [
            {key: [spec.dtype.name, *spec.shape] for key, spec in specs.items()}
            for specs in (function.structured_input_signature[1], function.structured_outputs)
        ]
        for name, function in loaded.signatures.items()
    }


def make_portable(folder):
    """A run's JSON files hold absolute paths, and its logs' names hold the host's."""
    for path in folder.rglob("*.json*"):
        text = path.read_text(encoding="utf-8")
        path.write_text(text.replace(f"{Path.cwd()}/", ""), encoding="utf-8")
    for number, events in enumerate(sorted(folder.glob("**/logs/*"))):
        events.rename(events.with_name(f"events.out.tfevents.{number}.v2"))


def _check_names_no_machine(folder):
    marks = [str(folder), str(Path(mt.__file__).parents[1]), "site-packages"]
    for path in filter(Path.is_file, folder.rglob("*")):
        contents = [str(path.relative_to(folder)).encode(), path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents += map(archive.read, archive.namelist())
        for mark in marks:
            assert not any(mark.encode() in content for content in contents), (path, mark)


def _anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


@contextlib.contextmanager
def archiving(release):
    """Works in a new folder that becomes the archive. The dict becomes its `expected.json`."""
    assert HERE not in Path(mt.__file__).parents[1].glob("tests/*"), f"Run {release}'s own code."
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        expected = {}
        yield expected
        Path("expected.json").write_text(json.dumps(expected), encoding="utf-8")
        _check_names_no_machine(Path.cwd())
        with tarfile.open(HERE / f"{release}.tar.xz", "w:xz") as archive:
            archive.add(".", filter=_anonymous)
