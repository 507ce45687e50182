"""The logic study of Bowman, Manning and Potts, and a model that is made for logic."""

import collections
import itertools
import statistics
from pathlib import Path
from typing import Any

from logic_figures import Curve, draw_by_size, draw_learning_curve
from study import Result, Study, parse_options
from tables import candidates_table, publish, spread, table, trials_table

import tf_mtree as mt

# On a chain the child-sum cell is a plain LSTM, and needs no padding.
PAPER = {
    "TreeRNN": {"cell": "tree-rnn"},
    "TreeRNTN": {"cell": "tree-rntn"},
    "TreeLSTM": {"cell": "nary-lstm", "state": "c"},
    "LSTM": {"cell": "child-sum", "structure": "sequence", "state": "c"},
}
MODELS = PAPER | {"Bag of words": {"cell": "bag-of-words"}}
EPOCHS, BATCH_SIZE = 24, 128  # The paper's 100 epochs at batch 32 would take half a day.
CANDIDATES = [
    {"optimizer": "adadelta", "learning_rate": 2.0, "l2": 1e-3, "clip_norm": 32.0},
    {"optimizer": "adadelta", "learning_rate": 1.0, "l2": 1e-3, "clip_norm": 0.5},
    {"optimizer": "adadelta", "learning_rate": 10.0, "l2": 3e-4, "clip_norm": 0.3},
    {"optimizer": "adam", "learning_rate": 1e-2, "l2": 1e-4, "clip_norm": 1.0},
]
L2_FACTORS = {3: 1.0, 4: 0.5, 6: 0.3}  # By the largest training size: more pairs need less.
PAPER_SEEDS = {("TreeRNN", 6, 100): range(3)}  # Every other run has seed 0 alone.
CUT_OFFS, PERCENTAGES, DEEP, GENERATED = (3, 4, 6), (1, 3, 10, 30, 100), range(7, 13), (20, 50)
GENERATED_PAIRS = 2000
SEEDS = range(30, 40)  # For `best`. Its search, on the same pairs, had seeds 0 to 2.
METHOD = "[The method](../../docs/logic.md)."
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


def schedule(model: str, cut_off: int, percent: int) -> dict[str, Any]:
    """What `mt.train` takes for a model and a training set, less what the search chooses."""
    run = {"recipe": "paper"} | MODELS[model] | {"max_size": cut_off, "train_share": percent / 100}
    epochs = EPOCHS * (2 if percent <= 10 else 1)
    return run | {"batch_size": BATCH_SIZE, "epochs": epochs, "decay_epochs": epochs}


def rules(candidate: dict[str, Any], cut_off: int) -> dict[str, Any]:
    """A candidate's settings for a training set."""
    l2 = round(candidate["l2"] * L2_FACTORS[cut_off], 9)
    return candidate | {"l2": l2, "embedding_optimizer": candidate["optimizer"]}


def train_paper(study: Study, models: list[str]) -> dict[tuple[str, int, int], list[Result]]:
    """The runs of each model, cut-off and percentage. The search is on the smallest cut-off."""
    first = CUT_OFFS[0]
    tried = [rules(candidate, first) for candidate in CANDIDATES]
    winners = study.choose({model: schedule(model, first, 100) for model in models}, tried)
    chosen = {model: CANDIDATES[tried.index(winners[model])] for model in models}

    keys = [(model, cut_off, 100) for cut_off in CUT_OFFS[::-1] for model in models]
    keys += [(m, 6, percent) for percent in PERCENTAGES[-2::-1] for m in models if m in PAPER]
    options = {key: schedule(*key) | rules(chosen[key[0]], key[1]) for key in keys}
    return study.run_seeds(options, {key: PAPER_SEEDS.get(key, range(1)) for key in keys})


def by_size(run: Result) -> Curve:
    """Bin 0 has six test pairs, and the paper leaves it out."""
    found = run.metrics["test"]["by_size"].items()
    return {int(size): 100 * accuracy for size, accuracy in found if int(size)}


def deep_mean(curve: Curve) -> float:
    return statistics.mean(curve[size] for size in DEEP)


def majority(run: Result) -> Curve:
    """The accuracy by size of always answering the label that is commonest on dev."""
    counts = run.metrics["dev"]["confusion"]
    commonest = max(counts, key=lambda label: sum(counts[label].values()))
    hits = collections.defaultdict(list)
    for pair in mt.Run(run.folder).examples("test"):
        hits[min(mt.logic.formula_size(pair), DEEP[-1])].append(100 * (pair.label == commonest))
    return {size: statistics.mean(hits[size]) for size in sorted(hits) if size}


def mean_curve(seeds: list[Curve]) -> Curve:
    return {size: statistics.mean(curve[size] for curve in seeds) for size in seeds[0]}


def size_table(curves: dict[str, list[Curve]], published: dict[str, Any]) -> str:
    """`curves` has each seed of each model."""
    rows = {}
    for model, seeds in curves.items():
        theirs = statistics.mean(published[model]) if model in published else None
        name = f"{model}, {len(seeds)} seeds" if len(seeds) > 1 else model
        rows[name] = [f"{value:.1f}" for value in mean_curve(seeds).values()]
        rows[name] += [spread(list(map(deep_mean, seeds)), theirs)]
    return table(["Model", *map(str, curves["Majority"][0]), "Mean of 7 to 12 (published)"], rows)


def paper_page(study: Study, models: list[str], results: Path) -> None:
    """The paper's two figures, and their numbers."""
    runs = train_paper(study, models)
    study.rows |= {model: runs[model, 6, 100] for model in models}

    baseline = {"Majority": [majority(runs[models[0], 6, 100][0])]}
    curves = {
        cut_off: {m: list(map(by_size, runs[m, cut_off, 100])) for m in models} | baseline
        for cut_off in CUT_OFFS
    }
    means = {c: {m: mean_curve(seeds) for m, seeds in curves[c].items()} for c in CUT_OFFS}
    points = {
        cut_off: {m: dict(zip(DEEP, row, strict=True)) for m, row in rows.items()}
        for cut_off, rows in PUBLISHED.items()
    }
    draw_by_size(means, points, results / "logic-by-size.png")
    pages = ["# Logic", f"Test accuracy in percent, of one seed unless a row says more. {METHOD}"]
    for cut_off in CUT_OFFS:
        pages += [f"## By size, trained on ≤{cut_off}"]
        pages += [size_table(curves[cut_off], PUBLISHED.get(cut_off, {}))]
    if on_curve := [model for model in models if model in PAPER]:
        learning = {  # With seed 0 at every share.
            m: {p: 100 * runs[m, 6, p][0].metrics["test"]["accuracy"] for p in PERCENTAGES}
            for m in on_curve
        }
        draw_learning_curve(learning, results / "logic-learning-curve.png")
        rows = {m: [f"{value:.1f}" for value in curve.values()] for m, curve in learning.items()}
        pages += ["## Over all sizes, by the share of ≤6 that was trained on"]
        pages += [table(["Model", *(f"{percent}%" for percent in PERCENTAGES)], rows)]
    pages += ["## The search", candidates_table(CANDIDATES)]
    pages += [trials_table(f"Dev accuracy on ≤{CUT_OFFS[0]}", study.trials)]
    publish(results / "logic.md", *pages)


def best_page(study: Study, results: Path) -> None:
    """`best` on the corpus's long formulas, and on generated ones that are far longer."""
    options = {f"≤{cut_off}": {"recipe": "best", "max_size": cut_off} for cut_off in CUT_OFFS}
    first, *_ = options
    runs = study.run_seeds(options, dict.fromkeys(options, SEEDS[:1]) | {first: SEEDS})
    study.rows["best"] = runs["≤6"]

    sets = [list(mt.logic.generate(GENERATED_PAIRS, "test", size=size)) for size in GENERATED]
    scores = {}
    for run in itertools.chain(*runs.values()):
        found = list(map(mt.Run(run.folder).evaluate, sets))
        scores[run.folder] = [deep_mean(by_size(run)), *(100 * s["accuracy"] for s in found)]

    def cells(seeds: list[Result]) -> list[str]:
        return [spread(v, None) for v in zip(*(scores[run.folder] for run in seeds), strict=True)]

    rows = {name: [str(len(seeds)), *cells(seeds)] for name, seeds in runs.items()}
    rows["Majority"] = ["", "", *(f"{100 * s['majority']:.1f}" for s in found)]
    each = {str(seed): cells([run]) for seed, run in zip(SEEDS, runs[first], strict=True)}
    sizes = ["Mean of 7 to 12", *map(str, GENERATED)]
    publish(
        results / "logic-best.md",
        "# Logic, `best` recipe",
        f"Test accuracy in percent by size: mean ± deviation over runs. Sizes over 12 have "
        f"{GENERATED_PAIRS:,} generated pairs each. {METHOD}",
        table(["Trained on", "Runs", *sizes], rows),
        table([f"Seed on {first}", *sizes], each),
    )


def main() -> None:
    options = parse_options(__doc__, [*MODELS, "best"])
    study = Study("logic", options)
    if models := [model for model in options.only if model != "best"]:
        paper_page(study, models, options.results)
    if "best" in options.only:
        best_page(study, options.results)
    study.export_best()


if __name__ == "__main__":
    main()
