"""Which files of a folder are read: those that git does not ignore."""

import shutil
import subprocess
from pathlib import Path

import pytest

import tf_mtree as mt

FILES = ["a.c", "b.gen.c", "src/c.c", "src/d.gen.c", "src/deep/é f.c", "build/g.c"]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def git(*arguments):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def read(folder="."):
    return {tree.id for tree in mt.read(folder)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "r").mkdir()
    monkeypatch.chdir(tmp_path / "r")
    write(dict.fromkeys(FILES, "int n;"))


@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize(
    ("rules", "ignored"),
    [
        ("*\n!*/\n!*.c", []),
        ("*.gen.c\n!/b.*", ["src/d.gen.c"]),
        ("src/\n!src/c.c", FILES[2:5]),
        ("src/*\n!src/deep", FILES[2:4]),
        ("/*\n!/src\n**/deep/**", [*FILES[:2], *FILES[4:]]),
        ("[[:alpha:]].c", ["a.c", "src/c.c", "build/g.c"]),
    ],
)
def test_the_rules_are_gits(rules, ignored, is_repository):
    write({".gitignore": rules})
    if is_repository:
        git("init")
    assert read() == {*FILES} - {*ignored}
    assert Path(".git").exists() == is_repository


def test_a_tracked_file_is_read_whatever_the_rules_and_a_deleted_one_is_not_missed(monkeypatch):
    git("init")
    git("add", "a.c", "src/d.gen.c", "build")
    write({".gitignore": "*.gen.c\nbuild"})
    Path("a.c").unlink()
    monkeypatch.setenv("GIT_INDEX_FILE", "other")  # As in a hook.
    assert read() == {*FILES[2:]}
    assert read("src") == {"c.c", "d.gen.c", "deep/é f.c"}


def test_a_repository_within_and_a_linked_folder_have_their_own_rules():
    write(
        {
            "src/.gitignore": "*.gen.c",
            "../out/.gitignore": "y.c",
            "../out/x.c": "",
            "../out/y.c": "",
        }
    )
    Path("link").symlink_to("../out")
    git("init", "src")
    expected = {*FILES, "link/x.c"} - {"src/d.gen.c"}
    assert read() == expected
    git("init")
    assert read() == expected


def test_no_program_of_the_repository_is_run():
    git("init")
    write({".gitignore": "build"})
    git("add", ".")
    ran = Path("../ran").resolve()
    git("config", "core.fsmonitor", f"touch {ran} #")
    # Rules that only the index has, in an object that a partial clone would have to fetch.
    git("-c", "core.fsmonitor=", "update-index", "--skip-worktree", ".gitignore")
    blob = git("hash-object", ".gitignore")
    Path(".gitignore").unlink()
    Path(".git/objects", blob[:2], blob[2:]).unlink()
    for key, value in {"url": "..", "promisor": "true", "uploadpack": f"touch {ran} #"}.items():
        git("config", f"remote.origin.{key}", value)
    ran.unlink(missing_ok=True)
    assert {"a.c", "src/c.c"} <= read()
    assert not ran.exists()


def test_git_is_needed_only_for_code_that_it_could_ignore(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert read() == {*FILES}
    write({"src/.gitignore": "*.gen.c"})
    with pytest.raises(mt.InputError, match="Install git"):
        read()
    write({"../data/.gitignore": "", "../data/x/a.mrg": "(A b)"})
    assert read("../data") == {"x/a.mrg"}


def test_a_damaged_repository_is_refused_and_a_copy_of_a_submodule_is_read():
    git("init")
    write({".git/index": "no index" * 9, ".gitignore": "src"})
    with pytest.raises(mt.InputError, match=r"git cannot tell .* index"):
        read()
    shutil.rmtree(".git")
    write({".git": "gitdir: ../.git/modules/r"})
    assert read() == {"a.c", "b.gen.c", "build/g.c"}
