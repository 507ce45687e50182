"""The slides' SICK relatedness table."""

import numpy as np
from study import Study, parse_options
from tables import (
    CELL_CLAIMS,
    CLAIM_HEADER,
    legend,
    paired_bootstrap,
    publish,
    publish_best,
    spread,
    table,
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
RATES = (1e-3, 2e-3, 4e-3)


def compare(better: np.ndarray, worse: np.ndarray, truth: np.ndarray) -> list[str]:
    """The difference in Pearson's r, each averaged over its seeds."""

    def pearson(runs: np.ndarray, sample: np.ndarray) -> float:
        return np.corrcoef(truth[sample], runs[:, sample])[0, 1:].mean()

    return paired_bootstrap(lambda s: pearson(better, s) - pearson(worse, s), len(truth), 4)


def main() -> None:
    options = parse_options(__doc__, PUBLISHED, seeds=5)
    study = Study("sick-relatedness", options)
    study.train_rows(study.available("*/a.amr"), "pearson", RATES)
    scores = {}
    for row, published in PUBLISHED.items():
        cells = [
            spread(study.scores(row, m), p, 4) for m, p in zip(METRICS, published, strict=True)
        ]
        scores[row] = [
            *cells,
            str(study.setting(row, "learning_rate") if row in study.rows else ""),
        ]
    truth = np.array([pair.label for pair in study.test_examples()], float)
    predicted = {row: study.predictions(row, "score") for row in study.rows}
    claims = {
        f"{better} beats {worse}: Pearson": compare(predicted[better], predicted[worse], truth)
        for better, worse in CELL_CLAIMS
        if {better, worse} <= predicted.keys()
    }
    path, title = options.results / "sick-relatedness.md", "# SICK relatedness"
    header, best = ["Model", "Pearson", "Spearman", "MSE", "Rate chosen on dev"], scores.pop("best")
    if "best" in study.rows:
        publish_best(path, title, header[:-1], best[:-1], options.seeds, "scores")
    if study.rows.keys() - {"best"}:
        tables = (table(header, scores), table(CLAIM_HEADER, claims))
        publish(path, title, legend(options.seeds, "scores"), *tables)
    study.export_best("pearson")


if __name__ == "__main__":
    main()
