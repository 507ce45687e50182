"""The slides' SICK entailment and model-size tables."""

import numpy as np
from study import Study, parse_options
from tables import CELL_CLAIMS, CLAIM_HEADER, accuracy_claims, publish_rows, spread, table

import tf_mtree as mt

PUBLISHED = {
    "LSTM": (77.3, 74.6, 77.5),
    "TreeLSTM (C)": (79.0, 78.1, 85.3),
    "N-ary TreeLSTM (C)": (None, None, None),
    "TreeLSTM (D)": (82.9, 81.0, 84.3),
    "TreeLSTM (A)": (82.6, 84.0, 88.2),
    "mTreeLSTM (A)": (83.3, 85.3, 88.5),
    "mTreeLSTM (D)": (84.0, 81.6, 87.8),
    "addTreeLSTM (D)": (83.4, None, None),
    "fullTreeLSTM (D)": (83.5, None, None),
    "best": (None, None, None),
}
SIZES = {
    "TreeLSTM (D)": "301K",
    "addTreeLSTM (D)": "361K",
    "fullTreeLSTM (D)": "1.1M",
    "mTreeLSTM (D)": "361K",
}
AMR_CLAIMS = [("mTreeLSTM (A)", "mTreeLSTM (D)"), ("TreeLSTM (A)", "TreeLSTM (D)")]
LONG = 18
NEGATIONS = {"no", "not", "n't", "nobody", "none", "nothing", "never"}


def subsets_of(pairs: list[mt.Pair]) -> dict[str, np.ndarray]:
    """Which pairs each column covers."""
    words = [[word.lower() for word in (*pair.a.words, *pair.b.words)] for pair in pairs]
    return {
        "all": np.ones(len(pairs), bool),
        "long": np.array([max(len(pair.a.words), len(pair.b.words)) > LONG for pair in pairs]),
        "negation": np.array([not NEGATIONS.isdisjoint(both) for both in words]),
    }


def main() -> None:
    options = parse_options(__doc__, PUBLISHED, seeds=5)
    study = Study("sick-entailment", options)
    study.train_rows(study.available("*/a.amr"))
    hits, subsets = study.hits(), subsets_of(study.test_examples())

    accuracies: dict[str, list[str]] = {row: [] for row in PUBLISHED}
    claims = {}
    for column, (name, chosen) in enumerate(subsets.items()):
        within = {row: runs[:, chosen] for row, runs in hits.items() if chosen.any()}
        for row, published in PUBLISHED.items():
            means = [run.mean() for run in within.get(row, ())]
            accuracies[row].append(spread(means, published[column]))
        claims |= accuracy_claims(within, CELL_CLAIMS if name == "all" else AMR_CLAIMS, name)
    sizes = {
        row: [f"{study.rows[row][0].metrics['parameters']:,} ({size})", accuracies[row][0]]
        for row, size in SIZES.items()
        if row in hits
    }
    path, title = options.results / "sick-entailment.md", "# SICK entailment"
    header = ["Model", *(f"{name} ({chosen.sum():,} pairs)" for name, chosen in subsets.items())]
    more = (table(["Model", "Parameters", "Accuracy"], sizes), table(CLAIM_HEADER, claims))
    publish_rows(path, title, header, accuracies, *more, trained=hits, seeds=options.seeds)
    study.export_best()


if __name__ == "__main__":
    main()
