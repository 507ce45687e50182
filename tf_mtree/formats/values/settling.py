"""Finds a field's `Spelling` from all its values in the training data."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tf_mtree.errors import InputError
from tf_mtree.formats.options import CATEGORY, NUMBER
from tf_mtree.formats.values.quantities import DATE, DIGITS, Quantity, is_known_unit, quantity
from tf_mtree.formats.values.spelling import TRUTH_WORDS, Spelling, category_name, is_gap
from tf_mtree.trees.fields import Value

_DATABASE_GAP = re.compile(r"(?i)null|\\N|nan|#?n/a|<NA>")  # Unlike `NA` or `-`, never a name.
_MOST_STRINGS = 20  # A number field with more other strings will have new ones later too.
_MOST_UNITS = 5
_STRAY = 0.1  # The share of values that may be written otherwise than the rest by accident.


@dataclass
class FieldValues:
    """One field's values in the training data, as they were written."""

    name: str
    counts: Counter[Value] = field(default_factory=Counter)
    places: dict[Value, str] = field(default_factory=dict)  # Where each string first comes.

    def add(self, values: Iterable[Value], place: str) -> None:
        """Counts the values of one tree."""
        for value in values:
            self.counts[value] += 1
            if isinstance(value, str):
                self.places.setdefault(value, place)

    @cached_property
    def _given(self) -> Counter[Value]:
        """The counts without the gaps."""
        items = self.counts.items()
        return Counter({v: n for v, n in items if not (isinstance(v, str) and is_gap(v.strip()))})

    @cached_property
    def _quantities(self) -> dict[Value, Quantity]:
        found = (
            (value, quantity(value.strip()) if isinstance(value, str) else Quantity.exactly(value))
            for value in self._given
            if value is not None
        )
        return {value: amount for value, amount in found if amount}

    def _count(self, values: Iterable[Value]) -> int:
        return sum(map(self._given.__getitem__, values))

    @cached_property
    def marks(self) -> Counter[str]:
        """For each decimal mark or order of a date, how many of the values fit it alone."""
        marks: Counter[str] = Counter()
        for value, amount in self._quantities.items():
            if len(amount.by_mark) == 1:
                marks[next(iter(amount.by_mark))] += self._given[value]
        return marks if self.are_numbers(0.5) else Counter()

    def are_numbers(self, share: float) -> bool:
        """Whether over this share of the values, gaps apart, are amounts or times."""
        return self._count(self._quantities) > share * self._given.total() and not self._code_width

    @cached_property
    def _code_width(self) -> int:
        """0 for all but codes with leading zeros: for those their digits, or 1 if that varies."""
        names = {value: category_name(value) for value in self._given if value is not None}
        codes = {value: name for value, name in names.items() if name.isdecimal()}
        padded = self._count(v for v, code in codes.items() if code[0] == "0" and code != "0")
        if not padded or self._count(codes) <= (1 - _STRAY) * self._count(self._quantities):
            return 0
        widths = {len(code) for code in codes.values()}
        return widths.pop() if len(widths) == 1 else int(padded > _STRAY / 2 * self._count(codes))

    def spelling(self, kind: str | None, usual_mark: str | None, has_blanks: bool) -> Spelling:
        """How the field is written. Any but a number field is a category, unless `kind` says.

        Args:
            kind: What the user or an earlier run made of the field, if anything.
            usual_mark: The decimal mark of the other fields, if they agree on one.
            has_blanks: Whether some nodes have no value at all, not even a mark for none.
        """
        names = {category_name(value).lower() for value in self._given if value is not None}
        is_boolean = any(names <= {*pair, "0", "1"} for pair in TRUTH_WORDS[:2])
        is_boolean = bool(names) and (is_boolean or names in map(set, TRUTH_WORDS[2:]))
        if is_boolean and (kind == NUMBER or (kind is None and names <= {"0", "1"})):
            return Spelling(NUMBER, is_boolean=True)
        if kind == NUMBER or (kind is None and not is_boolean and self.are_numbers(0.5)):
            if (unit := self._unit()) is not None:
                return self._number(unit, usual_mark)
            if kind == NUMBER:
                raise self._error(next(iter(self._given)), "which is no number. Mend the values")
        gaps = sorted({str(value).strip() for value in self.counts.keys() - self._given} - {""})
        # A mark that is the field's only way to say "none" is what a dict's `None` is.
        if len(gaps) == 1 and _DATABASE_GAP.fullmatch(gaps[0]) and not has_blanks:
            gaps = []
        width = self._code_width
        return Spelling(kind or CATEGORY, None, "", is_boolean, width * (width > 1), tuple(gaps))

    def _unit(self) -> str | None:
        """The numbers' one unit, or `None` if what follows their digits makes them codes."""
        by_unit: dict[str, list[Value]] = {}
        for value, amount in self._quantities.items():
            if amount.unit or any(amount.by_mark.values()):  # Zero is often written without.
                by_unit.setdefault(amount.unit, []).append(value)
        if not by_unit:
            return "" if self._quantities or not self._given else None
        units = sorted(by_unit, key=lambda unit: -self._count(by_unit[unit]))
        usual, *others = units
        if not usual:  # A stray `3x` is one of the field's strings, but `3 s` is in another unit.
            others = [unit for unit in others if is_known_unit(unit) and unit != DATE]
        if not (others := [unit for unit in others if unit]):
            return usual
        known = self._count(v for unit in units if is_known_unit(unit) for v in by_unit[unit])
        are_measures = all(q.is_measure for q in self._quantities.values() if q.unit)
        are_units = 2 * known > self._given.total() or (are_measures and len(units) <= _MOST_UNITS)
        if usual and not are_units:
            return None
        cause = f"but elsewhere {by_unit[usual][0]!r}. Write all its numbers in one unit"
        raise self._error(by_unit[others[0]][0], cause)

    def _number(self, unit: str, usual_mark: str | None) -> Spelling:
        units = {unit} if unit == DATE else {unit, ""}
        numbers = {value for value, amount in self._quantities.items() if amount.unit in units}
        usual_mark = None if unit == DATE else usual_mark
        mark = max(sorted(self.marks, reverse=True), key=self.marks.__getitem__, default=usual_mark)
        is_mixed = len(self.marks) > 1 and min(self.marks.values()) > _STRAY * self.marks.total()
        for value, amount in self._quantities.items() if is_mixed or mark is None else ():
            # Where both marks are common, a point leaves as much open as a comma does.
            if value in numbers and (doubt := amount.doubt(not is_mixed and "," not in str(value))):
                raise self._error(value, f"which {doubt}")
        strings = {v.strip() for v in self._given.keys() - numbers if isinstance(v, str)}
        known = tuple(sorted(strings)) if len(strings) <= _MOST_STRINGS else None
        return Spelling(NUMBER, mark, unit, strings=known)

    def _error(self, value: Value, cause: str) -> InputError:
        advice = f"or give --kind {f'{self.name}=category'!r}."
        cause = f"{self.name!r} is {str(value)[:40]!r}, {cause}, {advice}"
        return InputError(cause, self.places.get(value, ""))


def usual_mark(fields: Mapping[str, FieldValues]) -> str | None:
    """The decimal mark of all the fields that show theirs, if they agree."""
    marks = {values.marks.most_common(1)[0][0] for values in fields.values() if values.marks}
    marks &= DIGITS.keys()
    return marks.pop() if len(marks) == 1 else None
