"""The options of reading, each declared once, and what a reader is told of one file."""

import dataclasses
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.trees.fields import Names, is_dropped, listed_names

log = logging.getLogger(__name__)

NUMBER, CATEGORY, TEXT, ID = "number", "category", "text", "id"  # The kinds of fields.
NOTATIONS = SMILES, FORMULA = "smiles", "formula"  # Each is the name of its parser too.


def plain(name: str) -> str:
    """A column's name as it is compared: without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def key_like(name: str | None, keys: Iterable[str]) -> str | None:
    """The key that is `name`, or else differs from it only in its case or its punctuation."""
    keys = list(keys)
    if name is None or name in keys:
        return name
    return next((key for key in keys if plain(str(key)) == plain(name)), None)


def option(default: Any, help: str = "", metavar: str = "", **traits: Any) -> Any:
    """Declares an option. With `help`, the commands that read files get a flag for it.

    Args:
        default: Its value if it is not given. With `()` or `{}`, the flag may be repeated.
        help: The flag's help.
        metavar: What the help calls the flag's value. A flag without one is a switch.
        **traits: `flag`, if that is not the option's name; `training=True` if only training takes
            it; `kept=True` if a resumed run keeps its own value; and `shapes_requests=False` if
            it cannot change what a client sends to an export.
    """
    metadata = {"help": help, "metavar": metavar, "repeats": default in ((), {})} | traits
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def option_names(options: Any, **traits: Any) -> list[str]:
    """The fields of a dataclass, of which each has these traits. A missing one is false."""
    return [
        each.name
        for each in dataclasses.fields(options)
        if all(bool(each.metadata.get(trait)) == wanted for trait, wanted in traits.items())
    ]


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """What a user can say about how input is read.

    An option that is declared here is a keyword of `read` and `train`, a flag of the commands and
    a key of a run's config, and runs and exports remember it. Its old value goes in `migrations`.
    """

    format: str | None = option(
        None, "%(choices)s; by default it is detected", "F", shapes_requests=False
    )
    columns: tuple[str, ...] = option(
        (),
        "the column with the tree or text, or a path such as plan.Plan; twice for pairs",
        "NAME",
        flag="column",
    )
    label_column: str | None = option(
        None, "the column with the label", "NAME", shapes_requests=False
    )
    label_separator: str | None = option(
        None, "splits each label into a set of classes", "TEXT", shapes_requests=False
    )
    children: str | None = option(
        None, "nested JSON: the key or path with each object's children, or their count", "KEY"
    )
    nodes: tuple[str, ...] = option((), "the id columns of a table of nodes", "TREE,NODE,PARENT")
    context: tuple[str, ...] = option((), "give every node this as a field", "COLUMN")
    about: tuple[str, ...] = option(
        (), "the column with the words that the question is about; twice for a relation", "COLUMN"
    )
    drop: tuple[str, ...] = option((), "leave out these fields, keys or files", "PATTERN")
    kinds: Mapping[str, str] = option(
        {},
        "read the fields that fit NAME as a number, a category or text",
        "NAME=KIND",
        flag="kind",
        shapes_requests=False,  # What came of it is among the reading's fields.
    )
    group: str | None = option(
        None, "what examples that belong together share", "COLUMN", shapes_requests=False
    )
    functions: bool | None = option(
        None, "make a tree of each function of a source file (default: as the run was trained)"
    )
    encoding: str | None = option(
        None, "for a file that is not UTF-8, such as cp1252", "ENCODING", shapes_requests=False
    )
    encoder: str | None = option(
        None, "a pretrained encoder: its Hugging Face name or folder", "MODEL", training=True
    )
    # Once a job is resolved, this is a commit, or a digest of the folder's files.
    encoder_revision: str | None = option(
        None, "its branch, tag or commit (default: main)", "R", training=True, kept=True
    )
    encoder_prefix: str = option(
        "", "put before each text for the encoder, such as 'query: ' for e5", "TEXT", training=True
    )
    # Whether a number under a key of nested JSON is a field, and not a word.
    number_fields: bool = option(True, kept=True)
    # Whether --functions also finds those that are passed or returned, and properties.
    all_functions: bool = option(True, kept=True, shapes_requests=False)
    # Whether training settles how each field is spelt, and readers look into values: for numbers
    # in quotes, Parquet's maps and durations, lists of heads, and what EXPLAIN ANALYZE measured.
    typed_values: bool = option(True, kept=True, shapes_requests=False)
    # Whether the points of an SWC file have their `x`, `y` and `z` as fields.
    positions: bool = option(True, kept=True, shapes_requests=False)
    # Whether `<e1>` in raw text, and keys such as `subj_start`, mark spans.
    find_marks: bool = option(True, kept=True, shapes_requests=False)

    def __post_init__(self) -> None:
        for name in ("columns", "context", "about", "drop"):
            object.__setattr__(self, name, listed_names(getattr(self, name)))
        object.__setattr__(self, "nodes", _node_columns(self.nodes))
        object.__setattr__(self, "kinds", _kinds(self.kinds))

    def kind_of(self, name: str) -> str | None:
        """The kind that `kinds` gives a field: by its own name, or else by the last pattern."""
        fitting = (kind for pattern, kind in reversed([*self.kinds.items()]) if fits(name, pattern))
        return self.kinds.get(name) or next(fitting, None)


def fits(name: str, pattern: str) -> bool:
    """Whether a field's name fits a pattern of --kind, whatever the case of either."""
    return is_dropped(name.casefold(), (pattern.casefold(),))


def _node_columns(nodes: Names | None) -> tuple[str, ...]:
    """The three names that `--nodes` gives."""
    names = listed_names(nodes)
    names = tuple(map(str.strip, names[0].split(","))) if len(names) == 1 else names
    if names and not len(names) == len({*names} - {""}) == 3:
        raise InputError("--nodes takes three columns, as TREE,NODE,PARENT. Name each once.")
    return names


def _kinds(given: Mapping[str, str] | Names | None) -> dict[str, str]:
    """A dict by pattern, also from the flag's `NAME=KIND`s."""
    if not isinstance(given, Mapping):
        given = dict(text.rpartition("=")[::2] for text in listed_names(given))
    for name, kind in given.items():
        if not (name and isinstance(name, str)) or kind not in (NUMBER, CATEGORY, TEXT):
            cause = f"--kind takes NAME=KIND, not {f'{name}={kind}'.lstrip('=')!r}."
            raise InputError(f"{cause} The kinds are number, category and text.")
    return dict(given)


@dataclass(frozen=True, kw_only=True)
class FileOptions(ReadingOptions):
    """What a reader needs besides its lines: the options that were given for this file, and more.

    Attributes:
        reading: The `Reading` of the training file. The options that were given win over it.
        name: The file's, as errors give it.
        parser: The name of the parser for raw text.
        grammars: Those that source files may be read with, and the version that each must have.
            Empty for any.
        any_json: Whether an object without known keys is a tree, even a flat one.
        given_labels: Those of --labels.
        verbatim: The labels that came with `keep_spaces`.
        quiet: Whether the file will be read again, and any warning given then.
        found: Readers put here what they find out, under the names of a `Reading`'s fields.
    """

    reading: Any  # `Reading` cannot be imported here, since it calls the readers.
    name: str = "<string>"
    parser: str = ""
    grammars: Mapping[str, str | None] = field(default_factory=dict)
    any_json: bool = False
    given_labels: frozenset[str] = frozenset()
    verbatim: set[str] = field(default_factory=set)
    quiet: bool = False
    found: dict[str, Any] = field(default_factory=dict)

    def asked(self, name: str) -> Any:
        """An option's value for this file, or else the one that the training file was read with."""
        return getattr(self, name) or getattr(self.reading, name)

    @property
    def grammar(self) -> str | None:
        """The parser's grammar, if raw text is source code."""
        library, _, grammar = self.parser.partition(":")
        return grammar if library == "tree-sitter" else None

    @property
    def notation(self) -> str | None:
        """The parser's name, if raw text is SMILES or formulas."""
        return self.parser if self.parser in NOTATIONS else None

    @property
    def is_code(self) -> bool:
        """Whether the inputs are known to be source code."""
        return bool(self.grammars)

    @property
    def wants_functions(self) -> bool:
        """Whether a source file gives a tree for each function."""
        return bool(self.reading.functions if self.functions is None else self.functions)

    @property
    def names_columns(self) -> bool:
        """Whether a flag is given that only tables and JSON have a use for."""
        flags = (self.columns, self.label_column, self.children, self.nodes, self.context)
        return any((*flags, self.about, self.group))

    @property
    def is_logic(self) -> bool:
        """Whether the inputs are known to be formulas."""
        return self.reading.variables is not None or self.reading.format == "logic"

    @property
    def wanted_columns(self) -> tuple[str, ...]:
        """The input columns that the flag names, or else those of the training file."""
        return self.columns or self.reading.columns

    @property
    def wanted_label(self) -> str | None:
        """The label column of the flag, or else of the training file."""
        return self.label_column or self.reading.label_column

    @property
    def chosen_label(self) -> str | None:
        """`wanted_label`, if no other column may stand in for it."""
        return self.label_column if self.reading.any_label else self.wanted_label

    def warn(self, message: str) -> None:
        """Tells the user, unless the file is to be read again."""
        if not self.quiet:
            log.warning(message)

    def label_key(self, keys: Iterable[str], is_other_kind: bool) -> str | None:
        """The key with the label, where that is `label` unless another was named."""
        wanted, keys = self.wanted_label or "label", list(keys)
        if key := key_like(wanted, keys):
            self.found.update(label_column=key, any_label=key == "label")
        elif plain(wanted) == "label":
            return "label"
        elif self.label_column:
            others = f"give --label-column one of {', '.join(keys[:12])}"
            raise InputError(f"there is no {wanted!r} here. Add it{f', or {others}' * bool(keys)}.")
        return key or ("label" if is_other_kind or self.reading.any_label else None)
