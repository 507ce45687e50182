"""What a job of the table declares."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Options = dict[str, Any]


def as_sequence(options: Options) -> Options:
    """The options of the same recipe on a chain of the same nodes."""
    return options | {"structure": "sequence"}


def stored_scores(run: Path) -> dict[str, Any]:
    """The test scores that a run has stored."""
    return json.loads((run / "metrics.json").read_bytes())["test"]


def predictions(run: Path) -> list[dict[str, Any]]:
    """A run's predictions for its test split, in that file's order."""
    return list(map(json.loads, (run / "predictions.jsonl").read_bytes().splitlines()))


@dataclass(frozen=True)
class Job:
    """One data set, and how to train and score on it.

    Attributes:
        title: The job's name in the table.
        task: The task of `mt.train`.
        options: Gives the options of `mt.train` that name the data, and no setting. It may write
            files to the folder that it is given.
        scores: Gives a finished run's test scores, by the names in `digits`.
        digits: How many decimals each score is shown with.
        chain: From the default's options to those of the best chain.
    """

    title: str
    task: str
    options: Callable[[Path], Options]
    scores: Callable[[Path], dict[str, float]]
    digits: Mapping[str, int]
    chain: Callable[[Options], Options] = field(default=as_sequence)
