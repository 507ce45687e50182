"""Hands batches from `tf.data` to a `tf.function` with little Python, and in one trace.

Keras takes each batch into Python and passes it to its step. For a dozen tensors TensorFlow spends
longer on that than a small batch's step takes: it unpacks each ragged tensor through many layers,
and it compares a padded batch with every combination of widths that it has seen.

The datasets and iterators here are TensorFlow's own, and give the same tensors. No public class
lets them do so, so all that relies on the insides of `tf.data` is in this file.
"""

import functools
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, iterator_ops, optional_ops
from tensorflow.python.ops import gen_dataset_ops, gen_optional_ops, gen_ragged_conversion_ops
from tensorflow.python.util import nest

_STAGES = ("cache", "filter", "map", "prefetch", "repeat", "shuffle", "skip", "take")


def untuned(data: tf.data.Dataset) -> tf.data.Dataset:
    """Our own pipelines have nothing to tune, and trying delays each epoch."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return data.with_options(options)


def handed_over(data: tf.data.Dataset, has_one_width: bool = False) -> tf.data.Dataset:
    """`data`, whose batches a `tf.function` traces without their widths unless there is but one."""
    leaves = [] if has_one_width else nest.flatten_with_tuple_paths(data.element_spec)
    wide = {path[-1:] for path, spec in leaves if _has_open_width(spec)}
    return _Batches(data, wide, untuned(data))


def _has_open_width(spec: Any) -> bool:
    return spec.shape[1:2].as_list() == [None] if spec.shape.rank else False


def _is_plain(spec: Any) -> bool:
    if isinstance(spec, tf.RaggedTensorSpec):
        return spec.ragged_rank == 1 and _has_open_width(spec)
    return isinstance(spec, tf.TensorSpec) and spec.dtype not in (tf.variant, tf.resource)


class _RaggedType(tf.types.experimental.TraceType):
    """A ragged spec that is made once, and does not check the tensors that name it."""

    def __init__(self, spec: tf.RaggedTensorSpec) -> None:
        self.spec, self._hash = spec, hash(spec)

    def __call__(self, context: Any) -> "_RaggedType":
        """It is a tensor's `__tf_tracing_type__`."""
        return self

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _RaggedType) and self.spec == other.spec

    def __repr__(self) -> str:
        return repr(self.spec)

    def is_subtype_of(self, other: Any) -> bool:
        return self.spec.is_subtype_of(getattr(other, "spec", other))

    def most_specific_common_supertype(self, others: Sequence[Any]) -> "_RaggedType | None":
        spec = self.spec.most_specific_common_supertype([getattr(x, "spec", x) for x in others])
        return None if spec is None else _RaggedType(spec)

    def to_tensors(self, value: Any) -> list[tf.Tensor]:
        if getattr(value, "__tf_tracing_type__", None) is self:
            return [value.values, value.row_splits]
        return self.spec.to_tensors(value)

    def placeholder_value(self, placeholder_context: Any) -> Any:
        return self.spec.placeholder_value(placeholder_context)

    def from_tensors(self, tensors: Iterator[tf.Tensor]) -> Any:
        return self.spec.from_tensors(tensors)

    def flatten(self) -> list[Any]:
        return self.spec.flatten()

    def cast(self, value: Any, cast_context: Any) -> Any:
        return self.spec.cast(value, cast_context)


@functools.lru_cache(1024)  # Dicts of the same objects compare at once.
def _ragged_type(shape: tuple[int | None, ...], dtype: int, split_bytes: int) -> _RaggedType:
    return _RaggedType(tf.RaggedTensorSpec(shape, dtype, 1, f"int{8 * split_bytes}"))


def _leave_width_open(tensor: tf.Tensor) -> None:
    rows, _, *inner = tensor._shape_tuple()
    shape, dtype = tf.TensorShape([rows, None, *inner]), tensor.dtype
    # A new, plain spec: `tf.type_spec_from_value` hands it on, and a capture renames it.
    tensor.__tf_tracing_type__ = lambda context: tf.TensorSpec(shape, dtype)


def _ragged(values: tf.Tensor, splits: tf.Tensor, known: dict[Any, Any]) -> tf.RaggedTensor:
    """`known` has the batch's rows so far, since most of its tensors have the same."""
    view = memoryview(splits)
    if (rows := known.get(key := (view.tobytes(), len(view)))) is None:
        rows = known[key] = tf.experimental.RowPartition.from_row_splits(splits, validate=False)
    tensor = tf.RaggedTensor(values, rows, internal=True)
    shape = (len(view) - 1, None, *values._shape_tuple()[1:])
    tensor.__tf_tracing_type__ = _ragged_type(shape, values._datatype_enum(), view.itemsize)
    return tensor


@functools.cache
def _unboxing(*dtypes: tuple[tf.DType, tf.DType]) -> Any:
    """One call from the variants in which `tf.data` holds ragged tensors to values and splits."""

    def unbox(*variants: tf.Tensor) -> list[tf.Tensor]:
        decode, parts = gen_ragged_conversion_ops.ragged_tensor_from_variant, []
        with tf.device("CPU"):
            for variant, types in zip(variants, dtypes, strict=True):
                (splits,), values = decode(variant, -1, 1, *types)
                parts += [values, splits]
        return parts

    boxes = [tf.TensorSpec([], tf.variant)] * len(dtypes)
    return tf.function(unbox, autograph=False).get_concrete_function(*boxes)


class _Batches(dataset_ops.UnaryUnchangedStructureDataset):
    """A dataset as it is, but for its iterator.

    Args:
        data: The dataset.
        wide: The last keys of the tensors whose second axis differs from batch to batch.
        source: What the iterator reads: `data`, under options that further stages do not inherit.
    """

    def __init__(self, data: tf.data.Dataset, wide: Set[Any], source: tf.data.Dataset) -> None:
        super().__init__(data, data._variant_tensor)
        self._wide, self._source = wide, source
        leaves = nest.flatten_with_tuple_paths(data.element_spec)
        self._boxed = {
            i: (spec.dtype, spec.row_splits_dtype)
            for i, (_, spec) in enumerate(leaves)
            if isinstance(spec, tf.RaggedTensorSpec)
        }
        self._padded = [
            i
            for i, (path, spec) in enumerate(leaves)
            if path[-1:] in wide and _has_open_width(spec) and i not in self._boxed
        ]

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        return _Iterator(self._source, self._batch)

    @functools.cached_property
    def _unbox(self) -> Any:
        return _unboxing(*self._boxed.values())._inference_function

    def _batch(self, tensors: Sequence[tf.Tensor]) -> Any:
        parts = list(tensors)
        if self._boxed:
            unboxed = iter(self._unbox.call_flat(*(parts[i] for i in self._boxed)))
            known: dict[Any, Any] = {}
            for i in self._boxed:
                parts[i] = _ragged(next(unboxed), next(unboxed), known)
        for i in self._padded:
            _leave_width_open(parts[i])
        return tf.nest.pack_sequence_as(self.element_spec, parts)


def _staged(name: str) -> Callable[..., tf.data.Dataset]:
    """A method of `tf.data.Dataset` whose result is handed over as quickly."""
    method = getattr(tf.data.Dataset, name)

    @functools.wraps(method)
    def stage(self: _Batches, *args: Any, **kwargs: Any) -> tf.data.Dataset:
        data = method(self, *args, **kwargs)
        is_plain = all(map(_is_plain, tf.nest.flatten(data.element_spec)))
        return _Batches(data, self._wide, data) if is_plain else data

    return stage


for _name in _STAGES:
    setattr(_Batches, _name, _staged(_name))


class _Iterator(iterator_ops.OwnedIterator):
    def __init__(self, data: tf.data.Dataset, batch: Callable[[Sequence[tf.Tensor]], Any]) -> None:
        super().__init__(data)
        self._batch = batch

    def _next_internal(self) -> Any:
        if not (tf.executing_eagerly() and tf.config.experimental.get_synchronous_execution()):
            return super()._next_internal()
        return self._read(gen_dataset_ops.iterator_get_next, self._iterator_resource)

    def get_next_as_optional(self) -> tf.experimental.Optional:
        if not tf.executing_eagerly():
            return super().get_next_as_optional()
        variant = gen_dataset_ops.iterator_get_next_as_optional(
            self._iterator_resource, self._flat_output_types, self._flat_output_shapes
        )
        return _Optional(variant, self)

    def _read(self, op: Callable[..., Any], source: tf.Tensor) -> Any:
        return self._batch(op(source, self._flat_output_types, self._flat_output_shapes))


class _Optional(optional_ops._OptionalImpl):
    def __init__(self, variant: tf.Tensor, iterator: _Iterator) -> None:
        super().__init__(variant, iterator.element_spec)
        self._iterator = iterator

    def get_value(self, name: str | None = None) -> Any:
        if not tf.executing_eagerly():
            return super().get_value(name)
        return self._iterator._read(gen_optional_ops.optional_get_value, self._variant_tensor)
