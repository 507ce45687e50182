"""Turns a batch's words and relations into ids."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_mtree import migrations
from tf_mtree.data.layout import SIDES, TEXT, WORDLESS_TAGS
from tf_mtree.engine import modes
from tf_mtree.engine.forest import Forest, row_lengths
from tf_mtree.engine.graph import on_host
from tf_mtree.layers.batch_layer import BatchLayer
from tf_mtree.trees.tree import Example, trees_of

PADDING_ID = 0
UNKNOWN_ID = 1
FIRST_WORD_ID = 2
UNKNOWN_RELATION_ID = 0

_COUNTED = {"length": "parents", "extra_length": "extra_edges"}

# Keras traces a subclassed model on float32 inputs, and looks for no tables once that has failed.
_EXPORT_ADVICE = "Export a subclassed model with `mt.export(model, folder, inputs=mt.Input())`."


class _Table(tf.lookup.StaticHashTable):
    def __repr__(self) -> str:
        """TensorFlow quotes this when it refuses to save an "untracked resource"."""
        return f"<a vocabulary of TreeVectorization. {_EXPORT_ADVICE}>"


def lookup_table(strings: Sequence[str], unknown: int) -> tf.lookup.StaticHashTable:
    """Numbers `strings` from just after `unknown`."""
    if len(set(strings)) != len(strings):
        repeated = Counter(strings).most_common(1)[0][0]
        raise ValueError(f"A vocabulary must list each entry once, but {repeated!r} repeats.")
    with tf.init_scope():
        # A table cannot be empty, so it always holds one key that is not UTF-8.
        keys = tf.constant([b"\xff", *(string.encode() for string in strings)])
        ids = tf.range(unknown, unknown + len(strings) + 1)
        return _Table(tf.lookup.KeyValueTensorInitializer(keys, ids), unknown)


def _looked_up(table: tf.lookup.StaticHashTable, strings: tf.Tensor) -> tf.Tensor:
    if modes.may_be_converted():
        # ONNX and LiteRT cannot take the table. Both refuse this copy too, and quote its name.
        advice = "Move_TreeVectorization_into_the_pipeline"
        strings = tf.raw_ops.CopyHost(input=strings, name=advice)
    return table.lookup(strings)


def _sides(batch: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [batch] if "parents" in batch else [batch[side] for side in SIDES]


@keras.saving.register_keras_serializable("tf_mtree")
class TreeVectorization(BatchLayer):
    """Replaces the strings in a batch of trees or pairs with ids, and passes the rest on.

    Token id 0 is padding and 1 is any unknown word; the vocabulary starts at 2. Relation id 0 is
    any unknown relation. Both vocabularies are saved with the model. The layer can also be mapped
    over the batches of a `tf.data` pipeline, for a model on `Input(ids=True)`.

    >>> import tf_mtree as mt
    >>> vectorize = TreeVectorization()
    >>> vectorize.adapt([mt.Tree(["Dogs", "bark"], [1, -1])])
    >>> batch = next(iter(mt.dataset([mt.Tree(["Cats", "bark"], [1, -1])])))
    >>> vectorize(batch)["tokens"].numpy().tolist()
    [[1, 3]]

    Args:
        max_tokens: `adapt` keeps the most frequent words, up to this many ids in all.
        vocabulary: The words, in place of `adapt`.
        relations: The relations, in place of `adapt`.
        ragged: Give ragged tensors. By default they are padded, which stock layers need.
        complete: Add `length` and `levels` to a batch that lacks them.
    """

    def __init__(
        self,
        max_tokens: int | None = None,
        *,
        vocabulary: Sequence[str] | None = None,
        relations: Sequence[str] | None = None,
        ragged: bool = False,
        complete: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if max_tokens is not None and max_tokens <= FIRST_WORD_ID:
            raise ValueError(f"`max_tokens` must be at least 3. Received: max_tokens={max_tokens}")
        self.max_tokens = max_tokens
        self.ragged = ragged
        self.complete = complete
        self.supports_jit = False
        self._adapted = False
        if vocabulary is not None or relations is not None:
            self._set(vocabulary or (), relations or ())

    def adapt(self, data: tf.data.Dataset | Iterable[Example]) -> None:
        """Learns the vocabularies from trees or pairs, or from a `dataset` of them."""
        counts: dict[str, Counter[str]] = {name: Counter() for name in TEXT}
        for item in data:
            if isinstance(item, Example):
                for tree in trees_of(item):
                    counts["tokens"].update(tree.tokens)
                    counts["relations"].update(tree.relations)
                    counts["extra_relations"].update(edge[2] for edge in tree.extra_edges)
                continue
            for side in _sides(item[0] if isinstance(item, tuple) else item):
                for name in counts.keys() & side.keys():
                    strings = _as_ragged(side, name).flat_values.numpy()
                    counts[name].update(string.decode() for string in strings)

        def by_frequency(counter: Counter[str]) -> list[str]:
            return sorted(counter, key=lambda string: (-counter[string], string))

        limit = self.max_tokens and self.max_tokens - FIRST_WORD_ID
        relations = by_frequency(counts["relations"] + counts["extra_relations"])
        self._set(by_frequency(counts["tokens"] + counts["tags"])[:limit], relations)

    def _set(self, words: Sequence[str], relations: Sequence[str]) -> None:
        self._word_table = lookup_table(words, UNKNOWN_ID)
        self._relation_table = lookup_table(relations, UNKNOWN_RELATION_ID)
        # Keras would walk a list or tuple attribute entry by entry, looking for layers.
        self._words, self._relations = dict.fromkeys(words).keys(), dict.fromkeys(relations).keys()
        self._adapted = True

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[str]:
        """The words in id order, by default after names for padding and the unknown word."""
        self._require_vocabulary()
        return ["[PAD]", "[UNK]", *self._words] if include_special_tokens else list(self._words)

    def get_relations(self) -> list[str]:
        """The known relations; the first has id 1."""
        self._require_vocabulary()
        return list(self._relations)

    def vocabulary_size(self) -> int:
        """How many token ids there are: an `Embedding`'s `input_dim`."""
        return len(self.get_vocabulary())

    def num_relations(self) -> int:
        """How many relation ids there are, the unknown one included."""
        return len(self.get_relations()) + 1

    def _require_vocabulary(self) -> None:
        if not self._adapted:
            raise ValueError("TreeVectorization has no vocabulary yet. Call `adapt(trees)` first.")

    def build(self, input_shape: Any) -> None:
        """There are no weights."""

    def call(self, trees: Mapping[str, Any]) -> dict[str, Any]:
        self._require_vocabulary()
        if "parents" not in trees:
            return {side: self.call(trees[side]) for side in SIDES}
        if (words := trees.get("tokens")) is not None and words.dtype != tf.string:
            raise TypeError(
                f"`tokens` must be strings, as `mt.dataset` gives. Received: {words.dtype!r}. "
                f"If this is Keras' `model.export`, it guessed that type. {_EXPORT_ADVICE}"
            )
        with on_host():
            ids = self._side({key: x for key, x in trees.items() if key != WORDLESS_TAGS})
            if "levels" in self._keys(trees) and ids.get("levels") is None:
                forest = Forest.of(ids)
                ids["levels"] = forest.nodes.unflatten(forest.levels, ids["parents"])
        return ids

    def _keys(self, trees: Mapping[str, Any]) -> set[str]:
        """The keys of the result for one side's batch."""
        added = {"length", "levels"} | ({"extra_length"} if "extra_edges" in trees else set())
        return (trees.keys() - {WORDLESS_TAGS}) | (added if self.complete else set())

    def _side(self, trees: dict[str, Any]) -> dict[str, Any]:
        for count, counted in _COUNTED.items():
            if count in self._keys(trees) and trees.get(count) is None:
                trees[count] = row_lengths(trees[counted], count)
        result = dict(trees)
        for name, values in trees.items():
            if values is None or values.shape.rank < 2:
                continue
            if self.ragged:
                values = _as_ragged(trees, name)
            if name in TEXT and (name != "tags" or values.dtype == tf.string):
                table = self._word_table if name in ("tokens", "tags") else self._relation_table
                values = tf.ragged.map_flat_values(_looked_up, table, values)
            if not self.ragged and isinstance(values, tf.RaggedTensor):
                values = values.to_tensor()
            elif not self.ragged and name == "tokens":
                real = tf.sequence_mask(trees["length"], tf.shape(values)[1])
                values = tf.where(real, values, PADDING_ID)
            result[name] = values
        return result

    def compute_output_spec(self, trees: Mapping[str, Any]) -> dict[str, Any]:
        if "parents" not in trees:
            return {side: self.compute_output_spec(trees[side]) for side in SIDES}

        def spec(name: str) -> keras.KerasTensor:
            shape = trees["parents"].shape[: 1 if name in _COUNTED else 2]
            shape = trees[name].shape if name in trees else shape
            dtype = trees[name].dtype if name in trees and name not in TEXT else "int32"
            return keras.KerasTensor(shape, dtype, ragged=self.ragged and len(shape) > 1)

        return {name: spec(name) for name in sorted(self._keys(trees))}

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config |= {name: getattr(self, name) for name in ("max_tokens", "ragged", "complete")}
        if self._adapted:
            config.update(vocabulary=list(self._words), relations=list(self._relations))
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TreeVectorization":
        return super().from_config(migrations.upgrade_vectorization(config))


def _as_ragged(trees: Mapping[str, Any], name: str) -> tf.RaggedTensor:
    values = trees[name]
    if isinstance(values, tf.RaggedTensor):
        return values
    lengths = trees["extra_length" if name.startswith("extra_") else "length"]
    return tf.RaggedTensor.from_tensor(values, lengths=lengths)
