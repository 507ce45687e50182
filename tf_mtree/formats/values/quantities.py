"""Amounts and times as people write them: `1.234,5 ms`, `$1,234.50`, `56%`, `2024-03-01`."""

import contextlib
import datetime
import re
import sys
import unicodedata
from typing import NamedTuple

DATE, DURATION = "date", "h:mm:ss"  # The units of times, which are read in seconds.
DAY_FIRST, MONTH_FIRST = "day first", "month first"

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
    r"|[nμumck]?(?:s|m|g|l|L)[23]?|[kKMGTP]?(?:i?B|b|bit|bps|Hz|Wh?)|h|hr|d|[mk]?V|mA"
    r"|(?i:m?secs?|(?:milli|micro)?second|min|minute|hour|day|week|month|year|byte|lbs?|oz|ft|mi)"
)
_DEBT = re.compile(r"\((.+)\)|(.*\d)-")
_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d(?:[T ]\d.*)?")
_NUMBERED_DATE = re.compile(r"\d\d?([-/.])\d\d?\1(?:19|20)\d\d\b")
_ORDERS = (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
_NAMED_DATE = re.compile(r"(?:\d\d?\.?[ -][A-Z][a-z]{2,8}|[A-Z][a-z]{2,8}\.? \d\d?,?)[ -]\d{4}\b")
_NAMED_FORMS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCK = re.compile(r"(?:(-?\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_TIME_OF_DAY = re.compile(r"()([01]\d|2[0-3]):([0-5]\d)()")
_PERIOD = re.compile(r"P(?=T?\d)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?")
_LONGEST = 100


class Quantity(NamedTuple):
    """What a text may mean as a number.

    Attributes:
        by_mark: Its value under each decimal mark with which it is a number, or for a date under
            each order of day and month. `1,250` and `01/02/2024` have two different ones.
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
        """Whether its value depends on the decimal mark, or on the order of day and month."""
        return len(set(self.by_mark.values())) > 1

    def doubt(self, may_be_plain: bool) -> str:
        """Why this cannot be read if nothing tells how. A point is decimal if it `may_be_plain`."""
        if self.is_ambiguous and self.unit == DATE:
            return "may have its day or its month first. Write dates as 2024-03-01"
        is_open = self.is_ambiguous and not may_be_plain
        return "may have thousands or decimals. Write numbers as 1234 or 1.2340" * is_open


def is_known_unit(unit: str) -> bool:
    """Whether this is a common unit or a currency, and so surely no part of a code."""
    return bool(_KNOWN_UNIT.fullmatch(unit.partition("/")[0]))


def plain_number(text: str) -> float:
    """The number in a text such as `-1234.5`. A whole one keeps all its digits."""
    if text.lstrip("+-").isdecimal() and len(text) <= _LONGEST:
        return int(text)
    return max(-sys.float_info.max, min(float(text), sys.float_info.max))


def _seconds(time: datetime.datetime) -> float:
    return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()


def _parsed_date(text: str, days: tuple[str, ...]) -> float | None:
    """A date in one of these forms, perhaps with a time of day, in seconds."""
    clocks = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S %z", "%H:%M:%S %Z")
    forms = [f"{day} {clock}" for day in days for clock in clocks] if ":" in text else days
    for form in forms:
        with contextlib.suppress(ValueError):
            return _seconds(datetime.datetime.strptime(text, form))
    return None


def _date(text: str) -> dict[str, float | None]:
    """The seconds since 1970 under each order of day and month, for those that fit."""
    orders = (DAY_FIRST, MONTH_FIRST)
    if _ISO_DATE.fullmatch(text):
        with contextlib.suppress(ValueError):
            iso = text.replace("/", "-").removesuffix(" UTC")
            return dict.fromkeys(orders, _seconds(datetime.datetime.fromisoformat(iso)))
    elif found := _NUMBERED_DATE.match(text):
        day, month = (_parsed_date(text, (found[1].join(parts),)) for parts in _ORDERS)
        return (
            dict.fromkeys(orders, day) if found[1] == "." else {DAY_FIRST: day, MONTH_FIRST: month}
        )
    elif _NAMED_DATE.match(text):
        plain = " ".join(re.sub(r"(?<=[a-z])[-.]|(?<=\d)[-.](?= ?[A-Z])|,", " ", text).split())
        return dict.fromkeys(orders, _parsed_date(plain, _NAMED_FORMS))
    return {}


def _time(text: str) -> Quantity | None:
    if dates := {order: at for order, at in _date(text).items() if at is not None}:
        return Quantity(dates, DATE)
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
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    # Accounts write a negative sum as `(2.50)` or `2.50-`. But `(2,5)` may be a pair.
    debt = _DEBT.fullmatch(text)
    if not (found := _AMOUNT.fullmatch(debt[1] or debt[2] if debt else text)):
        return _time(text)
    before, after, digits = found["before"] or "", found["after"] or "", found["digits"]
    unit = before or (after.removesuffix("s") if len(after) > 3 and after.isalpha() else after)
    if (before and after) or (debt and debt[1] and not unit and re.fullmatch(r"\d+,\d+", digits)):
        return None
    digits = digits.replace(",", "") if _LAKHS.fullmatch(digits) else digits
    digits = "0" * digits.startswith(".") + digits
    sign = "-" * bool(debt or "-" in (found["sign"], found["inner"]))
    marks = [mark for mark, pattern in DIGITS.items() if pattern.fullmatch(digits)]
    by_mark = {mark: plain_number(sign + digits.translate(TO_PLAIN[mark])) for mark in marks}
    if before in ("$", "£") and len(set(by_mark.values())) > 1:
        del by_mark[","]
    is_measure = bool(found["gap"]) or not digits.isdecimal()
    return Quantity(by_mark, unit, is_measure) if by_mark else _time(text)
