"""Sharded TFRecords, for corpora that workers stream and need not hold in memory."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree import atomic
from tf_mtree.data.layout import WORDLESS_TAGS, Field, Layout, tree_columns
from tf_mtree.data.pipeline import with_classes
from tf_mtree.data.protos import parse_fields, parse_trees, serialize
from tf_mtree.errors import InputError
from tf_mtree.formats.entries import label_from_text
from tf_mtree.formats.source import PathLike
from tf_mtree.heads.scores import needs_double
from tf_mtree.heads.target import Labels, Target
from tf_mtree.trees.labels import label_name
from tf_mtree.trees.tree import Example, Pair, Tree, place_of, trees_of

FORMAT_VERSION = 1
INDEX = "records.json"
_SHUFFLE_BUFFER = 10_000
_PEEKED = 200  # The first examples tell which tensors a batch needs.
_NAMES = Field("string", "length", "")  # Labels are stored by name; "" is none.


def write_records(examples: Iterable[Example], folder: PathLike, shards: int = 8) -> int:
    """Deals examples out over TFRecord files in a new folder, and returns how many there were."""
    folder = Path(folder)
    if folder.exists() or shards < 1:
        raise InputError("give a folder that does not exist yet, and 1 shard or more.", str(folder))
    atomic.require_local(folder)
    atomic.clear_abandoned(folder.parent)
    with atomic.replacing(folder) as partial:
        partial.mkdir(parents=True)
        try:
            return _write_shards(examples, partial, shards)
        except tf.errors.OpError as error:
            raise OSError(error.message) from None


def _write_shards(examples: Iterable[Example], folder: Path, shards: int) -> int:
    names = [f"part-{shard:05d}-of-{shards:05d}.tfrecord" for shard in range(shards)]
    layout, is_dag, has_fields, count = None, False, False, 0
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(tf.io.TFRecordWriter(str(folder / n))) for n in names]
        for example in examples:
            layout = layout or Layout.of(example)
            layout.check(example, place_of(example, count))
            is_dag = is_dag or Layout.of(example).extra_edges
            has_fields = has_fields or Layout.of(example).fields
            writers[count % shards].write(serialize(_columns(example, layout)))
            count += 1
    if layout is None:
        raise InputError("there are no examples. Give at least one tree.")
    index = {"format_version": FORMAT_VERSION, "count": count, "shards": names}
    index["layout"] = dataclasses.replace(layout, extra_edges=is_dag, fields=has_fields).to_json()
    (folder / INDEX).write_text(json.dumps(index, indent=2), encoding="utf-8")
    return count


def _columns(example: Example, layout: Layout) -> dict[str, Any]:
    def names(labels: Iterable[Any]) -> list[str]:
        return ["" if label is None else label_name(label) for label in labels]

    columns: dict[str, Any] = {"label": names([example.label]), "id": [json.dumps(example.id)]}
    if isinstance(example.label, tuple):  # The first entry tells an empty set from no label.
        columns |= {"label": [""], "labels": ["", *names(example.label)]}
    if example.group is not None:
        columns["group"] = [json.dumps(example.group)]
    for prefix, tree in zip(layout.prefixes(), trees_of(example), strict=True):
        own = tree_columns(tree, fields=bool(tree.fields))
        columns |= {prefix + key: values for key, values in own.items()}
        if tree.fields:  # The nodes' strings do not tell 7 from "7".
            columns[prefix + "field_values"] = [json.dumps(dict(tree.fields))]
        columns[prefix + "node_labels"] = names(tree.node_labels or ())
        columns[prefix + "tags"] = tree.tags or ()
    return columns


def _open(folder: PathLike) -> tuple[Layout, int, list[str]]:
    path = Path(folder) / INDEX
    try:
        index = json.loads(path.read_text(encoding="utf-8"))
        version = index["format_version"]
        if version == FORMAT_VERSION:
            files = [Path(folder) / Path(name).name for name in index["shards"]]
            found = Layout(**index["layout"]), index["count"], [str(f.resolve(True)) for f in files]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"the records cannot be read ({error}). Write them again.", str(path)
        ) from None
    if version != FORMAT_VERSION:
        raise InputError(f"the records have format version {version}. Upgrade tf-mtree.", str(path))
    return found


def _in_order(files: list[str]) -> tf.data.Dataset:
    shards = tf.data.Dataset.from_tensor_slices(files)
    return shards.interleave(tf.data.TFRecordDataset, cycle_length=len(files))


def read_records(
    folder: PathLike,
    labels: Labels | None = None,
    *,
    per_node: bool = False,
    batch_size: int = 32,
    shuffle: bool = False,
    seed: int | None = None,
    padded: bool = False,
) -> tf.data.Dataset:
    """Returns the batches of `dataset`, streamed from what `write_records` wrote.

    Shuffling mixes 10,000 examples at a time. Sets of classes come as rows of 0 and 1.
    """
    layout, _, files = _open(folder)
    targets = Target.of(labels, per_node)
    table, classes = None, targets and targets.labels
    if classes:
        known = tf.lookup.KeyValueTensorInitializer(
            list(map(label_name, classes)), tf.range(len(classes))
        )
        table = tf.lookup.StaticHashTable(known, -1)
    first = list(itertools.islice(decode_records(folder), _PEEKED))
    has_tags = any(
        tag and not word
        for e in first
        for t in trees_of(e)
        for word, tag in zip(t.tokens, t.tags or (), strict=False)
    )
    has_sets = not per_node and all(isinstance(example.label, tuple) for example in first)
    dtype = tf.float64 if targets and not classes and _are_double(first, per_node) else tf.float32

    @tf.autograph.experimental.do_not_convert
    def parse(serialized: tf.Tensor) -> Any:
        batch = parse_trees(serialized, layout, padded)
        if has_tags:
            batch[WORDLESS_TAGS] = layout.nest(
                [_tags(serialized, p, padded) for p in layout.prefixes()]
            )
        if not targets:
            return batch
        key = "node_labels" if per_node else "labels" if has_sets else "label"
        names = parse_fields(serialized, {key: _NAMES})[key].to_tensor("")
        given = tf.not_equal(names, "")
        if table is None:
            numbers = tf.strings.to_number(tf.where(given, names, "0"), dtype)
            faulty = tf.zeros_like(given)
        else:
            numbers = tf.where(given, table.lookup(names), 0)
            faulty = numbers < 0
        faulty = faulty if per_node or has_sets else faulty | ~given
        cause = [
            f"{folder}: a label is missing or not among `labels`:",
            tf.boolean_mask(names, faulty),
        ]
        with tf.control_dependencies([tf.Assert(~tf.reduce_any(faulty), cause)]):
            numbers = tf.identity(numbers)
        if has_sets and classes:
            members = tf.one_hot(tf.where(given, numbers, -1), len(classes))
            return batch, tf.reduce_max(members, 1)
        return (batch, numbers, tf.cast(given, tf.float32)) if per_node else (batch, numbers[:, 0])

    records = _in_order(files)
    records = records.shuffle(_SHUFFLE_BUFFER, seed) if shuffle else records
    return with_classes(records.batch(batch_size).map(parse).prefetch(2), classes or None)


def _are_double(examples: Iterable[Any], per_node: bool) -> bool:
    labels = (x for e in examples for x in ((e.node_labels or ()) if per_node else [e.label]))
    scores = [label for label in labels if isinstance(label, int | float)]
    return bool(scores) and needs_double(np.array(scores, "float64"))


def _tags(serialized: tf.Tensor, prefix: str, padded: bool) -> Any:
    """One side's tokens, with its tag for each node that has no word. A tree may have none."""
    tokens, tags = parse_fields(
        serialized, {prefix + k: _NAMES for k in ("tokens", "tags")}
    ).values()
    tags = tags.to_tensor("", shape=tokens.bounding_shape())
    words = tokens.to_tensor("")
    tags = tf.where(tf.equal(words, "") & tf.not_equal(tags, ""), "<" + tags + ">", words)
    tags = tf.ensure_shape(tags, [None, None])
    return tags if padded else tf.RaggedTensor.from_tensor(tags, tokens.row_lengths())


def decode_records(folder: PathLike) -> Iterator[Example]:
    """Yields the examples of a folder of records, in the order in which they were written."""
    layout, count, files = _open(folder)
    number = 0
    try:
        for number, record in enumerate(_in_order(files).as_numpy_iterator(), 1):
            if number > count:
                break
            yield _example(tf.train.Example.FromString(record), layout, f"{folder}:{number}")
    except tf.errors.DataLossError:
        number = -1
    if number != count:
        raise InputError("a shard is cut off or damaged. Write the records again.", str(folder))


def _example(proto: Any, layout: Layout, place: str) -> Example:
    def column(key: str) -> list[Any]:
        feature = proto.features.feature[key]
        texts = [value.decode() for value in feature.bytes_list.value]
        return [*texts, *feature.int64_list.value, *feature.float_list.value]

    def rows(key: str, size: int | None) -> list[Any] | None:
        values = column(key)
        return [values[i : i + size] for i in range(0, len(values), size)] if size else None

    def loaded(key: str) -> Any:
        return next(map(json.loads, column(key)), None)

    def tree(prefix: str, **details: Any) -> Tree:
        extra = zip(
            rows(prefix + "extra_edges", 2) or (), column(prefix + "extra_relations"), strict=True
        )
        return Tree(
            *(column(prefix + key) for key in ("tokens", "parents", "relations")),
            tags=column(prefix + "tags") or None,
            node_labels=list(map(label_from_text, column(prefix + "node_labels"))) or None,
            features=rows(prefix + "features", layout.features),
            edge_features=rows(prefix + "edge_features", layout.edge_features),
            extra_edges=[(*ends, relation) for ends, relation in extra],
            fields=loaded(prefix + "field_values"),
            about=map(
                np.flatnonzero, zip(*rows(prefix + "about", layout.about) or (), strict=True)
            ),
            **details,
        )

    label: Any
    label, id = label_from_text(column("label")[0]), json.loads(column("id")[0])
    if members := column("labels"):
        label = tuple(map(label_from_text, members[1:]))
    if layout.pair:
        return Pair(tree("a_"), tree("b_"), label, id, place, loaded("group"))
    return tree("", label=label, id=id, group=loaded("group"), source=place)
