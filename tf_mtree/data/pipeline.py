"""`mt.dataset`: examples as a `tf.data` pipeline that remembers the order of its classes."""

import hashlib
import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.batching import dataset_order, draw
from tf_mtree.data.layout import WORDLESS_TAGS
from tf_mtree.data.packing import Packed
from tf_mtree.errors import InputError
from tf_mtree.heads.scores import needs_double
from tf_mtree.heads.target import Labels, Target
from tf_mtree.trees.labels import class_key
from tf_mtree.trees.tree import Example, Label

_CLASSES = "tf_mtree classes "


def dataset(
    examples: Iterable[Example],
    labels: Labels | None = None,
    *,
    per_node: bool = False,
    batch_size: int = 32,
    max_nodes: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    padded: bool = False,
    tags: bool = False,
    inputs: Mapping[str, Any] | None = None,
    targets: Any = None,
    sample_weight: Any = None,
) -> tf.data.Dataset:
    """Returns batches of trees or pairs, ready for `fit`, `evaluate` and `predict`.

    A batch is a dict of `tokens`, `parents`, `relations` and `levels`, each `[batch, nodes]`,
    and `length`. Trees that have them add `fields`, `features`, `edge_features`, and `extra_edges`
    with `extra_relations` and `extra_length`. Marked trees add `about`, `[batch, nodes, spans]`,
    which is 1 where a node is in a span. A batch of pairs has two such dicts, `a` and `b`.
    Where nodes have a tag and no word, it also has `wordless_tags`, which `TreeModel` reads.

    >>> from tf_mtree import Tree
    >>> trees = [Tree(["Dogs", "bark"], [1, -1], label="pos"), Tree(["No"], [-1], label="neg")]
    >>> batch, classes = next(iter(dataset(trees, ["neg", "pos"])))
    >>> batch["levels"].to_list(), classes.numpy().tolist()
    ([[0, 1], [0]], [1, 0])

    Args:
        examples: `Tree`s or `Pair`s. They are read once, and kept in a compact form.
        labels: The class names, to get `(batch, class indices)` or, where labels are lists, rows
            of 0 and 1; `float`, to get
            `(batch, scores)`; or `None`, to get the batch alone.
        per_node: Take `node_labels`, giving `(batch, labels, weights)`. Those two are padded,
            and the weight is 0 for padding and for nodes without a label.
        batch_size: The examples in a batch; the last may have fewer.
        max_nodes: Splits a batch whose examples times its largest tree would exceed this, so
            that one huge tree does not inflate the padding of its neighbours.
        shuffle: Whether to take a new order in each epoch.
        seed: Makes those orders repeatable.
        padded: Give dense tensors in place of ragged ones.
        tags: Add `tags`, each as `<TAG>`, which `TreeVectorization` looks up among the words.
        inputs: Further arrays by name, with a row for each example. A batch is then
            `{"trees": batch, **inputs}`.
        targets: An array with a row for each example, or a dict of them for a model with
            several outputs. It takes the place of `labels`.
        sample_weight: A weight for each example, or a dict of them like `targets`.

    Raises:
        InputError: An example's label is missing or unknown, or it is unlike the first example.
    """
    if labels is not None and targets is not None:
        raise ValueError("`targets` takes the place of `labels`. Give one of them.")
    if sample_weight is not None and labels is None and targets is None:
        raise ValueError("`sample_weight` weighs a loss. Give `labels` or `targets` with it.")
    if inputs and "trees" in inputs:
        raise ValueError('The trees are under "trees". Give that one of `inputs` another name.')
    first = list(itertools.islice(examples := iter(examples), 1))
    sets = not per_node and any(isinstance(getattr(e, "label", None), tuple) for e in first)
    examples = itertools.chain(first, examples)
    packed = Packed(examples, Target.of(labels, per_node, sets), tags=tags).carrying_tags()
    numbers, given = packed.truth()
    if numbers.dtype == "float64" and not (given.any() and needs_double(numbers[given])):
        packed.numbers = packed.numbers.astype("float32")
    packed.inputs = rows_of("inputs", inputs, packed.size)
    packed.targets = rows_of("targets", targets, packed.size)
    packed.sample_weight = rows_of("sample_weight", sample_weight, packed.size, "float32")
    return batches(packed, batch_size, max_nodes, shuffle, seed, padded)


def rows_of(name: str, values: Any, count: int, dtype: str | None = None) -> Any:
    """Returns `values` as an array, or a dict of them, and checks for a row for each example."""
    if values is None or isinstance(values, Mapping):
        return values and {k: rows_of(f"{name}[{k!r}]", v, count, dtype) for k, v in values.items()}
    array = np.asarray(values, dtype)
    if array.shape[:1] != (count,):
        cause = f"`{name}` must have a row for each of the {count:,} examples."
        raise ValueError(f"{cause} Received the shape {array.shape}.")
    return array.astype("float32") if array.dtype == "float64" else array


def batches(
    packed: Packed,
    batch_size: int,
    max_nodes: int | None,
    shuffle: bool,
    seed: int | None,
    padded: bool = True,
) -> tf.data.Dataset:
    """Returns what `dataset` does, for examples that are already packed."""
    data = draw(packed, dataset_order(packed, batch_size, max_nodes, shuffle, seed), padded)
    return with_classes(data, packed.target.labels if packed.target else None)


def _class_digest(classes: Sequence[Label]) -> str:
    return (
        _CLASSES + hashlib.sha256(repr([class_key(x, False) for x in classes]).encode()).hexdigest()
    )


def with_classes(data: tf.data.Dataset, classes: Sequence[Label] | None) -> tf.data.Dataset:
    """Notes the order of the classes in the options, which pass through all further stages."""
    # A model on a plain `Input` has no use for these tags, and is right to ignore them.
    warnings.filterwarnings("ignore", f"(?s)The structure of `inputs`.*{WORDLESS_TAGS}")
    if not classes:
        return data
    options = tf.data.Options()
    # Not `dataset_name`, for which TensorFlow logs an error at every further stage.
    options.framework_type = [_class_digest(classes)]
    return data.with_options(options)


def require_classes(data: tf.data.Dataset, classes: Sequence[Label] | None) -> tf.data.Dataset:
    """Returns `data`, unless it was made for other classes than these, or another order."""
    noted = {name for name in data.options().framework_type or () if name.startswith(_CLASSES)}
    if noted - {_class_digest(classes or ())}:
        raise InputError(
            f"the dataset numbers its classes otherwise than the model, which has "
            f"{str(classes)[:200]}. Make it with `model.labels`, or by `model.dataset`."
        )
    return data
