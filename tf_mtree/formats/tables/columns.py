"""Finds the trees, sentences and label among a table's columns or a JSON object's keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, Unparsed, assemble, changed
from tf_mtree.formats.labels import label_of
from tf_mtree.formats.notations.parser import are_smiles, usual_columns
from tf_mtree.formats.options import SMILES, FileOptions, plain
from tf_mtree.formats.tables.cells import TREE_NAME, cell_input, holds_trees

INFERENCE_LABELS = {"entailment", "neutral", "contradiction"}
_STATEMENT = re.compile(r"\w\(|[{=]")


def _pairs(*names: str) -> list[list[str]]:
    return [[name + a, name + b] for name in names for a, b in ("ab", "12")]


# In order of preference.
_TEXTS = [*_pairs("sentence", "text"), ["premise", "hypothesis"], ["question1", "question2"]]
_PARSES = ("binaryparse", "parse", "tree", "amr")
_INPUTS = [
    *_pairs("tree", "parse", "amr"),
    *([a + kind, b + kind] for kind in _PARSES for a, b in [["a", "b"], *_TEXTS]),
    *_TEXTS,
    *([name] for name in ("tree", "parse", "amr", "binaryparse", "parsetree")),
    *([name + kind] for kind in (*_PARSES, "") for name in ("text", "sentence")),
    *usual_columns(SMILES),
    ["a", "b"],
]
_INPUTS.sort(key=lambda names: not names[0].startswith("sentence1") or names[0] == "sentence1")
_CODE = [*_pairs("code", "func", "function"), ["code"], ["func"], ["function"], ["sourcecode"]]
_CLASSES = ["label", "goldlabel", "class", "target", "sentiment"]
_CLASSES += ["entailmentjudgment", "entailmentlabel", "labels", "isduplicate"]
_SCORES = ["score", "relatednessscore", "rating"]
LABEL_NAMES = _CLASSES + _SCORES
ID_NAMES = ["id", "pairid", "idx"]


def usual_inputs(
    header: Sequence[str], is_code: bool = False, notation: str | None = None
) -> list[str]:
    """The columns that their names alone make the input."""
    names = {plain(name): name for name in header}
    choices = (_CODE if is_code else usual_columns(notation) if notation else []) + _INPUTS
    found = (choice for choice in choices if choice[0] in names and choice[-1] in names)
    return [names[name] for name in next(found, [])]


def code_advice(header: Sequence[str], options: FileOptions) -> str:
    """The end of an error, if these names are the usual ones for code and no parser reads it."""
    is_code = not options.is_code and usual_inputs(header, True) != usual_inputs(header)
    return " For source code, give --parser tree-sitter:LANGUAGE." * is_code


@dataclass
class Columns:
    """Positions in a header."""

    header: Sequence[str]
    options: FileOptions
    inputs: list[int]
    label: int | None
    id: int | None
    _trees: list[bool] = field(default_factory=list)
    _dash_is_none: bool = False
    _notation: str | None = None

    @classmethod
    def find(cls, header: Sequence[str], options: FileOptions) -> "Columns | None":
        """Returns `None` if the header names no input."""
        names, reading = [plain(name) for name in header], options.reading

        def first(candidates: Sequence[str | None], exact: bool = False) -> int | None:
            for name in filter(None, candidates):
                if exact and header.count(name) == 1:
                    return header.index(name)
                if names.count(plain(name)) > 1:
                    raise InputError(f"two columns are called {name!r}. Rename one.")
                if plain(name) in names:
                    return names.index(plain(name))
            return None

        wanted = options.wanted_columns
        inputs = [first([name], exact=True) for name in wanted]
        if not options.columns and (not wanted or None in inputs):
            usual = usual_inputs(header, options.is_code, options.notation)
            if usual and wanted and not reading.any_columns and not TREE_NAME.search(usual[0]):
                raise InputError(
                    f"the model was trained on {' and '.join(map(repr, wanted))}, which is not "
                    f"here. Add it, or give --column {usual[0]} to read that instead."
                )
            inputs = [first([name]) for name in usual]
        if not inputs or None in inputs:
            return None
        label = first([options.wanted_label], exact=True)
        if options.label_column and (label is None or label in inputs):
            raise InputError(
                f"there is no column {options.label_column!r} beside the input. "
                f"Give --label-column one of {', '.join(header)}."
            )
        if label is None and not options.chosen_label:
            usual = _SCORES + _CLASSES if options.reading.prefer_scores else LABEL_NAMES
            label = first([name for name in usual if name not in map(plain, wanted)])
        places = [place for place in inputs if place is not None]
        return cls(header, options, places, label, first(ID_NAMES))

    def settle(self, sample: list[list[Any]]) -> None:
        """Learns from the first rows what the cells hold, and notes it among the findings."""
        options, reading = self.options, self.options.reading

        def cells(column: int | None) -> list[Any]:
            return [row[column] for row in sample if column is not None and column < len(row)]

        names = tuple(self.header[i] for i in self.inputs)
        self._trees = [holds_trees(self.header[i], cells(i)) for i in self.inputs]
        # A parser that nobody chose, and that no model has learned from, gives way to the name.
        if are_smiles(names) and options.parser in ("", "stanza") and not reading.raw_text:
            self._notation = SMILES
        if options.notation or self._notation:  # Its brackets are no tree's, unless they are JSON.
            self._trees = [any(str(x).startswith('{"') for x in cells(i)) for i in self.inputs]
        elif options.is_code:  # Code may look like any notation.
            named = (TREE_NAME.search(name) for name in names)
            self._trees = [
                bool(n) and holds_trees("", cells(i))
                for n, i in zip(named, self.inputs, strict=True)
            ]
        if reading.raw_text and [*map(plain, names)] == [*map(plain, reading.columns)]:
            self._trees = [False] * len(names) if len(names) == 1 else self._trees
        is_prose = options.parser.startswith(("stanza", "spacy")) and not reading.looks_like
        if is_prose and (advice := code_advice(names, options)) and not any(self._trees):
            texts = [str(cell) for cell in cells(self.inputs[0])]
            if 2 * sum(bool(_STATEMENT.search(text)) for text in texts) > len(texts):
                cause = f"{names[0]!r} would be parsed as sentences.{advice}"
                raise InputError(cause, options.name)
        label = None if self.label is None else self.header[self.label]
        seen = {str(cell).strip().lower() for cell in cells(self.label)}
        # SNLI's mark for no agreement; elsewhere it is a class, as beside `+`.
        is_gold = plain(label or "") == "goldlabel" and "+" not in seen
        self._dash_is_none = is_gold or bool(seen & INFERENCE_LABELS)
        rest = [name for name in self.header if name not in (*names, label)]
        rivals = usual_inputs(rest, options.is_code, options.notation)
        options.found.update(
            columns=names,
            label_column=label,
            any_columns=not options.columns and (all(self._trees) or not rivals),
            any_label=not options.label_column and {*LABEL_NAMES}.isdisjoint(map(plain, rest)),
        )

    def example(self, row: list[Any], place: str, typed: bool = False, raw: bool = False) -> Entry:
        """A row's example. `typed` values are no mere text, and a `raw` label stays as it is."""
        options, sides = self.options, []
        for column, is_tree in zip(self.inputs, self._trees, strict=True):
            try:
                sides.append(cell_input(row[column], is_tree, options))
            except InputError as error:
                side = f"in {self.header[column]!r}, " if len(self.inputs) > 1 else ""
                raise InputError(side + error.cause) from None
        label, id = (None if i is None else row[i] for i in (self.label, self.id))
        label = label if raw else label_of(label, options, typed)
        label = None if self._dash_is_none and label == "-" else label
        entry = assemble(sides, label, id if typed or id is None else id.strip() or None, place)
        if self._notation and isinstance(entry, Unparsed):
            entry = replace(entry, notation=self._notation)
        # A tree's own label is not the one that was asked for.
        return changed(entry, label=None) if options.chosen_label and label is None else entry
