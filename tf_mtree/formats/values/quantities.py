"""Amounts and times as people write them: `1.234,5 ms`, `$1,234.50`, `56%`, `2024-03-01`."""

import datetime
import re
import sys
from typing import NamedTuple

DATE, DURATION = "date", "h:mm:ss"  # The units of times, which are read in seconds.

_SPACES = " '\xa0\u202f"
# By the mark before the decimals, those between thousands.
_BETWEEN = {".": f",{_SPACES}", ",": f".{_SPACES}"}
DIGITS = {
    mark: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}([{between}])\d{{3}}(?:\1\d{{3}})*)"
        rf"(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for mark, between in _BETWEEN.items()
}
TO_PLAIN = {mark: str.maketrans(mark, ".", between) for mark, between in _BETWEEN.items()}

_CURRENCY = (
    "[A-Z]{0,2}[$¢-¥₠-₿]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|Rs|kr)\\.?"
)
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_CURRENCY})\s?(?P<inner>[-+]?))?"
    rf"(?P<digits>\.?[0-9](?:[0-9.,{_SPACES}]*[0-9])?(?:[eE][-+]?[0-9]+)?)\.?(?P<gap>\s?)"
    rf"(?P<after>{_CURRENCY}|[%‰]|°\s?[CF]?|[^\W\d_]{{1,12}}(?:/[^\W\d_]{{1,8}})?(?:(?<=m)[23])?)?"
)
_LAKHS = re.compile(r"[1-9]\d?(?:,\d\d)+,\d{3}(?:\.\d+)?")  # As in India: 12,34,567.
_KNOWN_UNIT = re.compile(
    rf"{_CURRENCY}|{DATE}|{DURATION}|[%‰]|°.*|[kKM]|bn"
    r"|[nµμumck]?(?:s|m|g|l|L)[²³23]?|[kKMGTP]?(?:i?B|b|bit|bps|Hz|Wh?)|h|hr|d|[mk]?V|mA"
    r"|(?i:m?secs?|(?:milli|micro)?second|min|minute|hour|day|week|month|year|byte|lbs?|oz|ft|mi)"
)
_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d(?:[T ]\d.*)?")
_CLOCK = re.compile(r"(?:(-?\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_TIME_OF_DAY = re.compile(r"()([01]\d|2[0-3]):([0-5]\d)()")
_PERIOD = re.compile(r"P(?=T?\d)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?")
_LONGEST = 100


class Quantity(NamedTuple):
    """What a text may mean as a number.

    Attributes:
        by_mark: Its value under each decimal mark with which it is a number. `1,250` has two.
        unit: What stands before or after the digits, or `DATE` or `DURATION`; empty for none.
        is_measure: Whether it is written as a measure is, and a code such as `12A` is not.
    """

    by_mark: dict[str, float]
    unit: str = ""
    is_measure: bool = True

    @classmethod
    def exactly(cls, number: float, unit: str = "") -> "Quantity":
        """A number that no decimal mark changes."""
        return cls(dict.fromkeys(DIGITS, number), unit)

    @property
    def is_ambiguous(self) -> bool:
        """Whether its value depends on the decimal mark."""
        return len(set(self.by_mark.values())) > 1


def is_known_unit(unit: str) -> bool:
    """Whether this is a common unit or a currency, and so surely no part of a code."""
    return bool(_KNOWN_UNIT.fullmatch(unit.partition("/")[0]))


def plain_number(text: str) -> float:
    """The number in a text such as `-1234.5`. A whole one keeps all its digits."""
    if text.lstrip("+-").isdecimal() and len(text) <= _LONGEST:
        return int(text)
    return max(-sys.float_info.max, min(float(text), sys.float_info.max))


def _time(text: str) -> Quantity | None:
    if _DATE.fullmatch(text):
        try:
            time = datetime.datetime.fromisoformat(text.replace("/", "-").removesuffix(" UTC"))
        except ValueError:
            return None
        return Quantity.exactly(time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp(), DATE)
    if span := _CLOCK.fullmatch(text) or _TIME_OF_DAY.fullmatch(text) or _PERIOD.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in span.groups())
        return Quantity.exactly(((days * 24 + hours) * 60 + minutes) * 60 + seconds, DURATION)
    return None


def quantity(text: str) -> Quantity | None:
    """The amount or the time that a whole text is, if it is one.

    >>> quantity("1.234,5 ms")[:2], quantity("$1,250").by_mark
    (({',': 1234.5}, 'ms'), {'.': 1250})
    """
    if len(text) > _LONGEST:
        return None
    text = text.replace("−", "-").replace("’", "'")
    is_debt = text.startswith("(") and text.endswith(")")  # As accounts write a negative sum.
    if not (found := _AMOUNT.fullmatch(text[1:-1] if is_debt else text)):
        return _time(text)
    before, after, digits = found["before"] or "", found["after"] or "", found["digits"]
    unit = before or (after.removesuffix("s") if len(after) > 3 and after.isalpha() else after)
    if (before and after) or (
        is_debt and not re.fullmatch(_CURRENCY, unit) and digits[-3:-2] != "."
    ):
        return None
    digits = digits.replace(",", "") if _LAKHS.fullmatch(digits) else digits
    digits = "0" * digits.startswith(".") + digits
    sign = "-" * (is_debt or "-" in (found["sign"], found["inner"]))
    marks = [mark for mark, pattern in DIGITS.items() if pattern.fullmatch(digits)]
    by_mark = {mark: plain_number(sign + digits.translate(TO_PLAIN[mark])) for mark in marks}
    if before in ("$", "£") and len(set(by_mark.values())) > 1:
        del by_mark[","]
    is_measure = bool(found["gap"]) or not digits.isdecimal()
    return Quantity(by_mark, unit, is_measure) if by_mark else None
