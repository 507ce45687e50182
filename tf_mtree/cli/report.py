"""Metrics as text."""

from collections.abc import Sequence
from typing import Any

from tf_mtree.heads.conformal import rows_needed
from tf_mtree.trees.drawing import printable
from tf_mtree.tuning.ranking import describe

_MOST_CLASSES_SHOWN = 20
_NAMES = {
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "log_error": "log error",
    "q_error": "median q-error",
    "q_error_95": "95th percentile",
    "picked_over_best": "picked over best",
    "interval_width": "interval width",
    "interval_ratio": "high over low",
    "boosting": "boosting on the fields",
    "map_at_r": "MAP@R",
    "recall_at_1": "recall at 1",
    "recall_at_10": "recall at 10",
    "tfidf": "linear model on TF-IDF",
    "encoder": "linear model on the encoder",
}
_SEARCHES = {"tfidf": "search by TF-IDF", "encoder": "search by the encoder"}
_GUESSES = {"majority": "majority baseline", "mean_mse": "guessing the mean has mse"}


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.rjust, row, widths)) for row in cells]


def _number(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.3e}"


def _scores(name: str, metrics: dict[str, Any]) -> str:
    """Every number that the head gives, and its loss if it gives no other."""
    numbers = {key: value for key, value in metrics.items() if isinstance(value, float | None)}
    own = [key for key in numbers if key not in (*_GUESSES, "loss", "unseen")] or ["loss"]
    own = [key for key in own if numbers[key] is not None or key in ("pearson", "spearman")]
    scores = ", ".join(f"{_NAMES.get(key, key)} {_number(numbers[key])}" for key in own)
    guesses = (
        f"; {text} {_number(numbers[key])}" for key, text in _GUESSES.items() if key in numbers
    )
    return f"{name} ({metrics['count']:,}): {scores}{''.join(guesses)}"


def split_report(name: str, metrics: dict[str, Any], details: bool = True) -> str:
    """One split's scores beside the baseline and, with `details`, its tables."""
    lines = [_scores(name, metrics)]
    if metrics.get("unseen"):
        without = f"{name} without the {metrics['repeated']:,} that repeat training inputs"
        lines.append(_scores(without, metrics["unseen"]))
    elif metrics.get("repeated"):
        lines.append(f"All of {name} repeats training inputs, so that score is no test.")
    if unknown := metrics.get("unknown"):
        lines.append(
            f"{unknown:,} of the {name} labels are of a class that training lacks, and count as "
            "wrong."
        )
    confusion = metrics.get("confusion", {})
    if details and 0 < len(confusion) <= _MOST_CLASSES_SHOWN:
        rows = [[label, *counts.values()] for label, counts in confusion.items()]
        lines += [
            "",
            "Confusion matrix (rows are true labels):",
            *_table([["", *confusion], *rows]),
        ]
    if details and "per_class" in metrics:
        rows = [
            [name, _number(of["precision"]), _number(of["recall"]), of["count"]]
            for name, of in metrics["per_class"].items()
        ]
        lines += ["", *_table([["class", "precision", "recall", "count"], *rows])]
    if details and "by_size" in metrics:
        rows = [[size, f"{accuracy:.4f}"] for size, accuracy in metrics["by_size"].items()]
        lines += ["", "Accuracy by formula size:", *_table([["connectives", "accuracy"], *rows])]
    return "\n".join([*lines, *_mistakes(metrics)])


def _mistakes(metrics: dict[str, Any]) -> list[str]:
    lines = ["", "The worst mistakes:"] if metrics.get("errors") else []
    for error in metrics.get("errors", ()):
        node = f" node {error['node']} ({error['token']}):" if "node" in error else ""
        answers = [
            f"{x:.4g}" if isinstance(x, float) and abs(x) < 1e4 else x
            for x in map(error.get, ("label", "predicted"))
        ]
        sure = f" ({error['probability']:.2f})" if "probability" in error else ""
        lines.append(
            printable(f"  {error['place']}:{node} is {answers[0]}, predicted {answers[1]}{sure}")
        )
    return lines


def run_report(metrics: dict[str, Any]) -> str:
    """A finished run."""
    lines = [
        f"{metrics['parameters']:,} parameters; epoch {metrics['best_epoch']} of "
        f"{metrics['epochs']} was best on dev"
    ]
    if folds := metrics.get("folds"):
        lines[0] += f", which is every training example, scored out of {folds} folds"
    last = "test" if "test" in metrics else "dev"
    for split, key in (("dev", "baselines"), ("test", "test_baselines")):
        if split in metrics:
            own = split_report(split, metrics[split], details=split == last).split("\n")
            if simple := metrics.get(key):
                own.insert(1 + ("repeated" in metrics[split]), _simple(split, simple, metrics))
            lines += own
        if split == "dev" and "intervals" in metrics:
            lines.append(_intervals(metrics["intervals"]))
    return "\n".join(lines)


def _intervals(found: dict[str, Any]) -> str:
    """The line that says how wide the intervals are on dev, or why there are none."""
    asked, name = found["asked"], f"{100 * found['asked']:g}% intervals"
    if "coverage" in found:
        return _scores(
            f"{name}, calibrated on dev", {k: v for k, v in found.items() if k != "asked"}
        )
    if found["count"] < (least := rows_needed(asked)):
        return f"No {name}: they need {least:,} dev labels. Give more, or a lower --coverage."
    return f"No {name}: dev's errors give them no finite width above 0. Try another --coverage."


def _simple(split: str, scores: dict[str, Any], metrics: dict[str, Any]) -> str:
    """The line with the simple models' scores on a split."""
    names = _NAMES | (_SEARCHES if "map_at_r" in metrics["dev"] else {})
    listed = ", ".join(f"{names.get(key, key)} {_number(value)}" for key, value in scores.items())
    return f"{split} {_NAMES.get(metrics['metric'], metrics['metric'])} of simple models: {listed}"


def ranking_report(ranking: Sequence[dict[str, Any]], objective: str) -> str:
    """A search's trials, best first."""
    lines = [f"Trials by dev {objective}:"]
    for rank, trial in enumerate(ranking, 1):
        score = _number(trial["dev"][objective]) if "dev" in trial else "failed"
        lines.append(f"{rank:4}  {score}  {describe(trial['settings'])}")
    return "\n".join(lines)
