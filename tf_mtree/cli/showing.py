"""Draws examples, with what a run makes of them."""

import dataclasses
import itertools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tf_mtree.atomic import replacing
from tf_mtree.errors import InputError
from tf_mtree.formats.source import display_name
from tf_mtree.runs.run import Run
from tf_mtree.trees.drawing import Picture, as_svg, as_text
from tf_mtree.trees.tree import Example, Pair, trees_of

log = logging.getLogger(__name__)


def gates(run: Run | None, example: Example) -> list[Picture]:
    """Pictures an example's trees and, given a run, their forget gates."""
    if run is None:
        return [Picture(tree) for tree in trees_of(example)]
    return [Picture(tree, gates=found) for tree, found in run.forget_gates(example)]


def falls(run: Run, label: str | None, example: Example) -> list[Picture]:
    """Pictures an example's trees, with how far the answer falls without each subtree."""
    found = run.model.explain(example, label)
    sides = zip(trees_of(example), found if isinstance(example, Pair) else [found], strict=True)
    return [Picture(tree, falls=side.tolist()) for tree, side in sides]


def _said(answer: Any) -> str:
    if isinstance(answer, list | tuple):
        return f"[{', '.join(map(_said, answer))}]"
    return f"{answer:.4g}" if isinstance(answer, float) and abs(answer) < 1e4 else str(answer)


def _titled(
    pictures: list[Picture], example: Example, number: int, run: Run | None
) -> Iterator[Picture]:
    facts, notes = [] if example.label is None else [f"label {_said(example.label)}"], None
    # A vector's hundreds of numbers would tell a reader nothing.
    if run and (run.model.head.matches_pairs or not run.model.head.gives_vectors):
        prediction = next(run.predict([example]))
        if (notes := prediction.get("node_labels")) is None:
            answer = prediction[run.model.head.key]
            share = prediction.get("probabilities", {}).get(str(answer))
            facts.append(
                f"predicted {_said(answer)}" + ("" if share is None else f" ({share:.2f})")
            )
    name = number if example.id is None else example.id
    first, *rest = [f"{name}a.", f"{name}b."] if isinstance(example, Pair) else [f"{name}."]
    for picture, title in zip(
        pictures, [f"{first} {', '.join(facts)}".rstrip(), *rest], strict=True
    ):
        padded = notes and notes + [None] * (len(picture.tree) - len(notes))
        yield dataclasses.replace(picture, title=title, notes=padded)


def draw(
    examples: Iterator[Example],
    file: str,
    run: Run | None,
    pictures_of: Callable[[Example], list[Picture]],
    out: str | None,
    start: int,
    count: int,
) -> None:
    """Prints `count` examples from the one at `start`, or writes them to `out`."""
    if out and Path(out).suffix.lower() != ".svg":
        raise InputError("pictures are SVG. Give a name that ends in .svg.", out)
    if not (chosen := list(itertools.islice(examples, start - 1, start + count))):
        raise InputError("there are no examples in it. Give some.", display_name(file))
    numbered = enumerate(chosen[:count], start)
    pictures = [p for n, e in numbered for p in _titled(pictures_of(e), e, n, run)]
    if out:
        with replacing(Path(out)) as partial:
            partial.write_text(as_svg(pictures), encoding="utf-8")
    else:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print("\n\n".join(as_text(picture, colour) for picture in pictures))
    if len(chosen) > count:
        log.info(f"There are more. See them with --start {start + count}, or a larger --count.")
