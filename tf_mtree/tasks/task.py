"""What every task has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tf_mtree.formats.stored_reading import Reading
from tf_mtree.heads.target import Target
from tf_mtree.recipes.settings import Settings
from tf_mtree.splits.key import InputKey
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.streaming import Stream
from tf_mtree.trees import transforms
from tf_mtree.trees.tree import Example, Tree

PARSER_OPTIONS = ("parser_name", "language", "parser_dir", "pretokenized", "encoder")


@dataclass
class Corpus:
    """The examples of each split, and what was found out in reading them. `test` may be empty."""

    train: list[Example] | Stream
    dev: list[Example]
    test: list[Example]
    target: Target
    parsed: bool = False  # Whether a parser made any of the trees.
    notes: list[str] = field(default_factory=list)  # For the user.
    reading: Reading = field(default_factory=Reading)  # For the files and texts that come later.
    has_drawn_dev: bool = False  # Whether dev was held out of the training examples.
    abstract_code: bool | str = False  # The recipe's value for that setting.
    key: InputKey = field(default_factory=InputKey)  # Tells which examples are equal.
    split: Any = None  # The `Split` that a run stores, once dev has been drawn.

    @property
    def sample(self) -> list[Example]:
        """The training examples, or as many as a stream holds in memory."""
        return self.train.sample if isinstance(self.train, Stream) else self.train

    @property
    def folds(self) -> Any:
        """Each training example's fold, or `None` without folds. With them, dev is `train`."""
        return self.split.folds if self.split and self.split.fold_count else None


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
    reads_formulas: bool = False
