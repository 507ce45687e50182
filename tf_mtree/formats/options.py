"""What a reader is told, and what it finds out."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tf_mtree.errors import InputError

log = logging.getLogger(__name__)


def plain(name: str) -> str:
    """A column's name as it is compared: without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def key_like(name: str | None, keys: Iterable[str]) -> str | None:
    """The key that is `name`, or else differs from it only in its case or its punctuation."""
    keys = list(keys)
    if name is None or name in keys:
        return name
    return next((key for key in keys if plain(str(key)) == plain(name)), None)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """How a training file was read, which holds for other files as far as it can."""

    format: str | None = None
    # What its name and content said. A file of which they say the same is of the same kind.
    looks_like: str | None = None
    columns: tuple[str, ...] = ()
    label_column: str | None = None
    # Whether nobody chose these, and they had no rival. Another usual name may then stand in.
    any_columns: bool = False
    any_label: bool = False
    raw_text: bool = False  # Whether the inputs were sentences.
    hidden: str | None = None  # "tags" or "relations", if they were the labels.
    encoding: str | None = None
    children: str | None = None
    nodes: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    group: str | None = None
    functions: bool | None = None
    grammars: Mapping[str, str | None] = field(default_factory=dict)  # Of source files: versions.


@dataclass(frozen=True)
class Options:
    """What a reader may need besides its lines. Most are the flags of `read`."""

    name: str
    columns: Sequence[str] = ()
    label_column: str | None = None
    prefer_scores: bool = False
    variables: Sequence[str] | None = None  # Of logic formulas.
    encoding: str | None = None
    format: str | None = None
    constituency: bool = False
    label_separator: str | None = None
    children: str | None = None
    nodes: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    group: str | None = None
    functions: bool | None = None
    number_fields: bool = True
    parser: str = ""  # The name of the one for raw text.
    # Those that source files may be read with, and the version that each must have. Empty for any.
    grammars: Mapping[str, str | None] = field(default_factory=dict)
    any_json: bool = False  # Whether an object without known keys is a tree, even a flat one.
    given_labels: frozenset[str] = frozenset()  # Those of --labels.
    verbatim: set[str] = field(default_factory=set)  # Labels that came with `keep_spaces`.
    quiet: bool = False  # The file will be read again, and any warning given then.
    earlier: Findings = field(default_factory=Findings)  # The flags win over these.
    found: dict[str, Any] = field(default_factory=dict)  # Readers put their `Findings` here.

    def asked(self, name: str) -> Any:
        """A flag, or else what the training file was read with."""
        return getattr(self, name) or getattr(self.earlier, name)

    @property
    def grammar(self) -> str | None:
        """The parser's, if raw text is source code."""
        library, _, grammar = self.parser.partition(":")
        return grammar if library == "tree-sitter" else None

    @property
    def is_code(self) -> bool:
        """Whether the inputs are known to be source code."""
        return bool(self.grammars)

    @property
    def wants_functions(self) -> bool:
        """Whether a source file gives a tree for each function."""
        return bool(self.earlier.functions if self.functions is None else self.functions)

    @property
    def names_columns(self) -> bool:
        """Whether a flag is given that only tables and JSON have a use for."""
        flags = (self.columns, self.label_column, self.children, self.nodes, self.context)
        return any((*flags, self.group))

    @property
    def is_logic(self) -> bool:
        """Whether the inputs are known to be formulas."""
        return self.variables is not None or self.earlier.format == "logic"

    @property
    def wanted_columns(self) -> Sequence[str]:
        """Those of the flag, or else of the training file."""
        return self.columns or self.earlier.columns

    @property
    def wanted_label(self) -> str | None:
        """The label column of the flag, or else of the training file."""
        return self.label_column or self.earlier.label_column

    @property
    def chosen_label(self) -> str | None:
        """`wanted_label`, if no other column may stand in for it."""
        return self.label_column if self.earlier.any_label else self.wanted_label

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
        return key or ("label" if is_other_kind or self.earlier.any_label else None)
