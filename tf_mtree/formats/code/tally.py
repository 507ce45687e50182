"""Sums up problems that recur, so that each kind gets one message at the end."""

from collections import Counter
from collections.abc import Callable

SYNTAX_ERRORS = "had syntax errors and were read as far as possible"


class Tally:
    """Counts the problems of some files or examples. `unit` is their plural, for the message."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._counts: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}

    def add(self, what: str, place: str) -> None:
        """Counts one more file or example that has the problem `what`."""
        self._counts[what] += 1
        self._firsts.setdefault(what, place)

    def report(self, total: int, warn: Callable[[str], object]) -> None:
        """Says how many there were of each kind, and where the first is."""
        for what, count in self._counts.items():
            warn(f"{count:,} of {total:,} {self._unit} {what}. The first is {self._firsts[what]}.")
