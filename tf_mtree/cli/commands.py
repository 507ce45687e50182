"""One function for each command. Each takes the parsed options as keywords."""

import functools
import itertools
import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tf_mtree.cli import report, showing
from tf_mtree.cli.matches import match_report
from tf_mtree.errors import InputError
from tf_mtree.formats.documents.jsonl import json_line
from tf_mtree.formats.documents.objects import to_json
from tf_mtree.formats.entries import each_tree
from tf_mtree.formats.parser import STANZA, Parser
from tf_mtree.formats.source import display_name
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.retrieval.library import is_library
from tf_mtree.retrieval.paths import searched_trees
from tf_mtree.runs.run import Run, in_chunks
from tf_mtree.tasks.description import origin_of
from tf_mtree.tasks.files import Skipper, read_file
from tf_mtree.training.train import train as train_run
from tf_mtree.trees import transforms
from tf_mtree.trees.tree import Example
from tf_mtree.tuning.tune import tune as search

log = logging.getLogger(__name__)


def train(settings: list[tuple[str, str]], **options: Any) -> None:
    if metrics := train_run(settings=dict(settings), **options):
        print(report.run_report(metrics))
        log.info(f"The run is in {options['out'] or Path('runs') / options['task']}.")


def tune(settings: list[tuple[str, str]], **options: Any) -> None:
    if metrics := search(settings=dict(settings), **options):
        print(report.ranking_report(metrics["ranking"], metrics["metric"]))
        print(f"\n{report.run_report(metrics)}")


def _some(examples: Iterator[Example], file: str) -> Iterator[Example]:
    if (first := next(examples, None)) is None:
        raise InputError("there are no examples in it. Give some.", display_name(file))
    return itertools.chain([first], examples)


def evaluate(run: str, file: str | None, as_json: bool, errors: int, **reading: Any) -> None:
    if file is None and any(reading.values()):
        raise InputError("the options for reading need a FILE. Give one, or leave them out.")
    loaded = Run(run)
    examples = None if file is None else _some(loaded.read(file, **reading), file)
    metrics = loaded.evaluate(examples, errors=errors)
    has_test = len(loaded.split.test) if loaded.split else loaded.job.test or not loaded.job.train
    name = display_name(file) if file else "test" if has_test else "dev"
    print(json.dumps(metrics) if as_json else report.split_report(name, metrics))


def predict(run: str, file: str, probabilities: bool, **reading: Any) -> None:
    loaded = Run(run)
    for prediction in loaded.predict(loaded.read(file, **reading), probabilities=probabilities):
        print(json_line(prediction))


def embed(run: str, file: str, save: str | None, **reading: Any) -> None:
    loaded = Run(run)
    if save is not None:
        count = loaded.save_vectors(_some(loaded.read(file, **reading), file), save)
        log.info(f"Wrote {count:,} vectors to {save}.")
        return
    for start, chunk in in_chunks(loaded.read(file, **reading)):
        for row, vector in enumerate(loaded.embed(chunk)):
            embedding = vector.astype(str).astype(float).tolist()
            print(json_line(origin_of(chunk[row], start + row) | {"embedding": embedding}))


def nearest(
    run: str,
    paths: list[str],
    among: str | None,
    listing: str | None,
    as_json: bool,
    **reading: Any,
) -> bool:
    """Returns whether the command is to fail."""
    fail, only_new = reading.pop("fail"), reading.pop("only_new")
    wanted = {name: reading.pop(name) for name in ("top", "min_score", "min_nodes", "approximate")}
    if not paths and among is None:
        raise InputError("there is nothing to search. Give a file or a folder after the run.")
    if [*paths, among].count("-") > 1:
        raise InputError("standard input can be read only once. Give a file.")
    if listing == "pairs" and (among is not None or only_new):
        raise InputError("--pairs searches within its paths. Leave out --among and --only-new.")
    loaded, found = Run(run), False
    matches: Iterable[dict[str, Any]]
    if listing == "groups" or (not listing and (among is None or fail or only_new)):
        matches = loaded.duplicates(paths, among, only_new=only_new, **wanted, **reading)
    else:
        is_given = among is None or is_library(among)
        library = among if is_given else _some(loaded.read(str(among), **reading), str(among))
        queries = searched_trees(loaded.reading, paths, False, **reading)
        wanted["min_nodes"] = wanted["min_nodes"] or 1
        matches = loaded.nearest(queries, library, **wanted)
    for match in matches:
        print(json_line(match) if as_json else match_report(match))
        found = True
    return fail and found


def export(run: str, **options: Any) -> None:
    loaded = Run(run)
    from tf_mtree.exporting.export import export as export_run  # It imports TensorFlow.

    print(export_run(loaded, **options))


def serve(**options: Any) -> None:
    from tf_mtree.serving import server

    server.serve(**options)


def _read(
    file: str, structure: str | None, skip_invalid: bool, **reading: Any
) -> Iterator[Example]:
    constituency = structure == "constituency"
    return read_file(Reading(constituency=constituency), file, Skipper(skip_invalid), **reading)


def _print_json(examples: Iterable[Example]) -> None:
    for example in examples:
        print(json_line(to_json(example)))


def parse(
    parser: str | None, language: str, parser_dir: str | None, pretokenized: bool, **reading: Any
) -> None:
    structure = reading["structure"] or "dependency"
    chosen = Parser(language, structure, parser_dir, pretokenized, name=parser or STANZA)
    _print_json(_read(parser=chosen, **reading))


def _binarized(example: Example) -> Example:
    return each_tree(example, transforms.binarize)


def convert(records: str | None, shards: int, binarize: bool, **reading: Any) -> None:
    examples = map(_binarized, _read(**reading)) if binarize else _read(**reading)
    if records:
        from tf_mtree.data.records import write_records  # It imports TensorFlow.

        log.info(f"Wrote {write_records(examples, records, shards):,} examples to {records}.")
    else:
        _print_json(examples)


def explain(
    run: str, file: str, label: str | None, out: str | None, start: int, count: int, **reading: Any
) -> None:
    loaded = Run(run)
    pictures = functools.partial(showing.falls, loaded, label)
    showing.draw(loaded.read(file, **reading), file, loaded, pictures, out, start, count)


def show(run: str | None, out: str | None, start: int, count: int, **reading: Any) -> None:
    loaded, file = Run(run) if run else None, reading["file"]
    if loaded:
        del reading["structure"]
        examples = loaded.read(reading.pop("file"), **reading)
    else:
        examples = _read(**reading)
    showing.draw(
        examples, file, loaded, functools.partial(showing.gates, loaded), out, start, count
    )
