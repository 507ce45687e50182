"""A linear model on a bag of words beside the tree, and the calibration that mixes the two."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import migrations
from tf_mtree.data.field_kinds import CATEGORY, NUMBER, TEXT
from tf_mtree.engine.forest import Forest, Rows
from tf_mtree.engine.graph import on_host, take, where_true
from tf_mtree.engine.paths import marked_nodes
from tf_mtree.heads.base import Counted, full_precision
from tf_mtree.heads.calibration import FLOOR, Calibration, DevOutputs, out_of_fold
from tf_mtree.heads.linear import Linear, fit_classes
from tf_mtree.layers.field_cells import Cells
from tf_mtree.parts.embedders.spelled import pieces_of

_Entries = tuple[tf.Tensor, tf.Tensor, float]  # Hashes, the tree of each, and their weight.

_LINK_WEIGHT, _ROOT_WEIGHT = 0.5, 2.0
# Not chosen on dev, whose score would then flatter. A bag of fields, of abstract code or of a path
# has no pieces, and so less to overfit.
_STRENGTH, _FIELDS_STRENGTH = 0.5, 2.5
_FIELDS_WEIGHT = 4.0
_PRIME = 2**31 - 1


@keras.saving.register_keras_serializable("tf_mtree")
class Blend(keras.layers.Layer):
    """Applies a `Calibration` to the tree's probabilities and the bag's scores.

    The bag holds a tree's words, their pieces, and each word with its parent's. Of its fields it
    holds the categories, the words of texts and the rough sizes of numbers, with the root's once
    more on their own. All are hashed and weighted by TF-IDF. No weight is trained by gradient, and
    at first the layer changes nothing.

    Of a marked tree it holds the words and edges on and beside the path. With several spans, the
    other words are left out, since they say little about how those are related.

    Args:
        buckets: How many features the bag has; 0 for no bag.
        exclusive: Whether the probabilities are of one class out of all, and not of each class.
        thresholds: Whether calibration chooses the offsets by macro F1.
        classes_kept: For very many classes: how many of them each bucket speaks for. 0 is all.
        words: Whether the bag holds the tokens.
        code: Whether they are abstract code, of which it holds runs of three and no pieces.
        fields: The fields that it holds, each with its kind.
        spans: How many marked spans the trees have.
    """

    def __init__(
        self,
        buckets: int,
        exclusive: bool = True,
        thresholds: bool = False,
        words: bool = True,
        fields: Mapping[str, str] | None = None,
        classes_kept: int = 0,
        code: bool = False,
        spans: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **{"dtype": full_precision()} | kwargs)
        self.buckets, self.exclusive, self.thresholds = buckets, exclusive, thresholds
        self.words, self.code, self.fields = words, code, dict(fields or {})
        self.classes_kept, self.spans, self.supports_jit = classes_kept, spans, False

    @property
    def usual_weight(self) -> float:
        """The prior for the bag's weight in the mix. On fields it is about as good as the tree."""
        return _FIELDS_WEIGHT if self.buckets and not self.words else 0.0

    def build(self, probabilities_shape: Any, trees_shape: Any) -> None:
        width, self.mix = probabilities_shape[-1], self._zeros("mix", 2)
        if self.buckets:
            self._build_bag(width)
        self.offsets = self._zeros("offsets", width)

    def _zeros(self, name: str, *shape: int, dtype: str | None = None) -> keras.Variable:
        return self.add_weight(shape, "zeros", dtype, trainable=False, name=name)

    def _build_bag(self, width: int) -> None:
        self.idf = self._zeros("idf", self.buckets)
        self.kernel = self._zeros("kernel", self.buckets, self.classes_kept or width)
        self.bias = self._zeros("bias", width)
        if self.classes_kept:
            self.columns = self._zeros("columns", *self.kernel.shape, dtype="int32")

    @staticmethod
    def _after(outputs: tf.Tensor, trees: Mapping[str, Any]) -> Mapping[str, Any]:
        """The trees once `outputs` are there, by when the tree layer has checked them."""
        with tf.control_dependencies([outputs]):
            return tf.nest.map_structure(lambda x: x if x is None else tf.identity(x), trees)

    def call(self, probabilities: tf.Tensor, trees: Mapping[str, Any]) -> tf.Tensor:
        sharpness, weight = tf.unstack(tf.identity(self.mix))
        shares = tf.cast(probabilities, self.compute_dtype)
        logits = tf.math.log(shares + FLOOR)
        logits = logits if self.exclusive else logits - tf.math.log(1 - shares + FLOOR)
        logits *= tf.exp(sharpness)
        if self.buckets:
            trees = self._after(logits, trees)
            logits += tf.cond(
                weight > 0, lambda: weight * self.scores(trees), lambda: tf.zeros_like(logits)
            )
        logits += self.offsets
        return tf.nn.softmax(logits) if self.exclusive else tf.sigmoid(logits)

    def count(self, trees: Mapping[str, Any]) -> tuple[tf.Tensor, ...]:
        """Returns a batch's bags, sparse: rows, buckets, damped counts, and the number of rows."""
        keys, weights = [], []
        with on_host():
            for salt, side in enumerate(
                [trees] if "parents" in trees else [trees["a"], trees["b"]]
            ):
                nodes = Rows(side["parents"], side["length"], "length", least=1)
                for hashes, tree, weight in (
                    *(_of_words(side, nodes, self.code) if self.words and self.spans < 2 else ()),
                    *(_of_marks(side) if self.words and self.spans else ()),
                    *(_of_fields(side, nodes, self.fields) if self.fields else ()),
                ):
                    bucket = (hashes + 7919 * salt) % self.buckets
                    keys.append(tf.cast(tree, tf.int64) * self.buckets + bucket)
                    weights.append(tf.fill(tf.shape(bucket), weight))
            distinct, which, times = tf.unique_with_counts(tf.concat(keys, 0))
            weight = tf.math.unsorted_segment_max(tf.concat(weights, 0), which, tf.size(distinct))
            values = weight * (1 + tf.math.log(tf.cast(times, tf.float32)))
            return distinct // self.buckets, distinct % self.buckets, values, nodes.count

    def scores(self, trees: Mapping[str, Any]) -> tf.Tensor:
        """Returns the bag's scores, `[examples, classes]`."""
        example, bucket, values, count = self.count(trees)
        values = tf.cast(values, self.compute_dtype) * tf.gather(self.idf.value, bucket)
        squares = tf.math.unsorted_segment_sum(tf.square(values), example, count)
        if self.classes_kept:
            width = self.bias.shape[0]
            cells = example[:, None] * width + tf.cast(
                tf.gather(self.columns.value, bucket), tf.int64
            )
            terms = values[:, None] * tf.gather(self.kernel.value, bucket)
            sums = tf.reshape(
                tf.math.unsorted_segment_sum(terms, cells, count * width), [-1, width]
            )
        else:
            shape = tf.cast([count, self.buckets], tf.int64)
            bags = tf.SparseTensor(tf.stack([example, bucket], 1), values, shape)
            sums = tf.sparse.sparse_dense_matmul(bags, self.kernel.value)
            sums = tf.ensure_shape(sums, [None, None])
        return sums * tf.math.rsqrt(squares + FLOOR)[:, None] + self.bias

    def fit_bag(self, counted: Iterable[Any], truth: np.ndarray, weights: np.ndarray) -> None:
        """Fits the linear model to what `count` gave for the training batches."""
        found = self._linear(self._matrix(counted), truth, weights)
        self.idf.assign(found.idf)
        self.bias.assign(found.bias)
        if self.classes_kept:
            columns, kernel = _strongest(found.kernel, self.classes_kept)
            self.columns.assign(columns)
        else:
            kernel = found.kernel.astype("float32").toarray()
        self.kernel.assign(kernel)

    def scores_out_of_fold(
        self, counted: Iterable[Any], truth: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Returns each example's scores under a linear model that is fitted to the other folds."""
        counts, scores = self._matrix(counted), np.zeros((len(truth), self.bias.shape[0]))
        for held in (folds == fold for fold in np.unique(folds)):
            linear = self._linear(counts[~held], truth[~held], weights[~held])
            scores[held] = linear.scores(counts[held])
        return scores

    def _matrix(self, counted: Iterable[Any]) -> Any:
        from scipy import sparse

        rows = [sparse.csr_matrix((v, (e, b)), (n, self.buckets)) for e, b, v, n in counted]
        return sparse.vstack(rows, "csr")

    def _linear(self, counts: Any, truth: np.ndarray, weights: np.ndarray) -> Linear:
        train = Counted(counts, truth, weights / (weights.mean() or 1))
        has_pieces = self.words and not (self.code or self.spans > 1)
        strength = _STRENGTH if has_pieces else _FIELDS_STRENGTH
        return next(fit_classes(train, self.bias.shape[0], [strength]))

    def calibrate(self, dev: DevOutputs) -> None:
        """Fits the mix and the offsets to all of `dev`."""
        calibration = Calibration.fitted(dev, self.thresholds)
        self.mix.assign([calibration.sharpness, calibration.weight])
        self.offsets.assign(calibration.offsets + np.zeros(self.offsets.shape))

    def out_of_fold(self, dev: DevOutputs) -> np.ndarray:
        """Returns each row's answer under a mix that was fitted without it."""
        return out_of_fold(dev, self.thresholds)

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(migrations.blend_arrays(dict(store)))

    def compute_output_spec(self, probabilities: Any, trees: Any) -> Any:
        return keras.KerasTensor(probabilities.shape, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        names = ("buckets", "exclusive", "thresholds", "words", "code", "classes_kept", "spans")
        own = {name: getattr(self, name) for name in names}
        return super().get_config() | own | {"fields": dict(self.fields)}


def _of_words(trees: Mapping[str, Any], nodes: Rows, code: bool) -> Iterator[_Entries]:
    """Yields a bag's entries for the words, their pieces or runs, and their links to parents."""
    words, word = tf.unique(nodes.flatten(trees["tokens"], "tokens"))
    words = tf.strings.unicode_transcode(words, "UTF-8", "UTF-8")
    own = take(tf.strings.to_hash_bucket_fast(words, 2**31), word)
    parents = nodes.flatten(trees["parents"], "parents")
    above = take(own, tf.maximum(parents, 0) + take(nodes.starts, nodes.tree))
    links = (own * 1_000_003 + tf.where(parents < 0, tf.zeros_like(above), above)) // 7
    yield own, nodes.tree, 1.0
    if code:
        runs = ((own[:-2] * 999_331 + own[1:-1]) % _PRIME * 777_781 + own[2:]) % _PRIME
        inside = where_true(tf.equal(nodes.tree[:-2], nodes.tree[2:]))
        yield take(runs, inside), take(nodes.tree, inside), _LINK_WEIGHT
    else:
        pieces = pieces_of(words)
        pieces = pieces.with_values(tf.strings.to_hash_bucket_fast(pieces.values, 2**31))
        pieces = tf.gather(pieces, word)
        yield pieces.values + 1, take(nodes.tree, pieces.value_rowids()), 1.0
    yield links, nodes.tree, _LINK_WEIGHT


def _of_marks(trees: Mapping[str, Any]) -> Iterator[_Entries]:
    """Yields a bag's entries for the nodes on the path and their children, each with its role."""
    forest = Forest.of(trees)
    flags = tf.cast(marked_nodes(forest), tf.int64)
    role = tf.reduce_sum(flags * 2 ** tf.range(tf.shape(flags, tf.int64)[1]), 1)  # 0 off the path.
    words, word = tf.unique(forest.field("tokens"))
    words = tf.strings.lower(tf.strings.unicode_transcode(words, "UTF-8", "UTF-8"), "utf-8")
    starts = tf.strings.substr(words, 0, 5, unit="UTF8_CHAR")
    ends = tf.strings.regex_replace(words, "(?s)^.*(...)$", r"\1")
    own, start, end = (take(_hashed(texts), word) for texts in (words, starts, ends))
    relation = _hashed(forest.field("relations"))
    role_above, above = (take(tf.pad(x, [[1, 0]]), forest.parents + 1) for x in (role, own))
    kinds = [
        (role > 0, own, role),
        (role > 0, start, role),
        (tf.reduce_max(flags[:, :-1], 1) > 0, end, role),
        (role > 0, relation, role, role_above),
        (role > 0, relation, role, above),
        ((role_above > 0) & tf.equal(role, 0), relation, own, role_above),
    ]
    for salt, (counts, *parts) in enumerate(kinds, 1):
        hashes = functools.reduce(lambda x, part: (x * 1_000_003 + part) % _PRIME, parts, salt)
        at = where_true(counts)
        yield take(hashes, at), take(forest.nodes.tree, at), 1.0


def _hashed(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(texts, 2**31)


def _of_fields(
    trees: Mapping[str, Any], nodes: Rows, kinds: Mapping[str, str]
) -> Iterator[_Entries]:
    """Yields a bag's entries for all the nodes' fields, and again for the root's."""
    cells = Cells.of(trees)

    def among(kind: str) -> tf.Tensor:
        names = tf.constant([name for name in kinds if kinds[name] == kind], tf.string)
        return tf.reduce_any(tf.equal(cells.names[:, None], names), 1)

    own, words = cells.words(among(TEXT))
    categories = where_true(among(CATEGORY))
    measured, numbers = cells.numbers(among(NUMBER))
    # Two steps to each doubling, so that the bag is a histogram whatever the unit.
    steps = tf.floor(2 / np.log(2) * tf.math.log(tf.clip_by_value(tf.abs(numbers), 1e-300, 1e300)))
    steps = tf.strings.as_string(tf.cast(2 * steps, tf.int32) + tf.cast(numbers < 0, tf.int32))
    sizes = tf.strings.join([take(cells.names, measured), steps], "\t")
    terms = tf.concat([take(cells.lines, categories), words, sizes], 0)
    term, record = cells.in_records(tf.concat([categories, own, measured], 0))
    hashes = take(tf.strings.to_hash_bucket_fast(terms, 2**31), term)
    hashes = tf.RaggedTensor.from_value_rowids(hashes, record, cells.records, validate=False)
    hashes = tf.gather(hashes, nodes.flatten(cells.record, "fields"))
    tree = take(nodes.tree, hashes.value_rowids())
    yield hashes.values, tree, 1.0
    # What the root says, such as a thread's first post, would drown among all the other nodes.
    at_root = where_true(
        take(nodes.flatten(trees["parents"], "parents"), hashes.value_rowids()) < 0
    )
    yield take(hashes.values, at_root) * 31 + 17, take(tree, at_root), _ROOT_WEIGHT


def _strongest(kernel: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the values of the `count` largest entries in each row of a sparse matrix."""
    entries = kernel.tocoo()
    order = np.lexsort((-entries.data, entries.row))
    rows = entries.row[order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept, shape = ranks < count, (kernel.shape[0], count)
    columns, values = np.zeros(shape, "int32"), np.zeros(shape, "float32")
    columns[rows[kept], ranks[kept]] = entries.col[order][kept]
    values[rows[kept], ranks[kept]] = entries.data[order][kept]
    return columns, values
