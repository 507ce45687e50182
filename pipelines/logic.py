"""The logic study of Bowman, Manning and Potts, and a model that does not decay with depth."""

import collections
import statistics
from typing import Any

from logic_figures import draw_by_size, draw_learning_curve
from study import Result, Study, parse_options
from tables import publish, spread, table

import tf_mtree as mt

# On a chain the child-sum cell is a plain LSTM, and needs no padding.
PAPER = {
    "TreeRNN": {"cell": "tree-rnn"},
    "TreeRNTN": {"cell": "tree-rntn"},
    "TreeLSTM": {"cell": "nary-lstm"},
    "LSTM": {"cell": "child-sum", "structure": "sequence"},
}
MODELS = PAPER | {"Bag of words": {"cell": "bag-of-words"}, "best": {"recipe": "best"}}
# The paper's 100 epochs at batch 32 would take half a day. These were chosen on dev.
GATED = {"learning_rate": 10.0, "l2": 1e-4, "clip_norm": 0.3, "state": "c"}
SHORTER = {
    "TreeRNN": {},
    "TreeRNTN": {"learning_rate": 1.0, "epochs": 12, "l2": 1e-3, "clip_norm": 0.5},
    "TreeLSTM": GATED,
    "LSTM": GATED,
    "Bag of words": {"epochs": 5},
}
CUT_OFFS, PERCENTAGES, DEEP, GENERATED = (3, 4, 6), (1, 3, 10, 30, 100), range(7, 13), (20, 50)
GENERATED_PAIRS = 2000
PUBLISHED = {
    4: {
        "TreeRNN": (84.5, 80.2, 77.0, 75.3, 70.2, 75.8),
        "TreeRNTN": (87.7, 82.3, 78.2, 78.5, 71.5, 76.1),
        "TreeLSTM": (87.6, 82.4, 76.7, 77.9, 73.9, 69.7),
        "LSTM": (62.0, 56.3, 50.3, 49.2, 44.4, 39.8),
    },
    6: {
        "TreeRNN": (95.8, 94.5, 91.8, 94.5, 90.2, 93.6),
        "TreeRNTN": (93.9, 91.0, 87.5, 85.7, 86.7, 83.7),
        "TreeLSTM": (93.6, 90.7, 87.8, 88.8, 85.4, 86.2),
        "LSTM": (84.3, 77.9, 70.8, 71.5, 65.4, 63.0),
    },
}


def options_of(model: str, cut_off: int, percent: int) -> dict[str, Any]:
    """What `mt.train` takes for one run."""
    run = MODELS[model] | {"max_size": cut_off, "train_share": percent / 100}
    if model == "best":
        return run
    changes = {"batch_size": 128, "learning_rate": 2.0, "epochs": 20} | SHORTER[model]
    if model == "TreeRNN" and cut_off == 6:
        changes["l2"] = 3e-4  # With the authors' 1e-4, the head learns the pairs by heart.
    if model == "TreeLSTM" and cut_off == 3:
        changes["l2"] = 3e-4  # The authors' is three times as large here too.
    if (model, cut_off, percent) == ("LSTM", 6, 100):
        changes["epochs"] = 64  # With half as many it underfits.
    epochs = changes["epochs"] * (2 if percent <= 10 else 1)
    return {"recipe": "paper"} | run | changes | {"epochs": epochs, "decay_epochs": epochs}


def by_size(run: Result) -> dict[int, float]:
    """Bin 0 has six test pairs, and the paper leaves it out."""
    found = run.metrics["test"]["by_size"].items()
    return {int(size): 100 * accuracy for size, accuracy in found if int(size)}


def majority(run: Result) -> dict[int, float]:
    """The accuracy by size of always answering the label that is commonest on dev."""
    counts = run.metrics["dev"]["confusion"]
    commonest = max(counts, key=lambda label: sum(counts[label].values()))
    hits = collections.defaultdict(list)
    for pair in mt.Run(run.folder).examples("test"):
        hits[min(mt.logic.formula_size(pair), DEEP[-1])].append(100 * (pair.label == commonest))
    return {size: statistics.mean(hits[size]) for size in sorted(hits) if size}


def on_generated(run: Result) -> list[str]:
    """The accuracy on formulas far larger than the corpus's."""
    loaded = mt.Run(run.folder)
    sets = (mt.logic.generate(GENERATED_PAIRS, "test", size=size) for size in GENERATED)
    scores = map(loaded.evaluate, sets)
    return [f"{100 * s['accuracy']:.1f} ({100 * s['majority']:.1f})" for s in scores]


def size_table(curves: dict[str, dict[int, float]], published: dict[str, Any]) -> str:
    rows = {}
    for model, curve in curves.items():
        theirs = statistics.mean(published[model]) if model in published else None
        deep = [statistics.mean(curve[size] for size in DEEP)]
        rows[model] = [*(f"{value:.1f}" for value in curve.values()), spread(deep, theirs)]
    return table(["Model", *map(str, curves["Majority"]), "Mean of 7 to 12 (published)"], rows)


def main() -> None:
    options = parse_options(__doc__, MODELS)
    study, results = Study("logic", options), options.results
    on_curve = [model for model in options.only if model in PAPER]
    keys = [(model, cut_off, 100) for cut_off in CUT_OFFS[::-1] for model in options.only]
    keys += [(model, 6, percent) for percent in PERCENTAGES[-2::-1] for model in on_curve]
    runs = dict(zip(keys, study.run_all(options_of(*key) for key in keys), strict=True))

    baseline = {"Majority": majority(runs[keys[0]])}
    curves = {c: {m: by_size(runs[m, c, 100]) for m in options.only} | baseline for c in CUT_OFFS}
    points = {
        cut_off: {m: dict(zip(DEEP, row, strict=True)) for m, row in rows.items()}
        for cut_off, rows in PUBLISHED.items()
    }
    draw_by_size(curves, points, results / "logic-by-size.png")
    pages = ["# Logic", "Test accuracy in percent. [The method](../../docs/logic.md)."]
    for cut_off in CUT_OFFS:
        pages += [f"## By size, trained on ≤{cut_off}"]
        pages += [size_table(curves[cut_off], PUBLISHED.get(cut_off, {}))]
    if on_curve:
        learning = {
            model: {p: 100 * runs[model, 6, p].metrics["test"]["accuracy"] for p in PERCENTAGES}
            for model in on_curve
        }
        draw_learning_curve(learning, results / "logic-learning-curve.png")
        rows = {m: [f"{value:.1f}" for value in curve.values()] for m, curve in learning.items()}
        pages += ["## Over all sizes, by the share of ≤6 that was trained on"]
        pages += [table(["Model", *(f"{percent}%" for percent in PERCENTAGES)], rows)]
    if "best" in options.only:
        rows = {f"≤{c}": on_generated(runs["best", c, 100]) for c in CUT_OFFS}
        pages += [f"## `best` on {GENERATED_PAIRS:,} generated pairs (majority)"]
        pages += [table(["Trained on", *(f"{size} connectives" for size in GENERATED)], rows)]
    publish(results / "logic.md", *pages)
    study.rows = {model: [runs[model, 6, 100]] for model in options.only}
    study.export_best()


if __name__ == "__main__":
    main()
