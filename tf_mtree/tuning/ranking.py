"""Orders a search's trials, and plots them."""

from pathlib import Path
from typing import Any

from tf_mtree.recipes.objective import Objective
from tf_mtree.runs.folder import replacing

_MOST_PLOTTED = 30


def ranked(trials: list[dict[str, Any]], objective: Objective) -> list[dict[str, Any]]:
    """Sorts the trials with the best on dev first, and failed ones last."""
    scored = [trial for trial in trials if "dev" in trial]
    scored.sort(key=lambda trial: objective.merit(trial["dev"]), reverse=True)
    return scored + [trial for trial in trials if "dev" not in trial]


def describe(settings: dict[str, Any]) -> str:
    """A trial's settings on one line."""
    hidden = ("decay_epochs", "embedding_scale")
    return " ".join(f"{name}={value}" for name, value in settings.items() if name not in hidden)


def plot_ranking(trials: list[dict[str, Any]], objective: str, path: Path) -> None:
    """Saves a plot of the best trials' dev scores."""
    from matplotlib.figure import Figure

    shown = [t for t in trials if t.get("dev", {}).get(objective) is not None][:_MOST_PLOTTED]
    figure = Figure(figsize=(12, 1.2 + 0.28 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.plot([trial["dev"][objective] for trial in shown], range(len(shown)), "o")
    axes.set_yticks(range(len(shown)), [describe(trial["settings"]) for trial in shown], fontsize=8)
    axes.set(xlabel=f"dev {objective}", ylim=(len(shown) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    with replacing(path) as partial:
        figure.savefig(partial)
