"""The one writer."""

import errno
import os
import stat
import subprocess
import sys

import pytest

import tf_mtree as mt
from tf_mtree import atomic


def test_a_file_and_its_folder_are_synced_and_a_failure_leaves_the_old(tmp_path, monkeypatch):
    synced, path = [], tmp_path / ("x" * 250)
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    with atomic.replacing(path) as partial:
        partial.write_text("old")
    assert synced == [path.stat().st_ino, tmp_path.stat().st_ino]
    with pytest.raises(KeyError), atomic.replacing(path) as partial:
        partial.write_text("new")
        raise KeyError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def failing_fsync(monkeypatch, code, for_folders):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode) == for_folders:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize(
    ("code", "for_folders"), [(errno.EINVAL, True), (errno.EIO, True), (errno.ENOTSUP, False)]
)
def test_a_drive_that_cannot_sync_is_written_to(tmp_path, monkeypatch, code, for_folders):
    failing_fsync(monkeypatch, code, for_folders)
    with atomic.replacing(tmp_path / "folder") as partial:
        (partial / "inner").mkdir(parents=True)
        (partial / "inner/file").write_text("whole")
    assert (tmp_path / "folder/inner/file").read_text() == "whole"


def test_a_file_that_did_not_reach_the_disk_is_not_published(tmp_path, monkeypatch):
    failing_fsync(monkeypatch, errno.EIO, for_folders=False)
    with pytest.raises(mt.InputError, match="Check the disk"):
        mt.write([mt.Tree(["a"], [-1])], tmp_path / "trees.jsonl")
    assert not list(tmp_path.iterdir())


def test_the_next_write_clears_only_what_dead_processes_left(tmp_path):
    code = (
        "import os, pathlib; from tf_mtree import atomic\n"
        "with atomic.replacing(pathlib.Path('1').resolve()) as partial:\n"
        "    partial.mkdir(); (partial / 'half').touch(); os._exit(0)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=environment) as dead:
        assert dead.wait() == 0 and len(list(tmp_path.iterdir())) == 1
    (left,) = (path.name for path in tmp_path.iterdir())
    alive = left.replace(f"-{dead.pid}@", f"-{os.getpid()}@")
    elsewhere = f".partial-{dead.pid}@00000000-00000000"
    users = [".partial-notes", f".partial-{dead.pid}", f".partial-{dead.pid}-records"]
    for name in (alive, elsewhere, f"{left}.npz"):
        (tmp_path / name).touch()
    for name in (f"{alive}.old", f"{elsewhere}.old", f"{alive}.growing", *users):
        (tmp_path / name).mkdir()
        if name.endswith(".growing"):
            (tmp_path / name / "shard").touch()
        os.utime(tmp_path / name, (0, 0))
    mt.write([mt.Tree(["a"], [-1])], tmp_path / "trees.jsonl")
    kept = {alive, elsewhere, f"{alive}.growing", *users, "trees.jsonl"}
    assert {path.name for path in tmp_path.iterdir()} == kept


def test_an_address_is_not_taken_for_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trees = [mt.Tree(["a"], [-1])]
    for write in (mt.write, mt.write_records, lambda _, out: mt.train("logic", out)):
        with pytest.raises(mt.InputError, match="ram://a/b: this cannot be written"):
            write(trees, "ram://a/b")
    assert not list(tmp_path.iterdir())
