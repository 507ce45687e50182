"""Whether the clients of an export's last version can use a new one.

They go on building requests from the last version's notes. So every field of its `Reading` and
its `Shaping` is compared, but for those that are declared with `shapes_requests=False`.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.exporting import versions
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.formats.values.spelling import Spelling
from tf_mtree.tasks.description import Description

# Where one version has no value for these, it never had a use for one.
_IF_BOTH_HAVE = ("parser", "parser_version", "columns", "variables", "task", "structure")


def check_compatible(folder: Path, notes: Mapping[str, Any]) -> None:
    """Refuses a version with these notes if it would break the clients of the folder's last."""
    if (last := versions.latest_version(folder)) is None:
        return
    before = versions.read_notes(last) if (last / versions.NOTES).exists() else {}
    if difference := next(_differences(before, notes), None):
        cause = f"{difference}. A server would pick that up at once, with the old clients."
        raise InputError(f"{cause} Give another --out, or --force.", str(last))


def _differences(before: Mapping[str, Any], notes: Mapping[str, Any]) -> Iterator[str]:
    for key in ("inputs", "labels", "outputs"):
        if before.get(key) != notes[key]:
            yield f"its {key} differ from the new version's"
    old, new = Reading.from_json(before["reading"]), Reading.from_json(notes["reading"])
    old_options, new_options = _options(old, before["run"]), _options(new, notes["run"])
    if old.any_columns and new.any_columns:
        old_options["columns"] = ()  # One usual name stands in for another.
    for name in old_options | new_options:
        was, now = old_options.get(name) or None, new_options.get(name) or None
        if was != now and (name not in _IF_BOTH_HAVE or (was and now)):
            yield _change(name, old_options.get(name), new_options.get(name))
    for name in sorted(old.grammars.keys() & new.grammars.keys()):
        if old.grammars[name] != new.grammars[name]:
            yield _change(f"grammar for {name}", old.grammars[name], new.grammars[name])
    yield from _spelling_differences(old, new)
    # A client sends only the fields that its own version reads. Nested JSON is excepted, since
    # any larger sample of it has a few rare keys more.
    if before["run"] and notes["run"] and not (new.children or (new.takes_json and old.fields)):
        for name in sorted({*notes["run"].get("fields", ())} - {*before["run"].get("fields", ())}):
            yield f"it does not read the field {name!r}, and the new version does"


def _change(what: str, old: Any, new: Any) -> str:
    return f"its {what} is {old!r}, and the new version's is {new!r}"


def _relevant(options: Any) -> dict[str, Any]:
    """The values of a dataclass, without those that cannot change a request."""
    fields = dataclasses.fields(options)
    return {
        f.name: getattr(options, f.name) for f in fields if f.metadata.get("shapes_requests", True)
    }


def _options(reading: Reading, run: Mapping[str, Any] | None) -> dict[str, Any]:
    """A version's options for reading and shaping, written so that equal ones compare equal."""
    options = _relevant(reading)
    for name in ("any_columns", "grammars", "fields"):  # `_differences` has a rule for each.
        del options[name]
    parser = reading.text_parser
    # A model's folder may move. Its version, or its revision, says whether it is the same.
    options["parser"] = parser and parser.get_config() | {"model_dir": None}
    options["encoder"] = bool(reading.encoder)
    options["hidden"] = reading.hidden_part
    return options | (_relevant(Description.from_json(run).shaping) if run else {})


def _spelling_differences(old: Reading, new: Reading) -> Iterator[str]:
    """Names the fields whose values the two versions' clients would write in different ways."""
    if old.fields is None or new.fields is None:  # The clients of one send values as they stand.
        for name, spelling in (old.fields or new.fields or {}).items():
            as_they_stand = _relevant(Spelling(spelling.kind))
            if spelling.decimal == "," or _relevant(spelling) != as_they_stand:
                yield f"only one of it and the new version rewrites the values of {name!r}"
        return
    for name in sorted(old.fields.keys() & new.fields.keys()):
        was, now = _relevant(old.fields[name]), _relevant(new.fields[name])
        for trait in (trait for trait in was if was[trait] != now[trait]):
            yield _change(f"{trait} for the field {name!r}", was[trait], now[trait])
