"""Groups of near-duplicates, and the check of a change in CI.

A count of each function's words stands in for the model, so that the right answers are known.
"""

import json
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY
from tf_mtree.cli.matches import match_report
from tf_mtree.retrieval.groups import grouped
from tf_mtree.retrieval.searcher import Searcher
from tf_mtree.runs.run import in_chunks
from tf_mtree.tasks.files import taken

pytestmark = pytest.mark.slow


def function(name, topic, lines=20, other=0):
    """Functions on one topic are copies, but for their `other` lines."""
    calls = [f"{topic if n >= other else name}_step{n}(x)" for n in range(lines)]
    return "\n    ".join([f"def {name}(x):", *calls]) + "\n"


def write(path, *functions):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(functions), encoding="utf-8")


def counts(trees):
    vectors = np.zeros((len(trees), 4096))
    for vector, tree in zip(vectors, trees, strict=True):
        vector[[zlib.crc32(token.encode()) % 4096 for token in tree.tokens if "_step" in token]] = 1
    return vectors


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    write(folder / "a.py", *(function(f"f{n}", f"t{n}", 3) for n in range(20)))
    options = {"functions": True, "copies": True, "drop": "gen/*", "epochs": 1, "settings": TINY}
    mt.train("similarity", folder / "run", train=folder / "a.py", **options)
    return folder / "run"


@pytest.fixture
def nearest(trained, mtree, tmp_path, monkeypatch):
    """Enters a repository whose library is saved. Returns a command that gives groups' names."""

    def searcher(run):
        return Searcher(lambda given: in_chunks(taken(run.reading, given)), counts, lambda: "")

    monkeypatch.setattr(mt.Run, "_searcher", searcher)
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    monkeypatch.chdir(tmp_path / "repo")
    write("src/a.py", function("load", "load"), function("save", "save"))
    write("src/b.py", function("send", "send", 30), function("store", "save"))
    write("src/c/d.py", function("draw", "draw"), function("get", "get", 2))
    write("src/c/e.py", function("put", "get", 2))
    mtree("embed", trained, ".", "--save", "../main.vectors")

    def nearest(*arguments):
        nearest.groups = [
            json.loads(line)
            for line in mtree("nearest", trained, "--json", *arguments).splitlines()
        ]
        return [
            [m["id"].rpartition("#")[2] + "*" * m.get("new", False) for m in group["members"]]
            for group in nearest.groups
        ]

    return nearest


SAVED = "--among", "../main.vectors"


def test_groups_are_ranked_by_what_they_repeat_and_small_functions_are_left_out(nearest):
    write("f.py", function("post", "send", 30, other=3), function("mail", "send", 30))
    assert nearest(".") == [["post", "mail", "send"], ["save", "store"]]
    members = nearest.groups[0]["members"]
    assert [member["score"] for member in members] == [0.9, 1, 1]
    assert nearest.groups[0]["repeated"] == round(1.9 * members[0]["nodes"])
    assert nearest(".", "--min-nodes", 1)[-1] == ["get", "put"]
    assert nearest("../main.vectors") == [["save", "store"]]


def test_a_path_that_comes_twice_is_no_duplicate_of_itself(nearest):
    paths = "src/a.py", "./src/a.py", Path("src/b.py").absolute(), "src/c", "src/c/d.py"
    assert nearest(*paths) == [["save", "store"]]


@pytest.mark.parametrize("spelt", [str, lambda path: Path(path).absolute()], ids=["rel", "abs"])
def test_an_edited_moved_or_renamed_function_does_not_find_its_earlier_version(nearest, spelt):
    write("src/a.py", "\n" * 9, function("read", "load", other=1), function("draw", "draw"))
    write("src/c/d.py", "VALUE = 1\n")
    Path("src/b.py").rename("src/net.py")  # `git diff --name-only` gives only the new name.
    assert nearest(*map(spelt, ["src/a.py", "src/c/d.py", "src/net.py"]), *SAVED, "--fail") == []


def test_only_new_passes_old_duplicates_and_finds_a_copy_beside_its_original(nearest):
    old = function("load", "load"), function("save", "save", other=1)
    write("src/a.py", *old)
    assert nearest("src/a.py", *SAVED, "--groups") == [["save", "store"]]
    assert nearest("src/a.py", *SAVED, "--only-new", "--fail") == []
    write("src/a.py", function("fetch", "load"), *old, function("paint", "draw", other=2))
    found = nearest("src/a.py", *SAVED, "--only-new")
    assert found == [["fetch*", "load"], ["paint*", "draw"]]


@pytest.mark.parametrize("among", ["../absolute.vectors", "../base"])
def test_the_library_may_be_of_another_checkout(nearest, mtree, trained, tmp_path, among):
    shutil.copytree("src", tmp_path / "base/src")
    mtree("embed", trained, tmp_path / "base", "--save", "../absolute.vectors")
    Path("src/b.py").rename("src/net.py")
    write("src/a.py", function("load", "load", other=1), function("paint", "draw"))
    assert nearest("src/a.py", "src/net.py", "--among", among, "--groups") == [["paint*", "draw"]]


def test_absolute_paths_work_from_another_folder(nearest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert nearest(tmp_path / "repo/src/c/d.py", "--among", "main.vectors", "--fail") == []


def test_another_projects_library_is_searched_whole(nearest, tmp_path, monkeypatch):
    write(tmp_path / "other/x.py", function("paint", "draw"))
    monkeypatch.chdir(tmp_path / "other")
    assert nearest("x.py", *SAVED, "--groups") == [["paint*", "draw"]]


def test_paths_without_functions_are_no_error(nearest, mtree):
    files = {"README.md": "# A", "a.json": "{", "x.go": "package x", "empty.py": "", "bad.py": "("}
    for name, text in (files | {"gen/copy.py": function("paint", "draw")}).items():
        write(name, text)
    paths = [*files, "gen/copy.py", "deleted.py"]
    for some in ([], *([path] for path in paths), paths):
        assert nearest(*some, *SAVED, "--fail") == []
    assert "1 of the paths as deleted or misspelt. The first is deleted.py" in mtree.messages
    assert nearest("empty.py") == nearest("empty.py", *SAVED) == []


def test_a_finding_fails_only_with_the_flag_and_is_printed(nearest, trained, capsys):
    from tf_mtree.cli.main import run

    write("f.py", function("paint", "draw", other=2))
    for flag, status in {"--groups": 0, "--fail": 1}.items():
        assert run(["nearest", str(trained), "f.py", *SAVED, flag]) == status
        assert capsys.readouterr().out == (
            "2 copies repeat about 76 nodes:\n"
            "  0.9000  f.py:1 (paint, 85 nodes)  new\n"
            "  0.9000  src/c/d.py:1 (draw, 85 nodes)\n"
        )


def test_what_would_pass_in_silence_is_refused(nearest, mtree, trained, monkeypatch):
    for message, arguments in {
        "before the change": ["src/a.py", "--among", ".", "--only-new"],
        "Give --among a library": ["src/a.py", "--only-new"],
        "No such file": ["scr", "--fail"],
        "nothing to search": ["--fail"],
        "Leave out --among": ["src", *SAVED, "--pairs"],
        "one of several paths": ["src", "../main.vectors"],
    }.items():
        assert message in mtree("nearest", trained, *arguments, fails=True)
    monkeypatch.chdir("src")
    arguments = "src/a.py", "--among", "../../main.vectors", "--fail"
    assert "Run the command there" in mtree("nearest", trained, *arguments, fails=True)


def test_the_inner_functions_of_copies_are_not_counted_again():
    nodes, depths = np.array([100, 90, 100, 90, 80]), np.array([0, 1, 0, 1, 0])
    links = [(1.0, 1, 3), (0.9, 0, 2), (0.9, 2, 0), (0.85, 0, 3)]
    assert grouped(links, nodes, depths) == [(90, {0: 0.9, 2: 0.9})]
    assert grouped([*links, (1.0, 1, 4)], nodes, depths)[1] == (80, {1: 1, 4: 1})


def test_a_large_group_shows_its_new_members_first():
    members = [{"source": f"f:{n}", "nodes": 9, "score": 1, "new": n == 24} for n in range(25)]
    lines = match_report({"repeated": 216, "members": members}).splitlines()
    assert lines[1] == "  1.0000  f:24 (9 nodes)  new" and "15 more" in lines[-1]
