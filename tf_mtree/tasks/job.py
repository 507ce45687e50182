"""All that is needed to repeat a run."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tf_mtree.formats.options import ReadingOptions, option_names
from tf_mtree.formats.parser import STANZA, WORDS, Parser
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.formats.values.spelling import Spelling
from tf_mtree.formats.writing import write
from tf_mtree.part import stored
from tf_mtree.splits.split import Split
from tf_mtree.tasks.files import record_count

_PATHS = ("data", "train", "dev", "test", "train_labels", "dev_labels", "test_labels", "vectors")
_UNSTORED = ("examples", "split", "reading", "known_fields", "origin_split", "origin_alignment")
SPLITS = ("train", "dev", "test")
STRATEGIES = ("mirrored", "multi-worker")
GLOVE = "glove"
MOST_RECORDS_LOADED = 20_000


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """Choices that decide a run's numbers, and that a resumed run therefore keeps.

    Where a release changed one, `migrations` gives the runs before it the value that they had.

    Attributes:
        stream: Whether training records stay on disk.
        holdout: How dev is drawn: `stratified`, or `random`, which goes by the rows' positions.
        folds: Into how many folds the training examples are dealt, in place of a dev split; 0 for
            none. By default it depends on how many examples there are.
        merge_labels: Whether labels that differ only in their case or their spaces are one class.
        find_splits: Whether a folder with files such as `train.csv` and `test.csv` holds splits.
        find_log_scores: Whether scores that span orders of magnitude get the head `log-scores`.
        keep_phrases: Whether `supervise_nodes` also learns from the nodes of trees whose class
            the task drops.
        edit_bodies: Whether a copy of a function lacks a part of its body, and never of its header.
    """

    stream: bool = False
    holdout: str = "stratified"
    folds: int | None = None
    merge_labels: bool = True
    find_splits: bool = True
    find_log_scores: bool = True
    keep_phrases: bool = True
    edit_bodies: bool = True


@dataclass(frozen=True)
class Job(ReadingOptions, Conventions):
    """A task and its options. They are the options of `mtree train`; see docs/reference.md."""

    task: str
    data: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    train_labels: str | None = None
    dev_labels: str | None = None
    test_labels: str | None = None
    structure: str | None = None
    binarize: bool = False
    per_node: bool | None = None
    vectors: str | None = None
    keep_words: int = 0
    recipe: str | None = None
    seed: int = 0
    max_size: int = 6
    train_share: float = 1.0
    contract_chains: bool | None = None  # By default only those of SWC files.
    copies: bool = False
    skip_invalid: bool = False
    language: str = "en"
    parser_dir: str | None = None
    pretokenized: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    # The option `parser`. In a run's config that key has the parser's own record.
    parser_name: str | None = None
    init_from: str | None = None
    # The rest is not in the config. The splits that were given as examples are stored as files.
    examples: dict[str, list[Any]] = field(default_factory=dict, repr=False)
    # The run's stored split, once it has one.
    split: Split | None = field(default=None, repr=False)
    # The run's stored reading, with which its own files are read again.
    reading: Reading | None = field(default=None, repr=False)
    # The fields of the run that it resumes or starts from, whose weights fit no others.
    known_fields: Mapping[str, Spelling] | None = field(default=None, repr=False)
    # Gives the split of `init_from`, if it is known. Its argument asks to recover a missing one.
    origin_split: Callable[[bool], Split | None] | None = field(default=None, repr=False)
    # The settings by which `init_from` aligns its pairs. With others, its head would be lost.
    origin_alignment: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, task: str, **options: Any) -> "Job":
        """Builds a job from the keywords of `train`, among which are settings such as `cell`."""
        own = {*option_names(cls)} - {*_UNSTORED} | {"examples"}
        given = {name: value for name, value in options.items() if value is not None}
        if "parser" in given:
            given["parser_name"] = given.pop("parser")
        settings = given.pop("settings", {}) | {k: v for k, v in given.items() if k not in own}
        listed = [s for s in SPLITS if not isinstance(given.get(s, ""), str | os.PathLike)]
        given["examples"] = {split: list(given.pop(split)) for split in listed}
        for name in given.keys() & {*_PATHS, "parser_dir", "init_from", "encoder"}:
            given[name] = str(given[name])
        if "train" in given:
            given.setdefault("stream", record_count(given["train"]) > MOST_RECORDS_LOADED)
        return cls(task, **{k: v for k, v in given.items() if k in own}, settings=settings)

    @classmethod
    def from_json(cls, config: Mapping[str, Any]) -> "Job":
        """Builds the job that a run's config or a search's note holds."""
        names = [name for name in option_names(cls) if name not in _UNSTORED]
        return cls(**{name: config[name] for name in names}).remembering(config.get("parser"))

    def continuing(self, before: "Job") -> "Job":
        """Returns the job with the conventions, split and fields of the run that it resumes."""
        names = (*option_names(Conventions), *option_names(ReadingOptions, kept=True))
        kept = {name: getattr(before, name) for name in names}
        fields = before.reading.fields if before.reading else self.known_fields
        return dataclasses.replace(self, **kept, split=before.split, known_fields=fields)

    def kept_in(self, folder: Path) -> "Job":
        """Returns the job with a file in `folder` for each split that was given as examples."""
        paths: Any = {split: str(folder / f"examples-{split}.jsonl") for split in self.examples}
        return dataclasses.replace(self, **paths)

    def files(self) -> list[Path]:
        """The paths of the job's splits."""
        return [Path(path).resolve() for split in SPLITS if (path := getattr(self, split))]

    def write_examples(self) -> None:
        """Writes the splits that were given as examples, so that the run can read them again."""
        for split, examples in self.examples.items():
            write(examples, getattr(self, split))

    def to_json(self) -> dict[str, Any]:
        """Returns the options with absolute paths, which mean the same from any folder."""
        values = {name: value for name, value in vars(self).items() if name not in _UNSTORED}
        for name in (*_PATHS, "parser_dir", "init_from"):
            if values[name] not in (None, "-") and not (name == "vectors" and self._wants_glove()):
                values[name] = str(Path(values[name]).resolve())
        settings = {name: stored(value) for name, value in self.settings.items()}
        lists = {name: list(value) for name, value in values.items() if isinstance(value, tuple)}
        return values | lists | {"settings": settings}

    def vectors_file(self) -> Path | None:
        """The file that `vectors` names; GloVe is downloaded if it has to be."""
        if self._wants_glove():
            from tf_mtree.corpora.downloads import fetch

            return fetch(GLOVE, "a file to --vectors")
        return Path(self.vectors) if self.vectors else None

    def _wants_glove(self) -> bool:
        return self.vectors == GLOVE and not Path(GLOVE).is_file()

    def parser(self) -> Parser:
        """The parser for raw sentences."""
        structure = "constituency" if self.structure == "constituency" else "dependency"
        reads_no_parse = self.structure == "sequence" and not self.parser_dir
        name = self.parser_name or (WORDS if reads_no_parse else STANZA)
        return Parser(self.language, structure, self.parser_dir, self.pretokenized, name=name)

    def unsettled_reading(self, prefer_scores: bool) -> Reading:
        """Builds the job's `Reading`, without the flags for the user's own files."""
        parses = self.structure != "amr" or self.parser_name
        return Reading(
            **{name: getattr(self, name) for name in option_names(ReadingOptions, help=False)},
            takes_json=False,
            prefer_scores=prefer_scores,
            constituency=self.structure == "constituency",
            parser=self.parser().get_config() if parses else None,
        )

    def remembering(self, recorded: dict[str, Any] | None) -> "Job":
        """The job with the parser that a run `recorded`, unless it names one itself."""
        if self.parser_name or not recorded:
            return self
        return dataclasses.replace(self, parser_name=recorded.get("name", STANZA))
