"""Turns trees or raw sentences into an export's requests, and its answers into predictions."""

import contextlib
import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tf_mtree.data.layout import Layout, tag_token, tree_columns
from tf_mtree.data.sizes import NODE_BUDGET, by_size
from tf_mtree.errors import InputError
from tf_mtree.exporting import remote, versions
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.source import PathLike
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.serving.predictions import Predictions
from tf_mtree.serving.rest import RestModel
from tf_mtree.tasks.description import Description, origin_of
from tf_mtree.tasks.files import taken
from tf_mtree.trees.tree import Example, Tree, place_of, trees_of

Item = Example | str | tuple[Tree | str, Tree | str] | Mapping[str, Any]

_MOST_ROWS = 1024  # What an export's `batching.config` allows a per-node model.


class Model(Protocol):
    """An export in this process or on a server. It takes and gives nested lists."""

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs of `serving_default` by name."""

    def shares(self, inputs: Mapping[str, Any]) -> list[list[float]]:
        """The output of the signature `shares`."""


def checked_array(values: Any, dtype: str, shape: tuple[int, ...], key: str) -> np.ndarray:
    """The values of the model's input `key` as an array. Any other type or shape is refused."""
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
    if kind == "str" and any(map(_is_no_text, np.asarray(values, object).flat)):
        raise InputError(f"some values are missing, or are objects. {advice}", key)
    return array


def _is_no_text(value: Any) -> bool:
    """Whether NumPy would make a word such as `None` or `nan` of this value."""
    return value is None or isinstance(value, Mapping) or value != value


class Client:
    """Builds the requests for one export, and sends them to TF Serving.

    An item is a `Tree`, a `Pair`, a string, a tuple of two trees or strings, or a dict like a row
    of the training file. It is read as that file was. Only `examples` imports TensorFlow.

    Args:
        export: A version's folder, or the folder above it for the latest version.
        parser: For raw sentences, in place of the parser that the export records.

    Attributes:
        version: The path or the address of the version that it reads.
        metadata: The export's `labels`, the `scores` of its run, and the `versions` that made it.
    """

    def __init__(self, export: PathLike, parser: Parser | None = None) -> None:
        at = remote.mirrored(str(export)) if remote.is_remote(export) else None
        with at or contextlib.nullcontext(Path(export)) as folder:
            latest = versions.latest_version(folder)
            self._notes = versions.read_notes(latest or folder)
        self.version = str(export).rstrip("/") + (f"/{latest.name}" if latest else "")
        self.metadata = {key: self._notes[key] for key in ("labels", "scores", "versions")}
        self._description = self._notes["run"] and Description.from_json(self._notes["run"])
        self._reading, self._parser = Reading.from_json(self._notes["reading"]), parser
        self._sides = {prefix: Layout(**layout) for prefix, layout in self._notes["sides"].items()}
        self._predictions = Predictions(self._notes)

    def predict(
        self,
        examples: Iterable[Item],
        url: str,
        *,
        probabilities: bool = False,
        shares: bool = False,
        inputs: Mapping[str, Any] | None = None,
        timeout: float = 30.0,
    ) -> list[dict[str, Any]]:
        """Asks TF Serving over REST, and returns what `Run.predict` would, in order.

        Args:
            examples: Any number of items. They are sent in requests of like size.
            url: Such as `http://localhost:8501`, where the model has the name of the export's
                folder. Otherwise go on with `/v1/models/NAME`, and perhaps `/versions/N`.
            probabilities: A per-node classifier adds `node_probabilities`.
            shares: A model whose score is a sum adds `shares`, each node's part of it.
            inputs: As for `rest_body`.
            timeout: The seconds to wait for each request's answer.

        Raises:
            InputError: For a bad item, or a server that refuses or does not answer.
        """
        with contextlib.closing(self._model_at(url, timeout)) as model:
            read = list(taken(self._reading, examples, self._parser))
            return self._predict_with(read, model, probabilities, inputs, [shares] * len(read))

    def _model_at(self, url: str, timeout: float) -> RestModel:
        """This export's model on the server at `url`."""
        name = Path(self.version).resolve().parent.name
        return RestModel(url, name, self._notes["outputs"], timeout)

    def _predict_with(
        self,
        examples: Sequence[Example],
        model: Model,
        probabilities: bool,
        inputs: Mapping[str, Any] | None,
        shares: Sequence[bool],
    ) -> list[dict[str, Any]]:
        """Predicts for examples that are read already. `shares` says for which to add those."""
        if not examples:
            return []
        shaped, others = (
            self._shaped(examples, self._sides),
            self._other_arrays(inputs, len(examples)),
        )
        self._require_finite(others, shaped)
        for example, own in itertools.compress(zip(examples, shaped, strict=True), shares):
            self._require_shares(example, own)
        sizes = np.array([max(len(t) + len(t.extra_edges) for t in trees_of(e)) for e in shaped])
        found = [origin_of(example, position) for position, example in enumerate(examples)]
        # In one request, a large tree would pad all the others, and an encoder's vectors pile up.
        for group in by_size(sizes, NODE_BUDGET, _MOST_ROWS):
            body = self._padded(self._rows([shaped[i] for i in group], self._sides), self._sides)
            outputs = model(body | {key: array[group].tolist() for key, array in others.items()})
            answers = self._predictions.of(outputs, [examples[i] for i in group], probabilities)
            for position, answer in zip(group, answers, strict=True):
                found[position] |= answer
            if asked := [i for i in group if shares[i]]:
                rows = self._rows([shaped[i] for i in asked], self._sides)
                for i, row in zip(
                    asked, model.shares(self._padded(rows, self._sides)), strict=True
                ):
                    found[i]["shares"] = row[: len(trees_of(examples[i])[0])]
        if description := self._description:
            return [own | description.unfamiliar(e) for own, e in zip(found, examples, strict=True)]
        return found

    def _require_shares(self, example: Example, shaped: Example) -> None:
        """Refuses to give shares that the export lacks, or that are not of the user's nodes."""
        if not self._notes["shares"]:
            cause = "the export has no shares. Train with sum_nodes=true, and export the run anew."
            raise InputError(cause)
        if len(trees_of(example)[0]) != len(trees_of(shaped)[0]):
            cause = "the model reads other nodes than the tree has. Transform the tree yourself."
            raise InputError(cause, shaped.source)

    def _require_finite(self, arrays: Mapping[str, np.ndarray], examples: list[Example]) -> None:
        """Refuses a NaN or an infinity, for which a classifier would still name a class."""
        for key, array in arrays.items():
            if array.dtype.kind != "f":
                continue
            dtype = self._other_inputs[key][0]
            largest = np.finfo("float64" if dtype == "float64" else "float32").max
            if len(bad := np.argwhere(~(abs(array) <= largest))):
                cause = f"{key!r} is missing, NaN or too large for {dtype}. Give a finite number."
                raise InputError(cause, examples[bad[0, 0]].source)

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
            signature: `"serving_default"`, `"top"`, `"shares"`, or `"embed"` for single trees.
            inputs: The model's other inputs by name, each with a row for each item. One that is
                left out gets a warning, and is yours to add to the body.
        """
        sides = self._sides
        if signature == "embed" and versions.embeds_one_side(sides, self._notes["inputs"]):
            sides = {"": next(iter(sides.values()))}
        rows = self._rows_of_items(items, sides)
        body = {key: array.tolist() for key, array in self._other_arrays(inputs, len(rows)).items()}
        return {"signature_name": signature, "inputs": body | self._padded(rows, sides)}

    def _padded(self, rows: list[dict[str, Any]], sides: dict[str, Layout]) -> dict[str, Any]:
        """The rows as a request's inputs, each padded to the longest, with their lengths."""
        body: dict[str, Any] = {}
        for prefix, layout in sides.items():
            for name, field in self._tensors(layout).items():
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
        return body

    def examples(
        self, items: Iterable[Item], *, inputs: Mapping[str, Any] | None = None
    ) -> list[bytes]:
        """A serialized `tf.Example` for each item, for the `examples` signature.

        Args:
            items: The batch.
            inputs: As for `rest_body`.
        """
        from tf_mtree.data.protos import serialize

        rows = self._rows_of_items(items, self._sides)
        others = self._other_arrays(inputs, len(rows))
        return [
            serialize(row | {key: np.ravel(array[i]).tolist() for key, array in others.items()})
            for i, row in enumerate(rows)
        ]

    @property
    def _other_inputs(self) -> dict[str, Any]:
        """The dtype and the shape of each input that is no part of a tree."""
        own = {p + n for p, side in self._sides.items() for n in (*side.tensors(), *side.counts())}
        return {key: spec for key, spec in self._notes["inputs"].items() if key not in own}

    def _other_arrays(self, given: Mapping[str, Any] | None, count: int) -> dict[str, np.ndarray]:
        """Checks the values of `_other_inputs` for `count` items, and warns of missing ones."""
        wanted, arrays = self._other_inputs, {}
        for key, values in (given or {}).items():
            if key not in wanted:
                raise InputError(f"the export has no such input. It has {list(wanted)}.", key)
            dtype, _, *inner = wanted[key]
            arrays[key] = checked_array(values, dtype, (count, *inner), key)
        if missing := [key for key in wanted if key not in arrays]:
            warnings.warn(
                f"The request lacks the export's inputs {missing}, and a server will refuse it. "
                f"Give inputs={{{missing[0]!r}: rows}}, with a row for each item.",
                stacklevel=3,
            )
        return arrays

    def _tensors(self, layout: Layout) -> dict[str, Any]:
        """Those of a layout's tensors that the export takes."""
        prefix = next(iter(self._sides))
        return {n: f for n, f in layout.tensors().items() if prefix + n in self._notes["inputs"]}

    def _rows_of_items(
        self, items: Iterable[Item], sides: dict[str, Layout]
    ) -> list[dict[str, Any]]:
        """Reads and shapes the user's items, and gives their `_rows`."""
        if not (examples := self._shaped(taken(self._reading, items, self._parser), sides)):
            raise InputError("there is nothing to send. Give at least one item.")
        return self._rows(examples, sides)

    def _shaped(self, examples: Iterable[Example], sides: dict[str, Layout]) -> list[Example]:
        """The examples as the model reads them, each with its place as its `source`."""
        shaped = []
        for position, example in enumerate(examples):
            place = place_of(example, position)
            if self._description:
                example = self._description.shaped(example, place, is_whole=True)
            if len(trees_of(example)) != len(sides):
                raise InputError(f"give {'a pair' if len(sides) == 2 else 'one tree'}.", place)
            for tree in trees_of(example):
                self._check_limits(tree, place)
            shaped.append(example if example.source else example.replace(source=place))
        return shaped

    def _rows(self, examples: list[Example], sides: dict[str, Layout]) -> list[dict[str, Any]]:
        """For each shaped example, its unpadded values by the name of the export's input."""
        if encoder := self._reading.text_encoder:
            examples = encoder.with_features(examples)
        rows = []
        for example in examples:
            row: dict[str, Any] = {}
            for (prefix, layout), tree in zip(sides.items(), trees_of(example), strict=True):
                layout.check(tree, example.source)
                if tree.extra_edges and not layout.extra_edges:
                    cause = "the export takes no extra_edges. Remove them."
                    raise InputError(cause, example.source)
                columns = tree_columns(tree, layout.tags, layout.fields)
                if self._description and self._description.settings.read_tags and tree.tags:
                    both = zip(tree.tokens, tree.tags, strict=True)
                    columns["tokens"] = [token or tag_token(tag) for token, tag in both]
                row |= {prefix + name: columns[name] for name in self._tensors(layout)}
            rows.append(row)
        return rows

    def _check_limits(self, tree: Tree, place: str) -> None:
        """Refuses a tree that the export would, which would fail a server's whole batch."""
        for kind, count, limit in (
            ("nodes", len(tree), self._notes["max_nodes"] or len(tree)),
            ("extra edges", len(tree.extra_edges), versions.MAX_EXTRA_EDGES),
        ):
            if count > limit:
                cause = f"the tree has {count:,} {kind}, and the export takes {limit:,}. Split it."
                raise InputError(cause, place)
