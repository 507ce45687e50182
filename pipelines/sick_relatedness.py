"""The slides' SICK relatedness table."""

import numpy as np
from study import Study, parse_options
from tables import (
    CELL_CLAIMS,
    CLAIM_HEADER,
    candidates_table,
    paired_bootstrap,
    publish_rows,
    spread,
    table,
    trials_table,
)

METRICS = ("pearson", "spearman", "mse")
PUBLISHED = {
    "LSTM": (0.8409, 0.7782, 0.3035),
    "TreeLSTM (C)": (0.8497, 0.7904, 0.2861),
    "N-ary TreeLSTM (C)": (None, None, None),
    "TreeLSTM (D)": (0.8631, 0.8034, 0.2600),
    "TreeLSTM (A)": (0.8415, 0.7742, 0.2986),
    "mTreeLSTM (A)": (0.8527, 0.7884, 0.2788),
    "mTreeLSTM (D)": (0.8717, 0.8141, 0.2443),
    "best": (None, None, None),
}
CANDIDATES = [
    {"learning_rate": 4e-3, "recurrent_dropout": 0.3},
    {"learning_rate": 4e-3, "recurrent_dropout": 0.15},
    {"learning_rate": 8e-3, "recurrent_dropout": 0.15},
    {"learning_rate": 8e-3, "recurrent_dropout": 0.0},
]


def compare(better: np.ndarray, worse: np.ndarray, truth: np.ndarray) -> list[str]:
    """The difference in Pearson's r, each averaged over its seeds."""

    def pearson(runs: np.ndarray, sample: np.ndarray) -> float:
        return np.corrcoef(truth[sample], runs[:, sample])[0, 1:].mean()

    return paired_bootstrap(lambda s: pearson(better, s) - pearson(worse, s), len(truth), 4)


def main() -> None:
    options = parse_options(__doc__, PUBLISHED, seeds=5)
    study = Study("sick-relatedness", options)
    study.train_rows(study.available("*/a.amr"), "pearson", CANDIDATES)
    scores = {
        row: [spread(study.scores(row, m), p, 4) for m, p in zip(METRICS, published, strict=True)]
        for row, published in PUBLISHED.items()
    }
    truth = np.array([pair.label for pair in study.test_examples()], float)
    predicted = {row: study.predictions(row, "score") for row in study.rows}
    claims = {
        f"{better} beats {worse}: Pearson": compare(predicted[better], predicted[worse], truth)
        for better, worse in CELL_CLAIMS
        if {better, worse} <= predicted.keys()
    }
    publish_rows(
        options.results / "sick-relatedness.md",
        "# SICK relatedness",
        ["Model", "Pearson", "Spearman", "MSE"],
        scores,
        table(CLAIM_HEADER, claims),
        "## The search",
        candidates_table(CANDIDATES),
        trials_table("Dev Pearson", study.trials),
        trained=study.rows,
        seeds=options.seeds,
        what="scores",
    )
    study.export_best("pearson")


if __name__ == "__main__":
    main()
