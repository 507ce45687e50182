"""`Reading`: all that turns a user's file into trees, as a run and its export store it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.code.languages import AST
from tf_mtree.formats.documents.records import Records
from tf_mtree.formats.entries import Entry, attempt, each_tree
from tf_mtree.formats.options import Findings, Options
from tf_mtree.formats.parser import TREE_SITTER, Parser
from tf_mtree.formats.pretrained.text_encoder import TextEncoder
from tf_mtree.formats.reading import (
    Paths,
    entries_of,
    examples_of,
    node_columns,
    options_of,
    parser_flags,
)
from tf_mtree.formats.source import PathLike, can_reread
from tf_mtree.formats.tables.nodes import are_nodes, read_nodes
from tf_mtree.trees import transforms
from tf_mtree.trees.node_rows import table_rows
from tf_mtree.trees.tree import Example

_TRANSFORMS = [
    *("binarize", "chain", "collapse_unary", "contract_chains"),
    *("drop_extra_edges", "numbers_as_fields", "tags_as_relations"),
]
FIELD_FLAGS = ("children", "nodes", "context", "drop", "group")
_HIDDEN = {"deprel": "relations", "upos": "tags"}


@dataclass(frozen=True, kw_only=True)
class Reading(Findings):
    """Made of the flags of `read`, and then `settled` on the training file.

    >>> reading = Reading(columns=("title",), parser={"name": "words"})
    >>> [tree.words for tree in reading.examples(["So good", {"title": "Dull", "text": "No"}])]
    [['So', 'good'], ['Dull']]
    """

    prefer_scores: bool = False
    constituency: bool = False
    variables: tuple[str, ...] | None = None
    label_separator: str | None = None
    number_fields: bool = True
    parser: Mapping[str, Any] | None = None  # What `Parser.get_config` gives.
    parser_version: str | None = None  # Of its model. With any other, raw text is refused.
    encoder: str | None = None  # A pretrained model's name on the hub, or its folder.
    encoder_revision: str | None = None  # Its commit, or a digest of the folder's files.
    transforms: tuple[str, ...] = ()  # Names of functions in `tf_mtree.transforms`.

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", node_columns(self.nodes))
        for name in ("columns", "variables", "transforms", "context", "drop"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        if unknown := [name for name in self.transforms if name not in _TRANSFORMS]:
            raise InputError(f"there is no transform {unknown[0]!r}. Use one of {_TRANSFORMS}.")

    def to_json(self) -> dict[str, Any]:
        """What `from_json` takes back."""
        values = dataclasses.asdict(self)
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    @classmethod
    def from_json(cls, config: Mapping[str, Any]) -> "Reading":
        """Refuses an option that it does not know, since the trees might differ without it."""
        if unknown := sorted(config.keys() - {field.name for field in dataclasses.fields(cls)}):
            raise InputError(f"the reading has the option {unknown[0]!r}. Upgrade tf-mtree.")
        return cls(**config)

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
        """What gives the words their vectors, once a tree has the shape that the model reads."""
        return TextEncoder(self.encoder, self.encoder_revision or "") if self.encoder else None

    def with_parser(self, parser: Parser) -> "Reading":
        """With this parser and, if it has parsed anything, its model's version."""
        version = parser.model_version if parser.used else None
        return replace(self, parser=parser.get_config(), parser_version=version)

    def settled(self, path: Paths, *, labels: PathLike | None = None) -> "Reading":
        """With the format and columns that the training file has. A pipe is left unread."""
        if not can_reread(path):
            return self
        names = ("format", "columns", "label_column", "encoding", "functions", *FIELD_FLAGS)
        options = self._options({name: getattr(self, name) for name in names})
        options = replace(options, earlier=Findings(), quiet=True)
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
        entries = entries_of(path, self._options(flags, parser), labels)
        return map(self.as_input, examples_of(entries, parser, on_invalid))

    def entries(self, path: Paths) -> Iterator[Entry]:
        """What the readers make of a file that has this reading's columns, with no text parsed."""
        names = ("format", "columns", "label_column")
        return entries_of(path, self._options({name: getattr(self, name) for name in names}))

    def examples(self, items: Iterable[Any], *, parser: Parser | None = None) -> list[Example]:
        """Takes trees, pairs, strings, tuples of two, and rows like the training file's.

        Rows are dicts, or a pandas or pyarrow table.
        """
        records = Records([], options := self._options({}, parser))
        if self.nodes and isinstance(items, Mapping) and isinstance(items.get(self.nodes[1]), list):
            items = table_rows(items)  # A dict of columns.
        given = [items] if isinstance(items, str | Mapping | Example) else list(table_rows(items))
        if are_nodes(given, options):
            rows = (dict(row) if isinstance(row, Mapping) else row for row in given)
            entries = read_nodes(((f"row {n}", row) for n, row in enumerate(rows)), options)
        else:
            placed = ((item, f"example {position}") for position, item in enumerate(given))
            entries = (attempt(place, records.item, item, place) for item, place in placed)
        return list(map(self.as_input, examples_of(entries, parser or self.text_parser, None)))

    def transformed(self, example: Example) -> Example:
        """The example after each of `transforms` in turn."""
        for name in self.transforms:
            example = each_tree(example, getattr(transforms, name))
        return example

    def _options(self, flags: dict[str, Any], parser: Parser | None = None) -> Options:
        names = ("prefer_scores", "constituency", "variables", "label_separator", "number_fields")
        given = {name: value for name, value in flags.items() if value is not None}
        given |= {"grammars": self.grammars} | parser_flags(parser or self.text_parser)
        return options_of(earlier=self, **{name: getattr(self, name) for name in names} | given)

    @property
    def hidden_part(self) -> str | None:
        """The attribute of a tree that held the labels, if one did."""
        unsettled = _HIDDEN.get(str(self.label_column).lower()) if not self.looks_like else None
        return self.hidden or unsettled

    def as_input(self, example: Example) -> Example:
        """Any example as training had its own: transformed, and without what is to be predicted."""
        example = self.transformed(example)
        blank: dict[str, Any] = {name: None for name in [self.hidden_part] if name}
        return each_tree(example, lambda tree: tree.replace(**blank)) if blank else example
