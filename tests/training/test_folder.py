"""Only a run's own files are ever touched, and advice fits its fault."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

import tf_mtree as mt
from tests.samples import TINY, read_json, sentences, write_jsonl
from tf_mtree.runs import draft
from tf_mtree.runs import folder as files

RUN = json.dumps({"format_version": 1, "tf_mtree": "0.1.0", "task": "classify"})
SEARCH = json.dumps({"format_version": 1, "job": {}, "method": "random"})
NEW = json.dumps(json.loads(RUN) | dict.fromkeys(("train", "dev", "test")), indent=2) + "\n"
EVENTS = "events.out.tfevents.1.host.2.0.v2"


def fill(folder, content):
    for name, text in content.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def content_of(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path != folder / ".lock")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in found}


def overwrite(folder, content):
    with files.claimed(folder, resume=False, overwrite=True), draft.taking_over(folder):
        fill(draft.begin(folder, keeps_search=False), content)


@pytest.mark.parametrize("command", ["train", "tune"])
@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--resume"]])
@pytest.mark.parametrize(
    "theirs",
    [
        {"config.json": '{"format_version": 1}', "logs/a.txt": "a", "metrics.json": "{}"},
        {"config.json": "not JSON"},
        {"search/index.html": "a", "predictions.jsonl": "b"},
        {"search/search.json": "{}"},
        {"search": "a file"},
        {"search/search.json": SEARCH, "config.json": "{}"},
    ],
)
def test_someone_elses_folder_is_refused_whatever_the_flags(
    tmp_path, mtree, command, flags, theirs
):
    fill(tmp_path, theirs)
    message = mtree(command, "logic", "--out", tmp_path, *flags, fails=True)
    assert "other files" in message and "--overwrite" not in message and "--resume" not in message
    assert content_of(tmp_path) == theirs and not (tmp_path / ".lock").exists()


def test_overwriting_leaves_all_that_the_search_did_not_write(tmp_path):
    run = {"config.json": RUN, "model.keras": "", "metrics.json": "", f"logs/{EVENTS}": ""}
    ours = run | {"search/search.json": SEARCH, "ranking.svg": ""}
    for trial in ("0123456789ab", "ba9876543210"):
        ours |= {f"search/{trial}/{name}": text for name, text in (run | {".lock": ""}).items()}
        ours[f"search/{trial}.json"] = "{}"
    names = f"notes.md logs/a.txt logs/mine/{EVENTS} search/data.json search/0123456789ab/plot.png"
    theirs = dict.fromkeys([*names.split(), "search/aaaaaaaaaaaa/metrics.json"], "mine")
    fill(tmp_path, ours | theirs)
    overwrite(tmp_path, {"config.json": NEW})
    assert content_of(tmp_path) == theirs | {"config.json": NEW}
    assert not (tmp_path / "search/ba9876543210").exists()


def test_overwriting_a_run_follows_no_link_and_takes_nothing_for_a_search(tmp_path):
    theirs = {f"all-logs/{EVENTS}": "a", "run/ranking.svg": "b", "run/search/0123456789ab.json": ""}
    fill(tmp_path, theirs | {"run/config.json": RUN})
    (tmp_path / "run/logs").symlink_to(tmp_path / "all-logs")
    overwrite(tmp_path / "run", {"config.json": NEW})
    assert content_of(tmp_path) == theirs | {"run/.lock": "", "run/config.json": NEW}


def test_a_kill_at_any_step_of_a_replacement_leaves_one_run_whole(tmp_path, monkeypatch):
    names = ("model.keras", "metrics.json", f"logs/{EVENTS}")
    old = dict.fromkeys((*names, "examples-dev.jsonl"), "old") | {"config.json": RUN}
    new = dict.fromkeys(names, "new") | {"config.json": NEW}

    def killed_at(step, folder):
        steps = itertools.count()

        def mortal(real):
            def call(*arguments, **options):
                if next(steps) >= step:
                    raise SystemExit
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for owner, name in (
                (Path, "unlink"),
                (Path, "rename"),
                (Path, "replace"),
                (shutil, "move"),
            ):
                patch.setattr(owner, name, mortal(getattr(owner, name)))
            try:
                overwrite(folder, new)
            except SystemExit:
                return True
        return False

    found = []
    for step in itertools.count():
        fill(folder := tmp_path / str(step), old)
        if not killed_at(step, folder):
            break
        draft.settle(folder)
        found.append({k: v for k, v in content_of(folder).items() if not k.startswith(".next/")})
    assert found == [old] * found.count(old) + [new] * found.count(new) and old in found
    assert found.count(new) > 10


@pytest.mark.parametrize(
    ("out", "advice"),
    [
        ("nowhere/x.svg", "Make its folder"),
        ("trees.jsonl/x.svg", "Make its folder"),
        ("folder.svg", "Move the folder"),
        ("x" * 300 + ".svg", "shorter name"),
    ],
    ids=lambda text: text[:20],
)
def test_a_picture_that_cannot_be_written_gets_its_own_advice(tmp_path, mtree, out, advice):
    trees = write_jsonl(tmp_path / "trees.jsonl", sentences(1))
    (tmp_path / "folder.svg").mkdir()
    message = mtree("show", trees, "--out", tmp_path / out, fails=True)
    assert advice in message and "--resume" not in message


@pytest.mark.slow
def test_a_real_run_is_mended_and_replaced(tmp_path):
    run, data = tmp_path / "run", write_jsonl(tmp_path / "trees.jsonl", sentences(20))
    options = {"train": data, "test": data, "epochs": 1, **TINY}
    mt.train("classify", run, **options)
    (run / "model.keras").write_bytes((run / "model.keras").read_bytes()[:1000])
    with pytest.raises(mt.InputError, match=r"cut off.*--resume"):
        next(mt.Run(run).predict(sentences(1)))
    mt.train("classify", run, resume=True, **options)
    assert "label" in next(mt.Run(run).predict(sentences(1)))

    config = read_json(run / "config.json")
    del config["settings"]
    (run / "config.json").write_text(json.dumps(config))
    with pytest.raises(mt.InputError, match=r"config is damaged \('settings'\)"):
        mt.train("classify", run, resume=True, **options)
    overwrite(run, {"config.json": NEW})
    assert {path.name for path in run.iterdir()} == {".lock", "config.json"}
