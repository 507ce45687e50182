"""The slides' sentiment table."""

from study import Study, parse_options
from tables import (
    CELL_CLAIMS,
    CLAIM_HEADER,
    accuracy_claims,
    candidates_table,
    publish_rows,
    spread,
    table,
    trials_table,
)

TASKS = ("sst-fine", "sst-binary")
PUBLISHED = {
    "LSTM": (45.6, 85.6),
    "TreeLSTM (C)": (46.3, 85.8),
    "N-ary TreeLSTM (C)": (None, None),
    "TreeLSTM (D)": (46.0, 85.0),
    "TreeLSTM (A)": (44.4, 82.9),
    "mTreeLSTM (A)": (45.2, 83.2),
    "mTreeLSTM (D)": (46.7, 85.7),
    "best": (None, None),
}
CANDIDATES = [
    {"tune_vectors": False, "l2": 1e-5, "input_dropout": 0.3, "recurrent_dropout": 0.2},
    {"tune_vectors": False, "l2": 1e-5, "input_dropout": 0.5, "recurrent_dropout": 0.0},
    {"tune_vectors": True, "l2": 1e-4, "input_dropout": 0.5, "recurrent_dropout": 0.0},
]


def main() -> None:
    options = parse_options(__doc__, PUBLISHED, seeds=3)
    accuracies: dict[str, list[str]] = {row: [] for row in PUBLISHED}
    claims, trials = {}, []
    for column, task in enumerate(TASKS):
        study = Study(task, options)
        study.train_rows(study.available("*/sents.amr"), candidates=CANDIDATES)
        trials.append(trials_table(f"Dev accuracy, {task}", study.trials))
        for row, published in PUBLISHED.items():
            accuracies[row].append(spread(study.scores(row, "accuracy", 100), published[column]))
        claims |= accuracy_claims(study.hits(), CELL_CLAIMS, task)
        study.export_best()
    publish_rows(
        options.results / "sst.md",
        "# Sentiment",
        ["Model", "Fine-grained", "Binary"],
        accuracies,
        table(CLAIM_HEADER, claims),
        "## The search",
        candidates_table(CANDIDATES),
        *trials,
        trained=study.rows,
        seeds=options.seeds,
    )


if __name__ == "__main__":
    main()
