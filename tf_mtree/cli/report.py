"""Metrics as text."""

from collections.abc import Sequence
from typing import Any

from tf_mtree.training.ranking import describe
from tf_mtree.trees.drawing import printable

_MOST_CLASSES_SHOWN = 20


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.rjust, row, widths)) for row in cells]


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"


def split_report(name: str, metrics: dict[str, Any], details: bool = True) -> str:
    """One split's scores beside the baseline and, with `details`, its tables."""
    start = f"{name} ({metrics['count']:,}): "
    if "mse" in metrics:
        scores = ", ".join(
            f"{key} {_number(metrics[key])}" for key in ("pearson", "spearman", "mse")
        )
        return f"{start}{scores}; guessing the mean has mse {metrics['mean_mse']:.4f}"
    lines = [
        f"{start}accuracy {metrics['accuracy']:.4f}, macro-F1 {metrics['macro_f1']:.4f}; "
        f"majority baseline {metrics['majority']:.4f}"
    ]
    confusion = metrics.get("confusion", {})
    if details and 0 < len(confusion) <= _MOST_CLASSES_SHOWN:
        rows = [[label, *counts.values()] for label, counts in confusion.items()]
        lines += [
            "",
            "Confusion matrix (rows are true labels):",
            *_table([["", *confusion], *rows]),
        ]
    if details and "by_size" in metrics:
        rows = [[size, f"{accuracy:.4f}"] for size, accuracy in metrics["by_size"].items()]
        lines += ["", "Accuracy by formula size:", *_table([["connectives", "accuracy"], *rows])]
    return "\n".join(lines)


def run_report(metrics: dict[str, Any]) -> str:
    """A finished run."""
    lines = [
        f"{metrics['parameters']:,} parameters; epoch {metrics['best_epoch']} of "
        f"{metrics['epochs']} was best on dev",
        split_report("dev", metrics["dev"], details="test" not in metrics),
    ]
    if "test" in metrics:
        lines.append(split_report("test", metrics["test"]))
    return "\n".join(lines)


def ranking_report(ranking: Sequence[dict[str, Any]], objective: str) -> str:
    """A search's trials, best first."""
    lines = [f"Trials by dev {objective}:"]
    for rank, trial in enumerate(ranking, 1):
        score = _number(trial["dev"][objective]) if "dev" in trial else "failed"
        lines.append(f"{rank:4}  {score}  {describe(trial['settings'])}")
    return "\n".join(lines)
