"""One function for each command. Each takes the parsed options as keywords."""

import dataclasses
import itertools
import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tf_mtree as mt
from tf_mtree.atomic import replacing
from tf_mtree.cli import report
from tf_mtree.errors import InputError
from tf_mtree.formats.documents.jsonl import json_line
from tf_mtree.formats.documents.objects import to_json
from tf_mtree.formats.parser import STANZA
from tf_mtree.formats.source import display_name
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.runs.run import in_chunks
from tf_mtree.tasks.description import origin_of
from tf_mtree.tasks.files import Skipper, read_file
from tf_mtree.tasks.registry import TASKS
from tf_mtree.trees.drawing import Picture, as_svg, as_text
from tf_mtree.trees.tree import Example, Pair, Tree, trees_of

log = logging.getLogger(__name__)


def train(settings: list[tuple[str, str]], **options: Any) -> None:
    if metrics := mt.train(settings=dict(settings), **options):
        print(report.run_report(metrics))
        log.info(f"The run is in {options['out'] or Path('runs') / options['task']}.")


def tune(settings: list[tuple[str, str]], **options: Any) -> None:
    if metrics := mt.tune(settings=dict(settings), **options):
        print(report.ranking_report(metrics["ranking"], TASKS[options["task"]].objective))
        print(f"\n{report.run_report(metrics)}")


def _some(examples: Iterator[Example], file: str) -> Iterator[Example]:
    if (first := next(examples, None)) is None:
        raise InputError("there are no examples in it. Give some.", display_name(file))
    return itertools.chain([first], examples)


def evaluate(run: str, file: str | None, as_json: bool, errors: int, **reading: Any) -> None:
    if file is None and any(reading.values()):
        raise InputError("the options for reading need a FILE. Give one, or leave them out.")
    loaded = mt.Run(run)
    examples = None if file is None else _some(loaded.read(file, **reading), file)
    metrics = loaded.evaluate(examples, errors=errors)
    has_test = len(loaded.split.test) if loaded.split else loaded.job.test or not loaded.job.train
    name = display_name(file) if file else "test" if has_test else "dev"
    print(json.dumps(metrics) if as_json else report.split_report(name, metrics))


def predict(run: str, file: str, probabilities: bool, **reading: Any) -> None:
    loaded = mt.Run(run)
    for prediction in loaded.predict(loaded.read(file, **reading), probabilities=probabilities):
        print(json_line(prediction))


def embed(run: str, file: str, **reading: Any) -> None:
    loaded = mt.Run(run)
    for start, chunk in in_chunks(loaded.read(file, **reading)):
        for row, vector in enumerate(loaded.embed(chunk)):
            embedding = vector.astype(str).astype(float).tolist()
            print(json_line(origin_of(chunk[row], start + row) | {"embedding": embedding}))


def export(run: str, **options: Any) -> None:
    loaded = mt.Run(run)
    print(mt.export(loaded, **options))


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
    chosen = mt.Parser(language, structure, parser_dir, pretokenized, name=parser or STANZA)
    _print_json(_read(parser=chosen, **reading))


def _binarized(example: Example) -> Example:
    if isinstance(example, Tree):
        return mt.transforms.binarize(example)
    return example.replace(a=mt.transforms.binarize(example.a), b=mt.transforms.binarize(example.b))


def convert(records: str | None, shards: int, binarize: bool, **reading: Any) -> None:
    examples = map(_binarized, _read(**reading)) if binarize else _read(**reading)
    if records:
        log.info(f"Wrote {mt.write_records(examples, records, shards):,} examples to {records}.")
    else:
        _print_json(examples)


def _pictures(example: Example, number: int, run: "mt.Run | None") -> list[Picture]:
    facts = [] if example.label is None else [f"label {example.label}"]
    pictures = [Picture(tree) for tree in trees_of(example)]
    if run:
        prediction = next(run.predict([example]))
        if "label" in prediction:
            share = max(prediction["probabilities"].values())
            facts.append(f"predicted {prediction['label']} ({share:.2f})")
        elif "score" in prediction:
            facts.append(f"predicted {prediction['score']:.3g}")
        notes = prediction.get("node_labels")
        pictures = [
            Picture(tree, "", gates, notes and notes + [None] * (len(tree) - len(notes)))
            for tree, gates in run.forget_gates(example)
        ]
    name = number if example.id is None else example.id
    first, *rest = [f"{name}a.", f"{name}b."] if isinstance(example, Pair) else [f"{name}."]
    titles = [f"{first} {', '.join(facts)}".rstrip(), *rest]
    return [dataclasses.replace(p, title=t) for p, t in zip(pictures, titles, strict=True)]


def show(run: str | None, out: str | None, start: int, count: int, **reading: Any) -> None:
    if out and Path(out).suffix.lower() != ".svg":
        raise InputError("pictures are SVG. Give a name that ends in .svg.", out)
    loaded, file = mt.Run(run) if run else None, reading["file"]
    if loaded:
        del reading["structure"]
        examples = loaded.read(reading.pop("file"), **reading)
    else:
        examples = _read(**reading)
    chosen = list(_some(itertools.islice(examples, start - 1, start + count), file))
    pictures = [p for n, e in enumerate(chosen[:count], start) for p in _pictures(e, n, loaded)]
    if out:
        with replacing(Path(out)) as partial:
            partial.write_text(as_svg(pictures), encoding="utf-8")
    else:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print("\n\n".join(as_text(picture, colour) for picture in pictures))
    if len(chosen) > count:
        log.info(f"There are more. See them with --start {start + count}, or a larger --count.")
