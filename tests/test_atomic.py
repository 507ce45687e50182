"""The one writer."""

import os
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


def test_only_what_dead_processes_left_is_cleared(tmp_path):
    code = (
        "import os, pathlib; from tf_mtree import atomic\n"
        "with atomic.replacing(pathlib.Path('1').resolve()) as partial:\n"
        "    partial.mkdir(); (partial / 'half').touch(); os._exit(0)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=environment) as dead:
        assert dead.wait() == 0 and len(list(tmp_path.iterdir())) == 1
    kept = {f".partial-{os.getpid()}", f".partial-{dead.pid}@elsewhere-0", ".partial-notes"}
    for name in (*kept, f".partial-{dead.pid}", f".partial-{dead.pid}-records"):
        (tmp_path / name).mkdir()
    atomic.clear_abandoned(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == kept


def test_an_address_is_not_taken_for_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trees = [mt.Tree(["a"], [-1])]
    for write in (mt.write, mt.write_records, lambda _, out: mt.train("logic", out)):
        with pytest.raises(mt.InputError, match="ram://a/b: this cannot be written"):
            write(trees, "ram://a/b")
    assert not list(tmp_path.iterdir())
