"""The slides' SICK relatedness table."""

import numpy as np
from study import Study, paired_bootstrap, parse_options, spread, table

import tf_mtree as mt

PUBLISHED = {
    "mTreeLSTM (D)": (0.8717, 0.8141, 0.2443),
    "TreeLSTM (D)": (0.8631, 0.8034, 0.2600),
    "mTreeLSTM (A)": (0.8527, 0.7884, 0.2788),
    "TreeLSTM (A)": (0.8415, 0.7742, 0.2986),
    "TreeLSTM (C)": (0.8497, 0.7904, 0.2861),
    "N-ary TreeLSTM (C)": (None, None, None),
    "LSTM": (0.8409, 0.7782, 0.3035),
}
CLAIMS = [("mTreeLSTM (D)", "TreeLSTM (D)"), ("mTreeLSTM (A)", "TreeLSTM (A)")]
RATES = (1e-3, 2e-3, 4e-3)


def compare(better: np.ndarray, worse: np.ndarray, truth: np.ndarray) -> list[str]:
    """The difference in Pearson's r, each averaged over its seeds."""

    def pearson(runs: np.ndarray, sample: np.ndarray) -> float:
        return np.corrcoef(truth[sample], runs[:, sample])[0, 1:].mean()

    return paired_bootstrap(lambda s: pearson(better, s) - pearson(worse, s), len(truth), 4)


def main() -> None:
    options = parse_options(__doc__, seeds=5)
    study, scores = Study("sick-relatedness", options), {}
    for row in filter(options.only.__contains__, PUBLISHED):
        rate = study.best_rate(row, RATES, "pearson")
        study.add(row, learning_rate=rate)
        columns = zip(("pearson", "spearman", "mse"), PUBLISHED[row], strict=True)
        tests = [metrics["test"] for metrics in study.metrics[row]]
        scores[row] = [*(spread([t[name] for t in tests], p, 4) for name, p in columns), str(rate)]
    truth = np.array([pair.label for pair in mt.read(options.data / "test")], float)
    claims = {
        f"{a} beats {b}": compare(
            study.predictions(a, "score"), study.predictions(b, "score"), truth
        )
        for a, b in CLAIMS
        if {a, b} <= scores.keys()
    }
    study.publish(
        "# SICK relatedness",
        f"Test scores: mean ± deviation of {options.seeds} seeds (published). "
        "[The method](../../docs/results.md) defines the rows.",
        table(["Model", "Pearson", "Spearman", "MSE", "Rate chosen on dev"], scores),
        table(["Claim", "Difference in Pearson", "95% interval", "Here"], claims),
    )
    study.export_best("pearson")


if __name__ == "__main__":
    main()
