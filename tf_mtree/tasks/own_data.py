"""`classify` and `regress`: the user's own files."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tf_mtree.data.field_settling import settle_fields
from tf_mtree.errors import InputError
from tf_mtree.formats.code.repository import holds_the_code
from tf_mtree.formats.folders import splits_of
from tf_mtree.formats.notations.parser import are_smiles
from tf_mtree.formats.notations.smiles import is_molecule
from tf_mtree.formats.options import NUMBER, SMILES
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import Paths
from tf_mtree.formats.stored_reading import FILE_FLAGS, Reading
from tf_mtree.formats.values.keyed_words import keyed_words
from tf_mtree.recipes.quick import QUICK
from tf_mtree.recipes.settings import Settings
from tf_mtree.splits.holdout import labels_of
from tf_mtree.tasks.files import Skipper, decided, is_records, names_of, read_file, record_count
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.own_labels import Labels
from tf_mtree.tasks.streaming import MOST_SAMPLED, Stream
from tf_mtree.tasks.task import PARSER_OPTIONS, Corpus, Task
from tf_mtree.trees.transforms import numbers_as_fields
from tf_mtree.trees.tree import Example, place_of, require_example, trees_of

FILE_OPTIONS = (
    *(name for name in FILE_FLAGS if name != "kinds"),
    *("contract_chains", "per_node", "skip_invalid", "train_labels", "dev_labels", "test_labels"),
)
_PEEKED = 1000  # Records, to tell whether a stream has any fields.


def _files(job: Job) -> dict[str, Paths]:
    """Each split's files. A folder of splits gives those that no option of their own names."""
    files: dict[str, Paths] = {}
    for split in (s for s in SPLITS if getattr(job, s) and s not in job.examples):
        found = splits_of(path := getattr(job, split)) or {}
        if found and (job.functions or job.format == "code") and not holds_the_code(found, path):
            found = {}
        if not job.find_splits and found:
            files[split] = sorted(file for part in found.values() for file in part)
        elif split == "train":
            files |= {split: path} | found
        else:
            files[split] = found.get(split, path)
    return {split: paths for split, paths in files.items() if split not in job.examples}


class _Splits:
    """Reads and checks the examples of a job's splits.

    Attributes:
        labels: What checks their labels, unless those are not looked at.
        parser: For raw text. All splits share it, so it knows whether any of them was parsed.
        notes: For the user.
    """

    def __init__(self, job: Job, labels: Labels | None) -> None:
        self._job, self.files, self.labels = job, _files(job), labels
        self.parser: Parser | None = None
        self.notes: list[str] = []

    def name(self, split: str) -> str:
        """How messages call a split."""
        return split if split in self._job.examples else names_of(self.files[split])

    def valid(self, split: str, reading: Reading) -> Iterator[tuple[int, Example]]:
        """Yields the examples that may be used, each after its position among all."""
        skip, any_label = Skipper(self._job.skip_invalid), False
        if (examples := self._read(split, reading, skip)) is None:
            return
        for position, example in enumerate(examples):
            require_example(example, position)
            try:
                if split in self._job.examples:
                    example = reading.accepted(example, position)
                place = place_of(example, position)
                any_label |= not self.labels or self.labels.check(example, place, split == "train")
            except InputError as error:
                skip(error)
            else:
                yield position, example
        if not any_label:
            raise InputError("there are no labelled examples. Give some.", self.name(split))

    def _read(self, split: str, reading: Reading, skip: Skipper) -> Iterable[Example] | None:
        """A split's examples before any check, or `None` if there is no such split."""
        job = self._job
        if split in job.examples:
            return job.examples[split] or ([] if split == "train" else None)
        if split not in self.files:
            return None
        # A file that was found beside the training file is read as far as it can be like that.
        flags = {name: getattr(job, name) or None for name in FILE_FLAGS if getattr(job, split)}
        flags |= {"labels": getattr(job, f"{split}_labels"), "parser": self.parser, "kinds": None}
        read: Iterable[Example] = read_file(reading, self.files[split], skip, **flags)
        if split == "test" and not job.test and self.labels:
            read = list(read)  # Published corpora often keep their test labels back.
            if not any(labels_of(example, bool(self.labels.per_node)) for example in read):
                self.notes.append(f"Left out {self.name(split)}, which has no labels.")
                return None
        return read if job.copies else decided(read)


def _for_molecules(job: Job, reading: Reading) -> Reading:
    """A reading that takes raw text for SMILES, unless the job names its own parser."""
    if job.parser_name or job.reading:
        return reading
    return replace(reading, parser=Parser(name=SMILES).get_config(), parser_version=None)


def _file_reading(job: Job, scores: bool, train: Paths | None) -> Reading:
    """The reading with the training file's format and columns. Its fields are yet to be settled."""
    flags = {name: getattr(job, name) for name in FILE_FLAGS}
    reading = replace(job.unsettled_reading(scores), **flags, takes_json=None)
    if job.typed_values:
        reading = replace(reading, fields={}, takes_json=True)
    elif job.kinds:
        raise InputError("the earlier run has settled each field's kind. Leave --kind out.")
    if train is None or is_records(train):
        reading = replace(reading, format=None)  # It is that of dev or test.
    else:
        reading = reading.settled(train, labels=job.train_labels)
    if are_smiles(reading.columns):
        reading = _for_molecules(job, reading)
    contracts = reading.format == "swc" if job.contract_chains is None else job.contract_chains
    return replace(reading, transforms=reading.transforms + ("contract_chains",) * contracts)


def _as_written(reading: Reading) -> Reading:
    """A reading that leaves the values alone, so that their spelling can be settled."""
    return replace(
        reading, transforms=tuple(t for t in reading.transforms if t != "contract_chains")
    )


def _settled(job: Job, reading: Reading, written: list[Example]) -> tuple[Reading, list[Example]]:
    keep = Settings(keep_fields=job.settings.get("keep_fields", "")).kept_fields
    return settle_fields(reading, written, keep, job.known_fields)


def _in_memory(job: Job, splits: _Splits, reading: Reading) -> tuple[Reading, list[Example]]:
    """The training examples, and the reading that they settle."""
    settles = job.typed_values and not job.reading
    train = [e for _, e in splits.valid("train", _as_written(reading) if settles else reading)]
    if any(numbers_as_fields(tree) is not tree for e in train for tree in trees_of(e)):
        reading = replace(reading, number_fields=False)  # The model learns them as words.
    return _settled(job, reading, train) if settles else (reading, train)


def _streamed(job: Job, splits: _Splits, reading: Reading) -> tuple[Reading, Stream]:
    """Training records that stay on disk, and the reading that an even sample of them settles."""
    assert job.train
    if job.typed_values and not job.reading:
        records = read_file(_as_written(reading), job.train, Skipper(False))
        sample = list(itertools.islice(records, _PEEKED))
        if any(t.fields or any(keyed_words(t)) for e in sample for t in trees_of(e)):
            step = -(-record_count(job.train) // MOST_SAMPLED)
            sample = list(itertools.islice(itertools.chain(sample, records), 0, None, step))
        reading, _ = _settled(job, reading, sample)
        # The other records may have more strings among their numbers, or no fields.
        fields = {
            name: replace(own, strings=None) if own.kind == NUMBER else own
            for name, own in (reading.fields or {}).items()
        }
        reading = replace(reading, fields=fields, needs_fields=False)
    labels = splits.labels
    valid = splits.valid("train", reading)
    return reading, Stream(job.train, reading, valid, lambda: bool(labels and labels.per_node))


def load(job: Job, scores: bool, needs_labels: bool = True) -> Corpus:
    """Reads the user's splits. Without `needs_labels`, the job has to name the head."""
    if job.train is None and "train" not in job.examples:
        raise InputError(f"{job.task} needs your data. Give --train FILE.")
    labels = Labels(job, scores)
    splits = _Splits(job, labels if needs_labels else None)
    reading = job.reading or _file_reading(job, labels.are_scores, splits.files.get("train"))
    parser = splits.parser = reading.text_parser
    is_streamed = job.stream and job.train and record_count(job.train)
    reading, train = (_streamed if is_streamed else _in_memory)(job, splits, reading)
    dev, test = ([e for _, e in splits.valid(split, reading)] for split in ("dev", "test"))
    sample, notes = train.sample if isinstance(train, Stream) else train, splits.notes
    target = labels.target(sample, splits.name("train"), notes)
    parsed = parser is not None and parser.used
    reading = reading.with_parser(parser) if parser and parsed else reading
    if not parsed and is_molecule(trees_of(sample[0])[0]):
        reading = _for_molecules(job, reading)
    for split, found in (("dev", dev), ("test", test)):
        if found and split in splits.files and not getattr(job, split):
            notes.append(f"The {split} split is {splits.name(split)}.")
    if "contract_chains" in reading.transforms and job.contract_chains is None:
        notes.append("Each unbranched chain is one node. --no-contract-chains keeps every point.")
    return Corpus(train, dev, test, target, parsed, notes, reading)


_PAPER = replace(Settings(), state="c", l2=1e-4)
_RECIPES = {"quick": lambda _: QUICK, "paper": lambda _: _PAPER}

_task = functools.partial(
    Task,
    recipes=_RECIPES,
    own_data=True,
    options=(*FILE_OPTIONS, *PARSER_OPTIONS, "kinds"),
    default_recipe=lambda _: "quick",
)

CLASSIFY = _task(lambda job: load(job, scores=False))
REGRESS = _task(lambda job: load(job, scores=True))
