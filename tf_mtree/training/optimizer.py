"""Adam, AdaGrad, AdaDelta and SGD, with one compiled update for all dense weights.

Keras' own take a dozen passes over each weight, which is much of a small batch's step, and its
Adam moves every row of an embedding table in every step.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

_STARTS = {"adam": (0.0, 0.0), "adagrad": (0.1,), "adadelta": (0.0, 0.0), "sgd": ()}
_BETA_1, _BETA_2, _ADAM_EPSILON = 0.9, 0.999, 1e-8
_RHO, _EPSILON = 0.95, 1e-7


def _step(rule: str, gradient: Any, slots: list[Any], count: Any) -> tuple[Any, list[Any]]:
    """Returns the change at a rate of 1, and the new slots."""
    if rule == "adam":
        mean = _BETA_1 * slots[0] + (1 - _BETA_1) * gradient
        square = _BETA_2 * slots[1] + (1 - _BETA_2) * tf.square(gradient)
        correction = tf.sqrt(1 - _BETA_2**count) / (1 - _BETA_1**count)
        return correction * mean / (tf.sqrt(square) + _ADAM_EPSILON), [mean, square]
    if rule == "adagrad":
        square = slots[0] + tf.square(gradient)
        return gradient * tf.math.rsqrt(square), [square]
    if rule == "adadelta":
        square = _RHO * slots[0] + (1 - _RHO) * tf.square(gradient)
        change = gradient * tf.sqrt((slots[1] + _EPSILON) / (square + _EPSILON))
        return change, [square, _RHO * slots[1] + (1 - _RHO) * tf.square(change)]
    return gradient, []


class FusedOptimizer(keras.optimizers.Optimizer):
    """One rule for dense weights, and another for the embedding rows that a batch used.

    Args:
        rule: `"adam"`, `"adagrad"`, `"adadelta"` or `"sgd"`.
        learning_rate: A rate or a Keras schedule.
        l2: This times each dense weight is added to its gradient.
        global_clipnorm: The largest norm of all gradients together.
        tables: The embedding tables.
        table_rule: Their rule.
        table_scale: Their rate, as a multiple of `learning_rate`.
        averaging: The decay of a moving average of the dense weights; 0 keeps none.
    """

    def __init__(
        self,
        rule: str,
        learning_rate: Any,
        *,
        l2: float = 0.0,
        global_clipnorm: float | None = None,
        tables: Sequence[keras.Variable] = (),
        table_rule: str = "sgd",
        table_scale: float = 1.0,
        averaging: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, global_clipnorm=global_clipnorm, name="fused")
        self._rule, self._l2 = rule, l2
        self._table_ids = frozenset(id(table) for table in tables)
        self._table_rule, self._table_scale = table_rule, table_scale
        self._slots: dict[str, list[keras.Variable]] = {}
        self._averaging = averaging
        self._averages: dict[str, keras.Variable] = {}

    def build(self, variables: Sequence[keras.Variable]) -> None:
        for variable in variables:
            rule = self._table_rule if id(variable) in self._table_ids else self._rule
            self._slots[str(id(variable))] = [
                self.add_variable_from_reference(
                    variable, f"slot_{i}", keras.initializers.Constant(start)
                )
                for i, start in enumerate(_STARTS[rule])
            ]
            if self._averaging and id(variable) not in self._table_ids:
                average = self.add_variable_from_reference(variable, "average")
                self._averages[str(id(variable))] = average
        super().build(variables)

    @contextlib.contextmanager
    def averaged(self, variables: Sequence[keras.Variable]) -> Iterator[None]:
        """Inside, the variables hold their moving averages, if there are any."""
        kept = [(v, v.numpy()) for v in variables if str(id(v)) in self._averages]
        for variable, _ in kept:
            variable.assign(self._averages[str(id(variable))])
        try:
            yield
        finally:
            for variable, value in kept:
                variable.assign(value)

    def apply(self, grads: Sequence[Any], trainable_variables: Sequence[Any]) -> None:
        if not self.built:
            self.build(trainable_variables)
        variables = [v for g, v in zip(grads, trainable_variables, strict=True) if g is not None]
        gradients = [g for g in grads if g is not None]
        replica = tf.distribute.get_replica_context()
        alone = replica.num_replicas_in_sync == 1
        if not alone:
            # Every replica then makes the same update to its own copy.
            gradients = replica.all_reduce("SUM", gradients)
        gradients = [
            _without_repeats(g) if id(v) in self._table_ids else tf.convert_to_tensor(g)
            for g, v in zip(gradients, variables, strict=True)
        ]
        if self.global_clipnorm:
            gradients = tf.clip_by_global_norm(gradients, self.global_clipnorm)[0]
        rate = tf.identity(self.learning_rate)
        count = tf.cast(self.iterations + 1, tf.float32)

        dense = []
        for gradient, variable in zip(gradients, variables, strict=True):
            if id(variable) in self._table_ids:
                self._update_rows(variable, gradient, rate * self._table_scale, count)
            else:
                dense.append((gradient, variable))

        def update_dense(gradients: list[Any], rate: Any, count: Any) -> None:
            for gradient, (_, weight) in zip(gradients, dense, strict=True):
                slots = self._slots[str(id(weight))]
                change, new = _step(self._rule, gradient + self._l2 * weight, slots, count)
                for slot, value in zip(slots, new, strict=True):
                    slot.value.assign(value)
                moved = weight - rate * change
                weight.value.assign(moved)
                if self._averaging:
                    # The first steps weigh more, so that the average does not start at zero.
                    share = (1 - self._averaging) / (1 - self._averaging**count)
                    average = self._averages[str(id(weight))]
                    average.value.assign_add(share * (moved - average))

        if alone and not tf.executing_eagerly():
            update_dense = tf.function(update_dense, jit_compile=True, autograph=False)
        update_dense([gradient for gradient, _ in dense], rate, count)
        self.iterations.assign_add(1)

    def _update_rows(self, table: keras.Variable, slices: Any, rate: Any, count: Any) -> None:
        rows = slices.indices
        slots = [slot.value for slot in self._slots[str(id(table))]]
        old = [tf.gather(slot, rows) for slot in slots]
        change, new = _step(self._table_rule, slices.values, old, count)
        for slot, values in zip(slots, new, strict=True):
            slot.scatter_update(tf.IndexedSlices(values, rows))
        table.value.scatter_sub(tf.IndexedSlices(rate * change, rows))


def _without_repeats(slices: tf.IndexedSlices) -> tf.IndexedSlices:
    rows, which = tf.unique(slices.indices)
    summed = tf.math.unsorted_segment_sum(slices.values, which, tf.size(rows))
    return tf.IndexedSlices(summed, rows, slices.dense_shape)
