"""The slides' SNLI table."""

from study import Study, parse_options
from tables import CELL_CLAIMS, CLAIM_HEADER, accuracy_claims, legend, publish, spread, table

PUBLISHED = {
    "LSTM": 77.6,
    "TreeLSTM (D)": 81.0,
    "TreeLSTM (A)": None,
    "mTreeLSTM (A)": None,
    "mTreeLSTM (D)": 81.9,
    "best": None,
}
LABELLED_TRAINING_PAIRS = 549_367


def main() -> None:
    options = parse_options(__doc__, PUBLISHED, seeds=3)
    study = Study("snli", options)
    study.train_rows(study.available("amr/*.amr"))
    count = next(iter(study.rows.values()))[0].metrics["train_count"]
    warning = (
        f"**Not comparable with the published figures:** trained on {count:,} pairs, "
        f"{count / LABELLED_TRAINING_PAIRS:.1%} of the training set."
    )
    accuracies = {
        row: [spread(study.scores(row, "accuracy", 100), published)]
        for row, published in PUBLISHED.items()
    }
    publish(
        options.results / "snli.md",
        "# SNLI",
        warning if count < LABELLED_TRAINING_PAIRS else "",
        legend(options.seeds),
        table(["Model", "Accuracy"], accuracies),
        table(CLAIM_HEADER, accuracy_claims(study.hits(), CELL_CLAIMS)),
    )
    study.export_best()


if __name__ == "__main__":
    main()
