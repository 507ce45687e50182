"""`Reading`: all that turns a user's file into trees, as a run and its export store it."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.code.languages import AST
from tf_mtree.formats.dispatch import checked, entries_of, examples_of
from tf_mtree.formats.documents import swc
from tf_mtree.formats.documents.records import Records
from tf_mtree.formats.entries import Entry, attempt, each_tree
from tf_mtree.formats.notations.mistaken import refuse_notations
from tf_mtree.formats.notations.smiles import ATOM_FIELDS
from tf_mtree.formats.options import (
    ID,
    SMILES,
    FileOptions,
    ReadingOptions,
    option,
    option_names,
    plain,
)
from tf_mtree.formats.parser import TREE_SITTER, Parser
from tf_mtree.formats.pretrained.text_encoder import TextEncoder
from tf_mtree.formats.source import PathLike, Paths, can_reread
from tf_mtree.formats.tables.nodes import are_nodes, read_nodes
from tf_mtree.formats.values.spelling import Spelling, Spellings
from tf_mtree.trees import transforms
from tf_mtree.trees.fields import listed_names
from tf_mtree.trees.node_rows import table_rows
from tf_mtree.trees.tree import Example, Tree, place_of

_TRANSFORMS = [
    *("binarize", "chain", "collapse_unary", "contract_chains"),
    *("drop_extra_edges", "numbers_as_fields", "tags_as_relations"),
]
_HIDDEN = {"deprel": "relations", "upos": "tags"}
# The options that tell of a file, and those that hold for all of a run's files.
FILE_FLAGS = option_names(ReadingOptions, help=True, training=False)
_FOR_ALL_FILES = [*option_names(ReadingOptions, help=False), "label_separator", "kinds"]
_OF_THE_TASK = ("prefer_scores", "constituency", "variables")


@dataclass(frozen=True, kw_only=True)
class Reading(ReadingOptions):
    """The user's options, and what was then found out about the training data.

    >>> reading = Reading(columns=("title",), parser={"name": "words"})
    >>> [tree.words for tree in reading.examples(["So good", {"title": "Dull", "text": "No"}])]
    [['So', 'good'], ['Dull']]

    Attributes:
        prefer_scores: Whether a `score` column is the label even if there is a class column.
        constituency: Whether parallel files give their constituency parents.
        variables: Those of the logic formulas that unlabelled lines hold.
        parser: What `Parser.get_config` gives.
        parser_version: Of the parser's model. With any other, raw text is refused.
        grammars: The version of each that source files were parsed with.
        looks_like: The format that the training file's name and content suggested. A file that
            suggests the same is read in the same format.
        any_columns: Whether nobody chose the input's columns, and they had no rival. Another
            usual name may then stand in.
        any_label: Likewise for the label's column.
        raw_text: Whether the inputs were sentences.
        takes_json: Whether any input was nested JSON; `None` if that is not known.
        hidden: `"tags"` or `"relations"`, if they were the labels.
        fields: How each field is spelt. With `None`, readers respell numbers file by file.
        needs_fields: Whether every training tree had one of them on its nodes.
        transforms: Names of functions in `tf_mtree.transforms`, which each tree goes through.
    """

    prefer_scores: bool = option(False, shapes_requests=False)
    constituency: bool = False
    variables: tuple[str, ...] | None = None
    parser: Mapping[str, Any] | None = None
    parser_version: str | None = None
    grammars: Mapping[str, str | None] = field(default_factory=dict)
    looks_like: str | None = option(None, shapes_requests=False)
    any_columns: bool = False
    any_label: bool = option(False, shapes_requests=False)
    raw_text: bool = option(False, shapes_requests=False)
    takes_json: bool | None = option(None, shapes_requests=False)
    hidden: str | None = None
    fields: Mapping[str, Spelling] | None = None
    needs_fields: bool = option(False, shapes_requests=False)
    transforms: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "transforms", listed_names(self.transforms))
        if self.variables is not None:
            object.__setattr__(self, "variables", listed_names(self.variables))
        if unknown := [name for name in self.transforms if name not in _TRANSFORMS]:
            raise InputError(f"there is no transform {unknown[0]!r}. Use one of {_TRANSFORMS}.")

    def to_json(self) -> dict[str, Any]:
        """Returns the reading as the plain values that `from_json` takes back."""
        return json.loads(json.dumps(dataclasses.asdict(self)))

    @classmethod
    def from_json(cls, config: Mapping[str, Any]) -> "Reading":
        """Refuses an option that it does not know, since the trees might differ without it."""
        if unknown := sorted(config.keys() - option_names(cls)):
            raise InputError(f"the reading has the option {unknown[0]!r}. Upgrade tf-mtree.")
        fields = config.get("fields")
        fields = fields and {name: Spelling(**stored) for name, stored in fields.items()}
        return cls(**{**config, "fields": fields})

    @property
    def field_kinds(self) -> dict[str, str]:
        """The kind that training settled for each field."""
        return {name: spelling.kind for name, spelling in (self.fields or {}).items()}

    @property
    def left_out(self) -> frozenset[str]:
        """The fields that are ids, and are taken out of every tree."""
        return frozenset(name for name, kind in self.field_kinds.items() if kind == ID)

    @property
    def reads_molecules(self) -> bool:
        """Whether raw text is SMILES, as it is too for a model that learned from their trees."""
        return (self.parser or {}).get("name") == SMILES

    @property
    def derived_fields(self) -> tuple[str, ...]:
        """The fields that a reader gives every input, and so are no leak, whatever they tell."""
        is_traced = {*swc.POSITION, *swc.STEP} <= self.field_kinds.keys()
        return (*swc.POSITION * is_traced, *(ATOM_FIELDS if self.reads_molecules else ()))

    @functools.cached_property
    def spellings(self) -> Spellings:
        """The object that reads a tree's values as `fields` says."""
        return Spellings(self.fields or {})

    def is_context(self, name: str) -> bool:
        """Whether a field comes from `context`, and so is no node's own."""
        return any(plain(name) == plain(c) or name.startswith(f"{c}.") for c in self.context)

    @functools.cached_property
    def node_fields(self) -> frozenset[str]:
        """The fields that the model reads, and that nodes have of their own."""
        return frozenset(n for n in self.fields or () if not self.is_context(n)) - self.left_out

    @functools.cached_property
    def text_parser(self) -> Parser | None:
        """The parser for raw text, which loads on first use."""
        if self.parser is None:
            return None
        parser = Parser(**self.parser)
        parser.required_version = self.parser_version
        return parser

    @property
    def text_encoder(self) -> TextEncoder | None:
        """The encoder that gives the words of shaped trees their vectors."""
        if not self.encoder:
            return None
        return TextEncoder(self.encoder, self.encoder_revision or "", self.encoder_prefix)

    def with_parser(self, parser: Parser) -> "Reading":
        """Returns the reading with this parser and, if that has run, its model's version."""
        version = parser.model_version if parser.used else None
        return replace(self, parser=parser.get_config(), parser_version=version)

    def settled(self, path: Paths, *, labels: PathLike | None = None) -> "Reading":
        """Returns the reading with the training file's format and columns. A pipe stays unread."""
        if not can_reread(path):
            return self
        flags = {name: getattr(self, name) for name in FILE_FLAGS}
        options = replace(self.options(**flags), reading=self.without_file(), quiet=True)
        for entry in entries_of(path, options, labels if labels and can_reread(labels) else None):
            if not isinstance(entry, InputError):
                break
        found = dict.fromkeys((*options.found.pop("transforms", ()), *self.transforms))
        reading = replace(self, **options.found, transforms=tuple(found))
        languages = [*(reading.grammars.keys() - {"tsx"} or reading.grammars)]
        if len(languages) == 1 and languages != [AST]:  # Cells and strings are in it too.
            parser = Parser(name=f"{TREE_SITTER}:{languages[0]}")
            return replace(reading, parser=parser.get_config(), parser_version=parser.model_version)
        if reading.raw_text and self.text_parser and not self.parser_version:
            return replace(reading, parser_version=self.text_parser.model_version)
        return reading

    def read(
        self,
        path: Paths,
        *,
        labels: PathLike | None = None,
        on_invalid: Callable[[InputError], object] | None = None,
        **flags: Any,
    ) -> Iterator[Example]:
        """`tf_mtree.read`, whose keywords win over this reading unless they are `None`."""
        parser = flags.pop("parser", None) or self.text_parser
        entries = entries_of(path, options := self.options(parser, **flags), labels)
        return self._accepted(examples_of(entries, options, parser, on_invalid), on_invalid)

    def entries(self, path: Paths) -> Iterator[Entry]:
        """What the readers make of a file that has this reading's columns, with no text parsed."""
        return entries_of(path, self.options(**{name: getattr(self, name) for name in FILE_FLAGS}))

    def examples(self, items: Iterable[Any], *, parser: Parser | None = None) -> list[Example]:
        """Reads trees, pairs, strings, tuples of two, and rows like the training file's.

        Rows are dicts, or a pandas or pyarrow table.
        """
        records = Records([], options := self.options(parser))
        if self.nodes and isinstance(items, Mapping) and isinstance(items.get(self.nodes[1]), list):
            items = table_rows(items)  # A dict of columns.
        given = [items] if isinstance(items, str | Mapping | Example) else list(table_rows(items))
        if are_nodes(given, options):
            rows = (dict(row) if isinstance(row, Mapping) else row for row in given)
            entries = read_nodes(((f"row {n}", row) for n, row in enumerate(rows)), options)
        else:
            placed = ((item, f"example {position}") for position, item in enumerate(given))
            entries = (attempt(place, records.item, item, place) for item, place in placed)
        entries = refuse_notations(entries, options)
        examples = examples_of(entries, options, parser or self.text_parser, None)
        return list(self._accepted(examples, None))

    def options(self, parser: Parser | None = None, **flags: Any) -> FileOptions:
        """Builds the readers' `FileOptions` for a file for which these flags were given."""
        if unknown := sorted(flags.keys() - {*FILE_FLAGS, *_FOR_ALL_FILES, *_OF_THE_TASK}):
            raise TypeError(f"there is no option {unknown[0]!r} for reading.")
        given = {name: value for name, value in flags.items() if value is not None}
        of_the_task = {name: given.pop(name) for name in _OF_THE_TASK if name in given}
        given = {name: getattr(self, name) for name in _FOR_ALL_FILES} | given
        parser, grammars = parser or self.text_parser, self.grammars
        if parser and parser.grammar:
            grammars = {parser.grammar: parser.required_version}
        reading = replace(self, **of_the_task) if of_the_task else self
        name = parser.name if parser else ""
        options = checked(FileOptions(reading=reading, parser=name, grammars=grammars, **given))
        if self.fields is not None and options.kinds not in ({}, self.kinds):
            raise InputError("training has settled each field's kind. Leave --kind out.")
        return options

    def without_file(self) -> "Reading":
        """Returns the reading without the training file's flags, format and columns."""
        kept = (*_OF_THE_TASK, "fields", "takes_json")
        return Reading(**{name: getattr(self, name) for name in kept})

    @functools.cached_property
    def hidden_part(self) -> str | None:
        """The attribute of a tree that held the labels, if one did."""
        unsettled = _HIDDEN.get(str(self.label_column).lower()) if not self.looks_like else None
        return self.hidden or unsettled

    def with_values(self, tree: Tree) -> Tree:
        """A tree whose fields are read as the training data's were. Every route leads here."""
        if "numbers_as_fields" in self.transforms:
            tree = transforms.numbers_as_fields(tree)
        if not self.fields:
            return tree
        spellings = self.spellings
        return spellings.respelt(spellings.with_keyed_numbers(tree) if self.number_fields else tree)

    def as_input(self, example: Example, is_whole: bool = False) -> Example:
        """Any example as training had its own: transformed, and without what is to be predicted.

        One that `is_whole`, and no part of another, is refused if it lacks the model's fields.
        """

        def changed(tree: Tree) -> Tree:
            tree = self.with_values(tree)
            if is_whole and self.needs_fields and self.node_fields.isdisjoint(tree.fields or ()):
                raise without_known_fields(tree, sorted(self.node_fields))
            for name in self.transforms:
                tree = tree if name == "numbers_as_fields" else getattr(transforms, name)(tree)
            return tree.replace(**{hidden: None}) if (hidden := self.hidden_part) else tree

        return each_tree(example, changed)

    def accepted(self, example: Example, position: int) -> Example:
        """`as_input` for a whole example that a user gave, whose place an error then has."""
        try:
            return self.as_input(example, is_whole=True)
        except InputError as error:
            raise InputError(error.cause, error.place or place_of(example, position)) from None

    def _accepted(
        self, examples: Iterable[Example], on_invalid: Callable[[InputError], object] | None
    ) -> Iterator[Example]:
        for position, example in enumerate(examples):
            try:
                example = self.accepted(example, position)
            except InputError as error:
                if on_invalid is None:
                    raise
                on_invalid(error)
            else:
                yield example


def without_known_fields(tree: Tree, known: list[str]) -> InputError:
    """The error for a tree in which the model finds none of the fields that it reads."""
    others = f" (it has {[*tree.fields][:3]})" if tree.fields else ""
    return InputError(
        f"the tree's nodes have none of the model's fields{others}. Give it values for some of "
        f"{known[:12]}."
    )
