"""Adam, AdaGrad, AdaDelta and SGD, with one op for each dense weight.

Keras' own take a dozen passes over each weight, which is much of a small batch's step, and its
Adam moves every row of an embedding table in every step.
"""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import migrations
from tf_mtree.engine.graph import on_host

_STARTS = {"adam": (0.0, 0.0), "adagrad": (0.1,), "adadelta": (0.0, 0.0), "sgd": ()}
_BETA_1, _BETA_2, _ADAM_EPSILON = 0.9, 0.999, 1e-8
_RHO, _EPSILON = 0.95, 1e-7
_OPTIONS = ("rule", "l2", "table_rule", "table_scale", "averaging")


@keras.saving.register_keras_serializable("tf_mtree")
class FusedOptimizer(keras.optimizers.Optimizer):
    """One rule for dense weights, and another for the embedding rows that a batch used.

    Args:
        rule: `"adam"`, `"adagrad"`, `"adadelta"` or `"sgd"`.
        learning_rate: A rate or a Keras schedule.
        l2: This times each dense weight is added to its gradient.
        global_clipnorm: The largest norm of all gradients together.
        table_rule: The rule for the embedding tables, which `name_weights` lists.
        table_scale: Their rate, as a multiple of `learning_rate`.
        averaging: The decay of a moving average of the dense weights; 0 keeps none.
        loss_scale_factor: As in Keras.
        name: As in Keras.

    Attributes:
        swapped: Whether the weights hold their averages, and the averages' slots the weights.
    """

    def __init__(
        self,
        rule: str,
        learning_rate: Any,
        *,
        l2: float = 0.0,
        global_clipnorm: float | None = None,
        table_rule: str = "sgd",
        table_scale: float = 1.0,
        averaging: float = 0.0,
        loss_scale_factor: float | None = None,
        name: str = "fused",
    ) -> None:
        super().__init__(
            learning_rate,
            global_clipnorm=global_clipnorm,
            loss_scale_factor=loss_scale_factor,
            name=name,
        )
        self.rule, self.l2, self.averaging = rule, l2, averaging
        self.table_rule, self.table_scale = table_rule, table_scale
        self._decay = self.add_variable((2,), dtype="int64", name="decay")  # First step, steps.
        self._slots: dict[str, list[keras.Variable]] = {}
        self._averages: dict[str, keras.Variable] = {}
        # Not in a container, where Keras would take the model's weights for the optimizer's.
        self._model = SimpleNamespace(weights={}, tables=set(), first_built=[])
        self._averaged_from = tf.Variable(0, dtype=tf.int64, trainable=False)  # A step's number.
        self.swapped = False

    def name_weights(
        self, weights: Mapping[str, keras.Variable], tables: Sequence[keras.Variable]
    ) -> None:
        """Tells the optimizer of a model's weights, frozen ones included, before it is built.

        Args:
            weights: By the names under which their slots are stored.
            tables: Those that take the `table_rule`.
        """
        self._model.weights, self._model.tables = dict(weights), set(map(id, tables))

    def _is_table(self, variable: keras.Variable) -> bool:
        return id(variable) in self._model.tables

    def build(self, variables: Sequence[keras.Variable]) -> None:
        """Makes the slots that are missing, so a weight may be unfrozen at any time."""
        named = set(map(id, self._model.weights.values()))
        for variable in (v for v in variables if str(id(v)) not in self._slots):
            if id(variable) not in named:
                self._model.weights[f"weight_{len(self._slots)}"] = variable
            starts = _STARTS[self.table_rule if self._is_table(variable) else self.rule]
            self._slots[str(id(variable))] = [
                self.add_variable_from_reference(
                    variable, f"slot_{i}", keras.initializers.Constant(start)
                )
                for i, start in enumerate(starts)
            ]
            if self.averaging and not self._is_table(variable):
                average = self.add_variable_from_reference(variable, "average")
                with tf.init_scope():
                    average.assign(variable)
                self._averages[str(id(variable))] = average
        if not self.built:
            self._model.first_built = list(variables)
            super().build(variables)

    @property
    def learning_rate(self) -> Any:
        """The rate of the next step. Setting it ends a decay."""
        if tf.executing_eagerly() and not self._decay.numpy()[1]:
            return super().learning_rate
        start, steps = tf.unstack(tf.identity(self._decay))
        done = tf.minimum(tf.cast(self.iterations, "int64") - start, steps)
        share = tf.math.divide_no_nan(tf.cast(done, "float32"), tf.cast(steps, "float32"))
        return tf.cast(super().learning_rate, "float32") * 0.5 * (1 + tf.cos(math.pi * share))

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        keras.optimizers.Optimizer.learning_rate.fset(self, rate)
        self.decay_over(0)

    def decay_over(self, steps: int, done: int = 0) -> None:
        """Lowers the rate to 0 on a cosine over `steps`, of which `done` are past. 0 ends it."""
        self._decay.assign([int(self.iterations.numpy()) - done, steps])

    def swap_averages(self, variables: Sequence[keras.Variable]) -> None:
        """Exchanges the variables' values with their moving averages, and flips `swapped`."""
        for variable in variables:
            if (average := self._averages.get(str(id(variable)))) is not None:
                value = variable.numpy()
                variable.assign(average)
                average.assign(value)
        self.swapped = not self.swapped

    def restart_averages(self, variables: Sequence[keras.Variable]) -> None:
        """Begins the averages anew, so that a short `fit` is not outweighed by those before it."""
        for variable in variables:
            if (average := self._averages.get(str(id(variable)))) is not None:
                average.assign(variable)
        self._averaged_from.assign(int(self.iterations.numpy()))
        self.swapped = False

    def state(self) -> dict[str, keras.Variable]:
        """Returns the optimizer's variables by name, in Keras' order."""
        names: dict[int, str] = {}
        for name, weight in self._model.weights.items():
            slots = self._slots.get(str(id(weight)), ())
            names |= {id(slot): f"{name}:{i}" for i, slot in enumerate(slots)}
            names[id(self._averages.get(str(id(weight))))] = f"{name}:average"
        return {names.get(id(variable), variable.name): variable for variable in self.variables}

    def save_own_variables(self, store: Any) -> None:
        """Stores the slots by name. The rate's decay is left out, as each `fit` plans its own."""
        for name, variable in self.state().items():
            if variable is not self._decay:
                store[name] = variable.numpy()
        store["swapped"] = np.array(int(self.swapped))
        store["averaged_from"] = self._averaged_from.numpy()

    def load_own_variables(self, store: Any) -> None:
        arrays = migrations.optimizer_arrays(dict(store), self.state())
        owners = {name.rpartition(":")[0] for name in arrays}
        self.build([weight for name, weight in self._model.weights.items() if name in owners])
        for name, variable in self.state().items():
            if name in arrays:
                variable.assign(arrays[name])
        self._averaged_from.assign(arrays.get("averaged_from", 0))
        self.swapped = bool(arrays.get("swapped"))

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        given = list(trainable_variables or self._model.first_built)
        self.build(given)
        variables = [v for g, v in zip(grads, given, strict=True) if g is not None]
        gradients = [g for g in grads if g is not None]
        replica = tf.distribute.get_replica_context()
        if replica.num_replicas_in_sync > 1:
            # Every replica then makes the same update to its own copy.
            gradients = replica.all_reduce("SUM", gradients)
        gradients = [
            _summed(g, self._is_table(v), self.loss_scale_factor)
            for g, v in zip(gradients, variables, strict=True)
        ]
        if self.global_clipnorm:
            gradients = tf.clip_by_global_norm(gradients, self.global_clipnorm)[0]
        count = tf.cast(self.iterations + 1, tf.float32)
        # The first steps weigh more, so that the average does not start at zero.
        averaged = tf.maximum(count - tf.cast(self._averaged_from, tf.float32), 1)
        share = (1 - self.averaging) / (1 - self.averaging**averaged)
        numbers = (tf.convert_to_tensor(self.learning_rate), share, _BETA_1**count, _BETA_2**count)
        for gradient, variable in zip(gradients, variables, strict=True):
            key, weight = str(id(variable)), variable.value
            slots = [slot.value for slot in self._slots[key]]
            rate, newest, *powers = (tf.cast(number, weight.dtype) for number in numbers)
            if self._is_table(variable):
                _step_rows(
                    self.table_rule, weight, slots, gradient, rate * self.table_scale, powers
                )
            else:
                gradient = gradient + self.l2 * weight if self.l2 else gradient
                _step(self.rule, weight, slots, gradient, rate, powers)
            if variable.constraint is not None:
                weight.assign(variable.constraint(tf.identity(weight)))
            if key in self._averages:
                average = self._averages[key].value
                _step("sgd", average, [], average - weight, newest, powers)
        self.iterations.assign_add(1)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        kept = ("learning_rate", "global_clipnorm", "loss_scale_factor", "name")
        return {key: config[key] for key in kept} | {key: getattr(self, key) for key in _OPTIONS}


def _summed(gradient: Any, by_row: bool, scale: float | None) -> Any:
    """Returns a gradient over `scale`: dense or, `by_row`, as slices that name each row once."""
    if not by_row:
        gradient = tf.convert_to_tensor(gradient)
        return gradient / scale if scale else gradient
    if not isinstance(gradient, tf.IndexedSlices):  # As under a regularizer.
        gradient = tf.IndexedSlices(gradient, tf.range(tf.shape(gradient)[0]))
    with on_host():
        rows, which = tf.unique(gradient.indices)
        is_distinct = tf.size(rows) == tf.size(which)  # As our own layers give them.
    summed = tf.cond(
        is_distinct,
        lambda: gradient.values,
        lambda: tf.math.unsorted_segment_sum(gradient.values, which, tf.size(rows)),
    )
    return tf.IndexedSlices(summed / scale if scale else summed, rows)


def _step(rule: str, weight: Any, slots: list[Any], gradient: Any, rate: Any, powers: Any) -> None:
    """Updates a dense weight and its slots. `powers` are Adam's betas to the step's number."""
    handles, given = [slot.handle for slot in slots], {"var": weight.handle}
    if rule == "sgd":
        tf.raw_ops.ResourceApplyGradientDescent(**given, alpha=rate, delta=gradient)
        return
    given |= {"lr": rate, "grad": gradient}
    if rule == "adam":
        given |= {"beta1": _BETA_1, "beta2": _BETA_2, "epsilon": _ADAM_EPSILON}
        given |= {"beta1_power": powers[0], "beta2_power": powers[1]}
        tf.raw_ops.ResourceApplyAdam(**given, m=handles[0], v=handles[1])
    elif rule == "adagrad":
        tf.raw_ops.ResourceApplyAdagrad(**given, accum=handles[0])
    else:
        given |= {"rho": _RHO, "epsilon": _EPSILON}
        tf.raw_ops.ResourceApplyAdadelta(**given, accum=handles[0], accum_update=handles[1])


def _step_rows(rule: str, table: Any, slots: Any, slices: Any, rate: Any, powers: Any) -> None:
    """Updates only the rows of a table and of its slots that `slices` names, each once."""
    rows, change = slices.indices, slices.values
    slots, old = list(slots), [tf.gather(slot, rows) for slot in slots]
    new = []
    if rule == "adam":
        mean = _BETA_1 * old[0] + (1 - _BETA_1) * change
        new = [mean, _BETA_2 * old[1] + (1 - _BETA_2) * tf.square(change)]
        rate *= tf.sqrt(1 - powers[1]) / (1 - powers[0])
        change = mean / (tf.sqrt(new[1]) + _ADAM_EPSILON)
    elif rule == "adagrad":
        new = [old[0] + tf.square(change)]
        change *= tf.math.rsqrt(new[0])
    elif rule == "adadelta":
        square = _RHO * old[0] + (1 - _RHO) * tf.square(change)
        change *= tf.sqrt((old[1] + _EPSILON) / (square + _EPSILON))
        new = [square, _RHO * old[1] + (1 - _RHO) * tf.square(change)]
    for slot, values in zip(slots, new, strict=True):
        slot.scatter_update(tf.IndexedSlices(values, rows))
    # `scatter_sub` takes several times as long.
    table.scatter_update(tf.IndexedSlices(tf.gather(table, rows) - rate * change, rows))
