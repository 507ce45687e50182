"""The slides' SICK entailment and model-size tables."""

import csv
import re
from pathlib import Path

import numpy as np
from study import Study, paired_bootstrap, parse_options, spread, table

PUBLISHED = {
    "mTreeLSTM (D)": (84.0, 81.6, 87.8),
    "TreeLSTM (D)": (82.9, 81.0, 84.3),
    "mTreeLSTM (A)": (83.3, 85.3, 88.5),
    "TreeLSTM (A)": (82.6, 84.0, 88.2),
    "TreeLSTM (C)": (79.0, 78.1, 85.3),
    "N-ary TreeLSTM (C)": (None, None, None),
    "LSTM": (77.3, 74.6, 77.5),
    "addTreeLSTM (D)": (83.4, None, None),
    "fullTreeLSTM (D)": (83.5, None, None),
}
SIZES = {"TreeLSTM (D)": "301K", "addTreeLSTM (D)": "361K", "fullTreeLSTM (D)": "1.1M"}
SIZES["mTreeLSTM (D)"] = "361K"
CLAIMS = [
    ("mTreeLSTM (D)", "TreeLSTM (D)", "all"),
    ("mTreeLSTM (A)", "TreeLSTM (A)", "all"),
    ("mTreeLSTM (A)", "mTreeLSTM (D)", "long"),
    ("mTreeLSTM (A)", "mTreeLSTM (D)", "negation"),
    ("TreeLSTM (A)", "TreeLSTM (D)", "long"),
    ("TreeLSTM (A)", "TreeLSTM (D)", "negation"),
]
LONG = 18
NEGATION = re.compile(r"\b(no|not|nobody|none|nothing|never)\b|n't", re.IGNORECASE)


def read_test(folder: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The test labels, and which pairs each column covers."""
    with (folder / "SICK_test_annotated.txt").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    pairs = [(row["sentence_A"], row["sentence_B"]) for row in rows]
    return np.array([row["entailment_judgment"] for row in rows]), {
        "all": np.ones(len(rows), bool),
        "long": np.array([max(len(text.split()) for text in pair) > LONG for pair in pairs]),
        "negation": np.array([any(map(NEGATION.search, pair)) for pair in pairs]),
    }


def main() -> None:
    options = parse_options(__doc__, seeds=5)
    study = Study("sick-entailment", options)
    for row in filter(options.only.__contains__, PUBLISHED):
        study.add(row)
    truth, subsets = read_test(options.data)
    right = {row: 100.0 * (study.predictions(row, "label") == truth) for row in study.folders}

    accuracies = {
        row: [
            spread(right[row][:, chosen].mean(axis=1).tolist(), published)
            for chosen, published in zip(subsets.values(), PUBLISHED[row], strict=True)
        ]
        for row in right
    }
    sizes = {
        row: [f"{study.metrics[row][0]['parameters']:,} ({size})"]
        for row, size in SIZES.items()
        if row in right
    }
    claims = {}
    for better, worse, subset in CLAIMS:
        if {better, worse} <= right.keys():
            gains = (right[better].mean(axis=0) - right[worse].mean(axis=0))[subsets[subset]]
            result = paired_bootstrap(lambda sample, g=gains: g[sample].mean(), len(gains), 1)
            claims[f"{better} beats {worse}: {subset}"] = result
    study.publish(
        "# SICK entailment",
        f"Test accuracy in percent: mean ± deviation of {options.seeds} seeds (published). "
        "[The method](../../docs/results.md) defines the rows and columns.",
        table(
            ["Model", *(f"{name} ({s.sum():,} pairs)" for name, s in subsets.items())], accuracies
        ),
        table(["Model", "Parameters"], sizes),
        table(["Claim", "Difference", "95% interval", "Here"], claims),
    )
    study.export_best("accuracy")


if __name__ == "__main__":
    main()
