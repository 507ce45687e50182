"""Figures 2 and 3 of the logic study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's colours, which stay apart for colour-blind readers.
STYLES = {
    "TreeRNN": {"color": "#0072b2", "marker": "o"},
    "TreeRNTN": {"color": "#009e73", "marker": "s"},
    "TreeLSTM": {"color": "#d55e00", "marker": "^"},
    "LSTM": {"color": "#cc79a7", "marker": "D"},
    "Bag of words": {"color": "#777777", "linestyle": "--"},
    "Majority": {"color": "#777777", "linestyle": "-."},
}
HOLLOW = {"linestyle": "none", "markerfacecolor": "none", "markersize": 7}

Curve = Mapping[float, float]


def _panel(axes: Axes, ours: Mapping[str, Curve], published: Mapping[str, Curve]) -> None:
    for model, curve in ours.items():
        axes.plot(list(curve), list(curve.values()), markersize=4, label=model, **STYLES[model])
    for model, curve in published.items():
        axes.plot(list(curve), list(curve.values()), **STYLES[model], **HOLLOW)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _save(figure: Figure, more: Sequence[Line2D], columns: int, path: Path) -> None:
    handles = [*figure.axes[0].get_legend_handles_labels()[0], *more]
    figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def draw_by_size(
    ours: Mapping[int, Mapping[str, Curve]],
    published: Mapping[int, Mapping[str, Curve]],
    path: Path,
) -> None:
    """Figure 2: a panel for each largest training size."""
    figure = Figure((11, 5), layout="constrained")
    for axes, cut_off in zip(
        figure.subplots(1, len(ours), sharey=True, squeeze=False)[0], ours, strict=True
    ):
        _panel(axes, ours[cut_off], published.get(cut_off, {}))
        axes.axvline(cut_off, color="black", linestyle=":")
        axes.set(title=f"Trained on ≤{cut_off}", xlabel="Connectives", xticks=range(1, 13))
        axes.set_xlim(0.5, 12.5)
    figure.axes[0].set_ylabel("Test accuracy (%)")
    more = [
        Line2D([], [], color="black", marker="o", label="Hollow: published", **HOLLOW),
        Line2D([], [], color="black", linestyle=":", label="Largest training size"),
    ]
    _save(figure, more, 5, path)


def draw_learning_curve(ours: Mapping[str, Curve], path: Path) -> None:
    """Figure 3: accuracy by the percentage of the training data."""
    figure = Figure((6.5, 4.5), layout="constrained")
    axes = figure.subplots()
    _panel(axes, ours, {})
    ticks = sorted({share for curve in ours.values() for share in curve})
    axes.set(xscale="log", xlabel="Share of the training pairs of ≤6 connectives")
    axes.set_xticks(ticks, [f"{tick:g}%" for tick in ticks])
    axes.set_ylabel("Test accuracy over all sizes (%)")
    _save(figure, [], 5, path)
