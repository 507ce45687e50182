"""Which version an export becomes, and when it needs `--force`."""

import dataclasses
import json
import shutil

import pytest

import tf_mtree as mt
from tests.samples import TINY, sentences
from tf_mtree.exporting import compatibility, versions, warmup
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.description import Description

WORDS = {"name": "words"}
FIELDS = {"time": {"kind": "number", "unit": "ms"}, "zip": {"kind": "category"}}
READING = {"parser": WORDS, "parser_version": "1", "columns": ["text"], "any_columns": True}
READING |= {"fields": FIELDS, "grammars": {"c": "1"}, "encoder": "/a", "encoder_revision": "1"}


def notes_of(settings=None, structure="dependency", binarize=False, **options):
    reading = Reading.from_json(READING | options)
    fields = dict.fromkeys(reading.fields or FIELDS, "number")
    run = Description(
        "classify", structure, binarize, Settings(**settings or {}), fields=fields
    ).to_json()
    del run["target"]
    notes = dict.fromkeys(("inputs", "labels", "outputs"))
    return notes | {
        "format_version": run["format_version"],
        "run": run,
        "reading": reading.to_json(),
    }


def refusal(folder, old, new):
    (path := folder / "1" / versions.NOTES).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(old))
    try:
        compatibility.check_compatible(folder, new)
    except mt.InputError as error:
        assert "--force" in error.cause
        return error.cause
    return None


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"parser": {"name": "spacy:en_core_web_sm"}}, "its parser is"),
        ({"parser": WORDS | {"pretokenized": True}}, "its parser is"),
        ({"parser_version": "2"}, "its parser_version is '1', and the new version's is '2'"),
        ({"columns": ["title"], "any_columns": False}, "columns"),
        ({"hidden": "relations"}, "hidden"),
        ({"grammars": {"c": "2"}}, "grammar for c"),
        ({"encoder_revision": "2"}, "encoder_revision"),
        ({"encoder_prefix": "query: "}, "encoder_prefix"),
        ({"number_fields": False}, "number_fields"),
        ({"children": "Plans"}, "children"),
        ({"drop": ["Actual *"]}, "drop"),
        ({"transforms": ["contract_chains"]}, "transforms"),
        (
            {"fields": FIELDS | {"time": {"kind": "number", "unit": "s"}}},
            "unit for the field 'time'",
        ),
        ({"fields": FIELDS | {"zip": {"kind": "number"}}}, "kind for the field 'zip'"),
        ({"fields": FIELDS | {"rows": {"kind": "number"}}}, "does not read the field 'rows'"),
        ({"fields": None}, "rewrites the values of 'time'"),
        ({"settings": {"abstract_code": True}}, "its abstract_code is False"),
        ({"settings": {"read_tags": True}}, "read_tags"),
        ({"structure": "sequence"}, "structure"),
        ({"binarize": True}, "binarize"),
    ],
)
def test_a_version_whose_requests_differ_is_refused(tmp_path, change, named):
    assert named in refusal(tmp_path, notes_of(), notes_of(**change))


@pytest.mark.parametrize(
    "change",
    [
        {"columns": ["sentence"], "encoding": "cp1252", "label_column": "topic"},
        {"parser": WORDS | {"language": "en"}},
        {"parser_version": None, "functions": False},
        {"grammars": {"c": "1", "go": "1"}},
        {"encoder": "/moved"},
        {"fields": {"time": FIELDS["time"] | {"strings": ["k.A."], "decimal": ","}}},
        {"fields": FIELDS | {"rare": {"kind": "number"}}, "takes_json": True},
        {"settings": {"units": 3, "epochs": 1}},
    ],
)
def test_what_cannot_harm_the_old_clients_needs_no_force(tmp_path, change):
    assert refusal(tmp_path, notes_of(), notes_of(**change)) is None


def test_plain_values_fit_clients_that_send_them_as_they_stand(tmp_path):
    plain = {"time": {"kind": "number", "decimal": "."}}
    assert refusal(tmp_path, notes_of(fields=None), notes_of(fields=plain)) is None


def test_a_new_option_of_reading_is_compared_with_no_further_code(tmp_path, monkeypatch):
    later = dataclasses.make_dataclass(
        "Later", [("stem", bool, False)], bases=(Reading,), frozen=True
    )
    monkeypatch.setattr(compatibility, "Reading", later)
    new = notes_of()
    new["reading"]["stem"] = True
    assert "its stem is False" in refusal(tmp_path, notes_of(), new)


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
