"""Turns trees or raw sentences into the requests that an export takes."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_mtree.data.layout import Layout, tag_token, tree_columns
from tf_mtree.errors import InputError
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import PathLike
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.serving import remote, versions
from tf_mtree.tasks.description import Description
from tf_mtree.tasks.files import taken
from tf_mtree.trees.tree import Example, Tree, place_of, trees_of

Item = Example | str | tuple[Tree | str, Tree | str] | Mapping[str, Any]


def _array(values: Any, dtype: str, shape: tuple[int, ...], key: str) -> np.ndarray:
    kind = "str" if dtype == "string" else "float64" if "float" in dtype else dtype
    advice = f"Give {dtype} values in the shape {shape}, a row for each item."
    try:
        array = np.asarray(values, kind)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"these are not rows of {dtype} values. {advice}", key) from None
    if array.shape != shape:
        raise InputError(f"the shape is {array.shape}. {advice}", key)
    if array.dtype.kind in "iub" and not np.array_equal(array, values):
        raise InputError(f"some values do not fit {dtype}. {advice}", key)
    return array


class Client:
    """Builds requests for one export; sending them is up to you.

    An item is a `Tree`, a `Pair`, a string, a tuple of two trees or strings, or a dict like a row
    of the training file. It is read as that file was. Only `examples` imports TensorFlow.

    Args:
        export: A version's folder, or the folder above it for the latest version.
        parser: For raw sentences, in place of the parser that the export records.
    """

    def __init__(self, export: PathLike, parser: Parser | None = None) -> None:
        at = remote.mirrored(str(export)) if remote.is_remote(export) else None
        with at or contextlib.nullcontext(Path(export)) as folder:
            self._notes = versions.read_notes(versions.latest_version(folder) or folder)
        self._task = self._notes["run"] and Description.from_json(self._notes["run"])
        self._reading, self._parser = Reading.from_json(self._notes["reading"]), parser
        self._sides = {prefix: Layout(**layout) for prefix, layout in self._notes["sides"].items()}

    def rest_body(
        self,
        items: Iterable[Item],
        signature: str = "serving_default",
        *,
        inputs: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """The JSON body of a `:predict` request. Its `inputs` are also the signature's arguments.

        Args:
            items: The batch.
            signature: `"serving_default"`, or `"embed"`, which takes single trees.
            inputs: The model's other inputs by name, each with a row for each item. One that is
                left out gets a warning, and is yours to add to the body.
        """
        sides = self._sides
        if signature == "embed" and versions.embeds_one_side(sides, self._notes["inputs"]):
            sides = {"": next(iter(sides.values()))}
        rows = self._columns(items, sides)
        body = {key: array.tolist() for key, array in self._others(inputs, len(rows)).items()}
        for prefix, layout in sides.items():
            for name, field in self._fields(layout).items():
                entries = [
                    np.reshape(row[prefix + name], [-1, *field.inner]).tolist()
                    if field.inner
                    else list(row[prefix + name])
                    for row in rows
                ]
                # JSON cannot give the shape of an empty list, so there is always one entry.
                width, blank = (
                    max(1, *map(len, entries)),
                    np.full(field.inner, field.padding).tolist(),
                )
                body[prefix + name] = [row + [blank] * (width - len(row)) for row in entries]
                body[prefix + field.counted_by] = list(map(len, entries))
        return {"signature_name": signature, "inputs": body}

    def examples(
        self, items: Iterable[Item], *, inputs: Mapping[str, Any] | None = None
    ) -> list[bytes]:
        """A serialized `tf.Example` for each item, for the `examples` signature.

        Args:
            items: The batch.
            inputs: As for `rest_body`.
        """
        from tf_mtree.data.protos import serialize

        rows = self._columns(items, self._sides)
        others = self._others(inputs, len(rows))
        return [
            serialize(row | {key: np.ravel(array[i]).tolist() for key, array in others.items()})
            for i, row in enumerate(rows)
        ]

    def _others(self, given: Mapping[str, Any] | None, count: int) -> dict[str, np.ndarray]:
        """The inputs that are no part of a tree, in the export's types."""
        own = {p + n for p, side in self._sides.items() for n in (*side.tensors(), *side.counts())}
        wanted = {key: spec for key, spec in self._notes["inputs"].items() if key not in own}
        arrays = {}
        for key, values in (given or {}).items():
            if key not in wanted:
                raise InputError(f"the export has no such input. It has {list(wanted)}.", key)
            dtype, _, *inner = wanted[key]
            arrays[key] = _array(values, dtype, (count, *inner), key)
        if missing := [key for key in wanted if key not in arrays]:
            warnings.warn(
                f"The request lacks the export's inputs {missing}, and a server will refuse it. "
                f"Give inputs={{{missing[0]!r}: rows}}, with a row for each item.",
                stacklevel=3,
            )
        return arrays

    def _fields(self, layout: Layout) -> dict[str, Any]:
        prefix = next(iter(self._sides))
        return {n: f for n, f in layout.tensors().items() if prefix + n in self._notes["inputs"]}

    def _columns(self, items: Iterable[Item], sides: dict[str, Layout]) -> list[dict[str, Any]]:
        rows, examples = [], list(taken(self._reading, items, self._parser))
        if self._task:
            examples = [self._task.shaped(e, place_of(e, n)) for n, e in enumerate(examples)]
        if examples and (encoder := self._reading.text_encoder):
            examples = encoder.with_features(examples)
        for position, example in enumerate(examples):
            place = place_of(example, position)
            if len(trees_of(example)) != len(sides):
                raise InputError(f"give {'a pair' if len(sides) == 2 else 'one tree'}.", place)
            row: dict[str, Any] = {}
            for (prefix, layout), tree in zip(sides.items(), trees_of(example), strict=True):
                layout.check(tree, place)
                if tree.extra_edges and not layout.extra_edges:
                    raise InputError("the export takes no extra_edges. Remove them.", place)
                self._check_limits(tree, place)
                columns = tree_columns(tree, layout.tags, layout.fields)
                if self._task and self._task.settings.read_tags and tree.tags:
                    both = zip(tree.tokens, tree.tags, strict=True)
                    columns["tokens"] = [token or tag_token(tag) for token, tag in both]
                row |= {prefix + name: columns[name] for name in self._fields(layout)}
            rows.append(row)
        if not rows:
            raise InputError("there is nothing to send. Give at least one item.")
        return rows

    def _check_limits(self, tree: Tree, place: str) -> None:
        """On a server that batches, a refused request would take its neighbours with it."""
        for kind, count, limit in (
            ("nodes", len(tree), self._notes["max_nodes"] or len(tree)),
            ("extra edges", len(tree.extra_edges), versions.MAX_EXTRA_EDGES),
        ):
            if count > limit:
                cause = f"the tree has {count:,} {kind}, and the export takes {limit:,}. Split it."
                raise InputError(cause, place)
