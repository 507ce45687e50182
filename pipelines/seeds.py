"""One `paper` model of a task, with its settings and its restart chosen on dev over seeds."""

import statistics
from string import ascii_uppercase
from typing import Any, NamedTuple

import logic
from study import MODELS, Result, Study, common_options
from tables import candidates_table, publish, spread, table

SEEDS = range(10, 13)  # No other table has these, so none of their test scores was known.


class Row(NamedTuple):
    """A published figure, and what may be tried to reach it."""

    title: str
    published: float
    model: dict[str, Any]
    candidates: list[dict[str, Any]]
    metric: str = "accuracy"


def grid(names: str, *rows: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


ROWS = {
    "sst-binary": Row(
        "mTreeLSTM (D) on binary SST, accuracy in percent",
        85.7,
        MODELS["mTreeLSTM (D)"],
        grid(
            "tune_vectors l2 input_dropout recurrent_dropout learning_rate averaging",
            (True, 1e-4, 0.5, 0.0, 4e-3, 0.99),
            (False, 1e-5, 0.5, 0.0, 4e-3, 0.99),
            (False, 1e-4, 0.5, 0.2, 4e-3, 0.997),
            (False, 1e-4, 0.3, 0.1, 2e-3, 0.997),
        ),
    ),
    "sick-relatedness": Row(
        "mTreeLSTM (D) on SICK relatedness, Pearson's r",
        0.8717,
        MODELS["mTreeLSTM (D)"],
        grid(
            "learning_rate recurrent_dropout input_dropout l2 epochs",
            (4e-3, 0.15, 0.0, 1e-5, 10),
            (3e-3, 0.15, 0.0, 5e-5, 15),
            (3e-3, 0.15, 0.1, 1e-5, 15),
        ),
        "pearson",
    ),
    "logic": Row(
        "TreeRNN on logic, trained on ≤6, accuracy in percent over sizes 7 to 12",
        93.4,
        logic.schedule("TreeRNN", 6, 100) | logic.rules(logic.CANDIDATES[0], 6),
        grid("epochs decay_epochs", (48, 48)),
    ),
}


def main() -> None:
    parser = common_options(__doc__, vectors=True)
    parser.add_argument("task", choices=ROWS)
    parser.add_argument("--epochs", type=int, help="in place of the recipe's, for a trial run")
    options = parser.parse_args()
    options.vectors = None if options.task == "logic" else options.vectors
    row, study = ROWS[options.task], Study(options.task, options)
    factor, digits = (100, 1) if row.metric == "accuracy" else (1, 4)

    def runs(candidate: dict[str, Any], score_test: bool) -> list[Result]:
        return study.run_all((row.model | candidate | {"seed": s} for s in SEEDS), score_test)

    def on_test(run: Result) -> float:
        if options.task == "logic":
            return logic.deep_mean(logic.by_size(run))
        return factor * run.metrics["test"][row.metric]

    is_settled = len(row.candidates) == 1  # Then no run needs to be opened a second time.
    trials = [
        [factor * run.metrics["dev"][row.metric] for run in runs(candidate, score_test=is_settled)]
        for candidate in row.candidates
    ]
    dev = max(trials, key=statistics.mean)
    winner, restart = trials.index(dev), dev.index(max(dev))
    test = list(map(on_test, runs(row.candidates[winner], score_test=True)))

    def cells(scores: list[float]) -> list[str]:
        return [*(spread([s], None, digits) for s in scores), spread(scores, None, digits)]

    found = [spread(test, None, digits), spread([test[restart]], None, digits), str(row.published)]
    rows = {f"{c}, dev": cells(scores) for c, scores in zip(ascii_uppercase, trials, strict=False)}
    rows[f"**{ascii_uppercase[winner]}, test**"] = cells(test)
    publish(
        options.results / f"seeds-{options.task}.md",
        f"# {row.title}",
        "Only the candidate with the best mean on dev is scored on test. "
        "[The method](../../docs/results.md#choosing-over-seeds).",
        table(
            ["", "Mean ± deviation", "The seed that is best on dev", "Published"], {"Test": found}
        ),
        table(["Candidate", *(f"Seed {seed}" for seed in SEEDS), "Mean ± deviation"], rows),
        candidates_table(row.candidates),
    )


if __name__ == "__main__":
    main()
