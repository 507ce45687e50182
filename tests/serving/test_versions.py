"""Which version an export becomes, and when it needs `--force`."""

import shutil

import pytest

import tf_mtree as mt
from tests.samples import TINY, sentences
from tf_mtree.exporting import versions, warmup


@pytest.mark.slow
def test_an_export_that_is_overtaken_follows_the_other_if_it_fits(tmp_path, monkeypatch):
    model = mt.TreeModel.from_examples(sentences(9), **TINY, cell="bag-of-words")
    first, write = model.export(tmp_path / "out"), warmup.write

    def overtaken(*arguments):
        other = shutil.copytree(first, versions.next_version(first.parent))
        notes = other / versions.NOTES
        notes.write_text(notes.read_text().replace('"pos"', f'"{label}"'))
        write(*arguments)

    monkeypatch.setattr(warmup, "write", overtaken)
    label = "pos"
    assert model.export(first.parent).name == "3"
    label = "other"
    with pytest.raises(mt.InputError, match=r"4: .*labels.*--force"):
        model.export(first.parent)
    assert sorted(path.name for path in first.parent.iterdir()) == [
        *"1234",
        *sorted(versions.CONFIGS),
    ]


def test_a_number_that_is_taken_at_the_last_moment_is_passed_over(tmp_path):
    def before_rename():
        (tmp_path / "1/theirs").mkdir(parents=True, exist_ok=True)

    (tmp_path / "written/ours").mkdir(parents=True)
    assert versions.add_version(tmp_path / "written", before_rename) == tmp_path / "2"
    assert (tmp_path / "1/theirs").exists() and (tmp_path / "2/ours").exists()
