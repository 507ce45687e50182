"""The error for everything that a user can put right."""


class InputError(ValueError):
    """Bad input. The message reads `PLACE: cause. What to do.`

    Attributes:
        cause: What is wrong and how to fix it.
        place: `FILE:LINE`, a file, or a position such as `tree 3`; empty if unknown.
    """

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause
        self.place = place


class LeftOut(InputError):
    """A file of a repository that cannot be read. It is reported, and stops nothing."""
