"""How often the default calls an input unfamiliar: ordinary ones, and ones that were made odd.

It also trains on query plans, to see what their times do past the training range.

python -m benchmarks.unfamiliar
"""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import tf_mtree as mt
from benchmarks import field_jobs
from benchmarks.field_jobs import Splits
from benchmarks.measuring import DATA, publish, table
from benchmarks.workloads import library_functions
from tf_mtree.model.prepared import prepare
from tf_mtree.training.trainer import Trainer

FEW, DRAWS, FACTORS = 400, 3, (1, 10**2, 10**4, 10**6)
Change = Callable[[mt.Tree], mt.Tree]


def scaled(plan: mt.Tree, factor: float, names: Sequence[str]) -> mt.Tree:
    larger = {name: [factor * number for number in plan.fields[name]] for name in names}
    return plan.replace(fields={**plan.fields, **larger})


def more_rows(plan: mt.Tree) -> mt.Tree:
    """Only the rows grow, and not the costs."""
    return scaled(plan, 10_000, ["Plan Rows"])


def new_operator(plan: mt.Tree) -> mt.Tree:
    *others, last = plan.fields["Node Type"]
    return plan.replace(fields={**plan.fields, "Node Type": [*others, f"Vectorized {last}"]})


def without_rows(plan: mt.Tree) -> mt.Tree:
    rows = [*plan.fields["Plan Rows"][:-1], None]
    return plan.replace(fields={**plan.fields, "Plan Rows": rows})


def backwards(sentence: mt.Tree) -> mt.Tree:
    return mt.transforms.map_tokens(sentence, lambda word: word[::-1])


def with_tellurium(molecule: mt.Tree) -> mt.Tree:
    return molecule.replace(tokens=[*molecule.tokens[:-1], "TeH"])


def jobs() -> Iterator[tuple[str, list[Splits], list[Splits], dict[str, Change]]]:
    """Each job's name, its splits with few examples and with all, and its changes."""

    def sizes(train: list[mt.Tree], test: list[mt.Tree]) -> tuple[list[Splits], list[Splits]]:
        draws = (random.Random(seed).sample(train, FEW) for seed in range(DRAWS))
        return [{"train": few, "test": test} for few in draws], [{"train": train, "test": test}]

    changes = {"10,000 times the rows": more_rows, "one unknown operator": new_operator}
    changes["one node without its rows"] = without_rows
    yield "Plans", field_jobs.few_plans(Path()), field_jobs.plans(Path()), changes
    sst = (list(mt.read(DATA / f"sst/trees/{split}.txt")) for split in ("train", "test"))
    yield "Sentences", *sizes(*sst), {"each word backwards": backwards}
    functions = [mt.from_ast(n, label=len(str(file)) % 2) for file, n in library_functions()]
    random.Random(0).shuffle(functions)
    yield "Python functions", *sizes(functions[1000:5000], functions[:1000]), {}
    files = (DATA / f"molecules/{split}.csv.gz" for split in ("train", "test"))
    molecules = (list(mt.read(file, label_column="logd")) for file in files)
    yield "Molecules", *sizes(*molecules), {"one unknown atom": with_tellurium}
    threads = field_jobs.threads(Path())[0]
    yield "Threads", *sizes(threads["train"], threads["test"]), {}


def flagged(splits: Splits, changes: Sequence[Change]) -> list[float]:
    """The percentage of the test examples that have reasons, after each change."""
    task = "regress" if isinstance(splits["train"][0].label, float) else "classify"
    description = prepare(task, train=splits["train"], dev=splits.get("dev")).description
    read = description.reading.as_input
    return [
        100 * np.mean([bool(description.unfamiliar(read(change(tree)))) for tree in splits["test"]])
        for change in changes
    ]


def past_the_range(name: str, splits: Splits) -> Iterator[list[str]]:
    """Yields a row for the default, and one for the same weights without `extrapolate`."""
    data = prepare("regress", train=splits["train"], dev=splits.get("dev"))
    (trainer := Trainer(data)).fit()
    plain = mt.TreeModel.for_data(data, data.description.settings.changed({"extrapolate": False}))
    plain.set_weights(trainer.model.get_weights())
    test, sizes = splits["test"], ["Plan Rows", "Startup Cost", "Total Cost"]
    for setting, model in (("true", trainer.model), ("false", plain)):
        times = np.array(
            [model.predict([scaled(p, x, sizes) for p in test])[:, 0] for x in FACTORS]
        )
        error = np.abs(np.log(times[0] / [plan.label for plan in test])).mean()
        ratios = (f"{ratio:,.0f}" for ratio in np.median(times[1:] / times[0], 1))
        rising = 100 * (np.diff(times, axis=0) > 0).all(0).mean()
        yield [name, setting, f"{error:.3f}", *ratios, f"{rising:.1f}"]


def main() -> None:
    rows = [["Job", "Test examples", f"{FEW} training examples", "All"]]
    for job, few, every, odd in jobs():
        changes = {"as they are": lambda tree: tree, **odd}
        draws, (whole,) = ([flagged(s, [*changes.values()]) for s in x] for x in (few, every))
        for name, own, share in zip(changes, np.transpose(draws), whole, strict=True):
            spread = f"{own.mean():.1f} ({own.min():.1f} to {own.max():.1f})"
            rows.append([job, name, spread, f"{share:.1f}"])
    steps = (f"Times {factor:,}" for factor in FACTORS[1:])
    times = [["Training plans", "`extrapolate`", "Mean log error", *steps, "Always rising (%)"]]
    times += past_the_range(str(FEW), field_jobs.few_plans(Path())[0])
    times += past_the_range("All", field_jobs.plans(Path())[0])
    publish(
        "unfamiliar",
        "Unfamiliar input",
        "The percentage of test examples that get `unfamiliar`. For those that are as they were, "
        f"that is a false alarm or a rare input. With {FEW} training examples it is the mean of "
        f"{DRAWS} draws, with their range. No model is trained, since the reasons need none.",
        table(*rows),
        "Plans and threads (the first fold) are the jobs of [the fields' table](own_fields.md). "
        "Sentences are SST's, and molecules are Lipophilicity in its scaffold split. The functions "
        "are 4,000 of Python's standard library, with 1,000 others as the test.",
        "## Times past the range",
        "The error is on the test plans as they are. Their rows and costs are then multiplied, and "
        "the table has the median factor by which the predicted time grows, and the plans whose "
        "time rises at every step. No such plan was run, so the true times are not known. Each "
        "pair of rows has the weights of one run of the default, with seed 0.",
        table(*times),
    )


if __name__ == "__main__":
    main()
