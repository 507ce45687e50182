"""How each field was spelt in the training data, and the one function that reads values so."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from tf_mtree.errors import InputError
from tf_mtree.formats.labels import MISSING
from tf_mtree.formats.options import CATEGORY, ID, NUMBER, option, plain
from tf_mtree.formats.values.keyed_words import with_keyed_fields
from tf_mtree.formats.values.quantities import DATE, quantity
from tf_mtree.trees.fields import Column, Fields, Value, column_of, counts_in, given_in, translated
from tf_mtree.trees.labels import label_name
from tf_mtree.trees.tree import Tree

TRUTH_WORDS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"), ("0", "1"))
_TRUTH = {word: truth for pair in TRUTH_WORDS for truth, word in enumerate(pair)}
_NEEDLESS_POINT = re.compile(r"-?[0-9]+\.0")  # A data frame's column with a gap writes 7 so.


def is_gap(text: str) -> bool:
    """Whether a stripped text is empty, or a mark for a missing value such as `NULL`."""
    return not text or bool(MISSING.fullmatch(text))


def category_name(value: str | int | float) -> str:
    """A value as a category, so that 7, 7.0 and `"7"` are one, and `True` and `"TRUE"`."""
    text = label_name(value).strip()
    if len(text) < 6 and text.lower() in TRUTH_WORDS[0]:
        return text.lower()
    return text[:-2] if _NEEDLESS_POINT.fullmatch(text) else text


@dataclass(frozen=True)
class Spelling:
    """How one field's values are written.

    Attributes:
        kind: `"number"`, `"category"`, `"text"`, or `"id"` for a field that is left out.
        decimal: A number's decimal mark, or a date's order of day and month; `None` if the
            training data did not show it.
        unit: The unit or the currency of its numbers, which a value may leave out.
        is_boolean: Whether it says yes or no, for which `true`, `yes` and 1 are then alike.
        width: The digits of a code with leading zeros, to which a shorter one is padded.
        strings: Those that are read as they stand: in a number field the ones that are no
            numbers, with `None` for any; in other fields the ones that look like gaps.
        beside_words: Whether strings under a JSON key or an XML name that is the field's stay
            words, since they are mostly no numbers.
    """

    kind: str = CATEGORY
    decimal: str | None = option(None, shapes_requests=False)
    unit: str = ""
    is_boolean: bool = False
    width: int = 0
    strings: tuple[str, ...] | None = option((), shapes_requests=False)
    beside_words: bool = False

    def __post_init__(self) -> None:
        if self.strings is not None:
            object.__setattr__(self, "strings", tuple(self.strings))

    def read(self, value: Value) -> Value:
        """A value as the model takes it. Reading that again changes nothing."""
        if value is None or (self.kind == NUMBER and not isinstance(value, str)):
            return value
        text = value.strip() if self.kind == NUMBER else category_name(value)  # type: ignore[union-attr]
        if self.is_boolean and (truth := _TRUTH.get(text.lower())) is not None:
            return truth if self.kind == NUMBER else TRUTH_WORDS[0][truth]
        if text in (self.strings or ()):
            return text
        if is_gap(text):
            return None
        if self.kind == NUMBER:
            return self._number(text)
        return text.zfill(self.width) if text.isdecimal() else text

    def _number(self, text: str) -> Value:
        found = quantity(text)
        if found and (found.unit == self.unit or (not found.unit and self.unit != DATE)):
            if self.decimal is None and (doubt := found.doubt("," not in text)):
                raise InputError(f"{doubt}.")
            return found.by_mark.get(self.decimal or ".", next(iter(found.by_mark.values())))
        if self.strings is None:
            return text
        wanted = f"a number in {self.unit}" if self.unit else "a number without a unit"
        wanted = "a date such as 2024-03-01T12:00" if self.unit == DATE else wanted
        raise InputError(f"the model cannot read. Give {wanted}, or no value if it is unknown.")


class Spellings:
    """Reads the fields of trees as those of the training data were, whatever their route."""

    def __init__(self, fields: Mapping[str, Spelling]) -> None:
        self._fields = fields
        self._by_loose_name = {plain(name): name for name in fields}
        self.name_of = functools.lru_cache(4096)(self._name_of)

    def __reduce__(self) -> tuple[type, tuple[Mapping[str, Spelling]]]:
        return Spellings, (self._fields,)  # Without the cache, which cannot be pickled.

    def _name_of(self, name: str) -> str:
        """The training data's name for a field, whose case or punctuation may differ."""
        return name if name in self._fields else self._by_loose_name.get(plain(name), name)

    def _value(self, name: str, spelling: Spelling, value: Value) -> Value:
        try:
            return spelling.read(value)
        except InputError as error:
            raise InputError(f"{name!r} is {str(value)[:40]!r}, which {error.cause}") from None

    def check(self, record: Mapping[str, Value]) -> None:
        """Refuses a node's values if one of them cannot be read."""
        for name, value in record.items():
            spelling = self._fields.get(self.name_of(name))
            if spelling and spelling.kind == NUMBER and isinstance(value, str):
                self._value(name, spelling, value)

    def with_keyed_numbers(self, tree: Tree) -> Tree:
        """A tree of JSON or XML in which the words under a number field's key are that field."""

        def is_field(key: str) -> bool:
            spelling = self._fields.get(self.name_of(key))
            return bool(spelling and spelling.kind in (NUMBER, ID) and not spelling.beside_words)

        return with_keyed_fields(tree, is_field)

    def respelt(self, tree: Tree) -> Tree:
        """A tree with the training data's names, plain values and no ids. Other fields stay."""
        if not tree.fields:
            return tree
        columns: dict[str, Column] = {}
        twins: dict[str, dict[int, Value]] = {}  # Of the fields that came under several names.
        for given, column in tree.fields.columns.items():
            name = self.name_of(given)
            if spelling := self._fields.get(name):
                if spelling.kind == ID:
                    continue
                read = {v: self._value(given, spelling, v) for v in counts_in(column)}
                if all(value is None for value in read.values()):
                    continue
                if any(new != old for old, new in read.items()):
                    column = translated(column, read)
            if name in columns:
                merged = twins[name] = twins.get(name) or given_in(columns[name])
                own = given_in(column)
                merged.update(own if given == name else {n: own[n] for n in own if n not in merged})
            columns[name] = column
        columns |= {name: column_of(values, len(tree)) for name, values in twins.items()}
        return tree if columns == tree.fields.columns else tree.replace(fields=Fields(columns))
