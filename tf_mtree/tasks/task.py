"""What every task has."""

import functools
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.heads.target import Target
from tf_mtree.recipes.settings import Settings
from tf_mtree.splits.split import Split, input_keys
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.streaming import Stream
from tf_mtree.trees import transforms
from tf_mtree.trees.tree import Example, Tree

T = TypeVar("T")

PARSER_OPTIONS = ("parser_name", "language", "parser_dir", "pretokenized", "encoder")


@dataclass
class Corpus:
    """The examples of each split. `test` may be empty."""

    train: list[Example] | Stream
    dev: list[Example]
    test: list[Example]
    target: Target
    parsed: bool = False  # Whether a parser made any of the trees.
    notes: list[str] = field(default_factory=list)  # For the user.
    reading: Reading = field(default_factory=Reading)  # For the files and texts that come later.
    has_drawn_dev: bool = False  # Whether dev was held out of the training examples.
    # The `input_key`s of what the runs before this one trained on, and whether that is all of it.
    earlier: np.ndarray = field(default_factory=lambda: input_keys([]))
    is_complete: bool = True

    @functools.cached_property
    def split(self) -> Split:
        """What a run stores of these examples."""
        train = self.train.keys if isinstance(self.train, Stream) else input_keys(self.train)
        dev, test = input_keys(self.dev), input_keys(self.test)
        return Split(train, dev, test, self.earlier, self.is_complete)

    @property
    def sample(self) -> list[Example]:
        """The training examples, or as many as a stream holds in memory."""
        return self.train.sample if isinstance(self.train, Stream) else self.train


def _sentence_shape(tree: Tree, structure: str) -> Tree:
    return transforms.chain(tree) if structure == "sequence" else tree


@dataclass(frozen=True)
class Task:
    """A corpus with its recipes.

    Attributes:
        load: Reads the corpus.
        target: What a built-in task predicts; `None` where the data decides.
        recipes: Each gives the settings for a job.
        objective: The dev metric that picks the best epoch and trial, if it is not the head's own.
        structures: The trees that it can run on.
        shape: Turns a tree as read into the job's structure.
        relabel: Turns a label of the corpus's files into the task's; `None` drops the example.
        group: Puts an example in a bin, for `by_size`.
        own_data: Whether it reads the user's files, and so adapts to them and reports baselines.
        options: Those that it reads, among the options that not every task does.
        default_recipe: The recipe of a job that names none.
        adapted: The changes to the recipe `quick`, given the user's settings, the corpus and the
            structure.
        hold_out: Draws dev, if the classes' proportions are not the way to.
        baselines: Scores simple models on dev, if the head's own are not the ones.
        reads_formulas: Whether raw text holds formulas, and not sentences.
    """

    load: Callable[[Job], Corpus]
    recipes: Mapping[str, Callable[[Job], Settings]]
    objective: str = ""
    structures: Sequence[str] = field(default=("dependency", "constituency", "amr", "sequence"))
    shape: Callable[[Tree, str], Tree] = _sentence_shape
    relabel: Callable[[Example], Example | None] = lambda example: example
    group: Callable[[Example], int] | None = None
    target: Target | None = None
    own_data: bool = False
    options: Sequence[str] = PARSER_OPTIONS
    default_recipe: Callable[[Job], str] = lambda _: "paper"
    adapted: Callable[[Settings, Corpus, str | None], dict[str, Any]] | None = None
    hold_out: Callable[..., np.ndarray] | None = None
    baselines: Callable[..., dict[str, Any]] | None = None
    reads_formulas: bool = False


def hold_out(items: Sequence[T], share: float) -> tuple[list[T], list[T]]:
    """Splits off a share, at least one. It is the same for every seed, so runs compare."""
    held = set(random.Random(0).sample(range(len(items)), max(1, round(share * len(items)))))
    kept = [item for i, item in enumerate(items) if i not in held]
    return kept, [items[i] for i in sorted(held)]


def corpus_folder(job: Job, name: str, holding: str) -> Path:
    """The `--data` folder, or else the official corpus. `holding` says what belongs in it."""
    if job.data is None:
        from tf_mtree.corpora.downloads import official_corpus

        return official_corpus(name)
    if not Path(job.data).is_dir():
        raise InputError(f"this is not a folder. Give one with {holding}.", job.data)
    return Path(job.data)


def require_count(items: Sequence[T], count: int, path: Path, other: Path) -> Sequence[T]:
    """Refuses a file that is not as long as the one it goes with."""
    if len(items) != count:
        cause = f"it has {len(items):,} entries but {other} has {count:,}. Is one cut off?"
        raise InputError(cause, str(path))
    return items
