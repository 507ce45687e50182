"""How labels are named, matched and read as numbers."""

import re
import unicodedata

from tf_mtree.errors import InputError
from tf_mtree.trees.tree import Label

_WHOLE = re.compile(r"(?:\+?(0|[1-9]\d*)|(-[1-9]\d*))(?:\.0+)?", re.ASCII)


def label_name(label: Label) -> str:
    """A label as text, as predictions and exports name it."""
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(label)


def label_key(label: Label) -> str:
    """The text by which labels are matched, so that 3, 3.0, `"3"` and `"3.0"` are one class.

    Codes stay apart: `"03"` is not 3, and `"3.10"` is not `"3.1"`.
    """
    name = unicodedata.normalize("NFC", label_name(label))  # macOS splits accents off.
    return (whole[1] or whole[2]) if (whole := _WHOLE.fullmatch(name)) else name


def class_key(label: Label, per_node: bool) -> str:
    """`label_key`, blind to stray spaces and to case. Labels on nodes, such as lemmas, keep it."""
    name = " ".join(label_name(label).split())
    return label_key(name if per_node else name.casefold())


def score_of(label: Label, place: str) -> float:
    """A label as a number that float32 can hold."""
    if isinstance(label, str) and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", label):
        cause = f"the comma in the label {label!r} may mark decimals or thousands."
        raise InputError(f"{cause} Write a decimal point, or no comma.", place)
    try:
        score = float(
            label.replace(",", ".").replace("−", "-") if isinstance(label, str) else label
        )
    except (ValueError, OverflowError):
        score = float("nan")
    if not abs(score) < 1e38:
        raise InputError(f"the label {label!r} is not a score. Give a finite number.", place)
    return score
