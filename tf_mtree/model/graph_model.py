"""The half of `TreeModel` that works on batches: its steps, and what Keras stores of it."""

import random
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import migrations
from tf_mtree.data.batching import EpochBatches
from tf_mtree.data.layout import FOLD, GROUPS
from tf_mtree.data.packing import Packed
from tf_mtree.data.spool import Spool
from tf_mtree.model.loss import HeadLoss, label_count, replica_loss
from tf_mtree.model.network import Network
from tf_mtree.model.optimizer import FusedOptimizer
from tf_mtree.model.pacing import unpacking_in_graph
from tf_mtree.model.predicting import Runner
from tf_mtree.parts.wordless import as_read
from tf_mtree.tasks.description import Description


class GraphModel(keras.Model):
    """A Keras model that trains and runs a `Network`. It knows nothing of lists of examples.

    It wraps the network's graph and is not that graph itself, or `clone_model` would make a plain
    Keras model of it.

    Attributes:
        network: The graph, with its parts and its intermediate outputs, the stages.
        description: The task, labels and settings. An old `model.keras` leaves them to its run.
        order_seed: Decides the order of the examples in each epoch.
        class_weights: The class weights of the last `fit`, by column.
    """

    steps_per_execution: int
    train_function: Any
    test_function: Any

    def __init__(self, network: Network, description: Description | None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self._graph, self.network, self.built = network.graph, network, True
        self.description = description
        self.order_seed = random.randrange(2**30)
        self.class_weights: np.ndarray | None = None
        self._runners: dict[str, Runner] = {}
        self._trained_ids: frozenset[int] = frozenset()

    @property
    def layers(self) -> list[keras.layers.Layer]:
        return self._graph.layers

    @property
    def input(self) -> Any:
        return self._graph.input

    @property
    def output(self) -> Any:
        return self.network.answering.output

    @property
    def has_bag(self) -> bool:
        """Whether a linear model on a bag of words or patterns stands beside the tree."""
        return bool(self.network.blend and self.network.blend.buckets)

    def require_description(self) -> Description:
        """Returns `description`, or says how to get a model that has one."""
        if self.description is None:
            raise ValueError("This model does not hold its labels. Open it by `Run(folder).model`.")
        return self.description

    def own_optimizer(self) -> FusedOptimizer | None:
        """Returns the optimizer, out of its loss scaler, unless the user has compiled another."""
        optimizer = getattr(self, "optimizer", None)
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        return optimizer if isinstance(optimizer, FusedOptimizer) else None

    def epoch_batches(self, train: Packed | Spool, batch_size: int | None = None) -> EpochBatches:
        """Returns the training batches that the settings ask for."""
        settings = self.require_description().settings
        with self.distribute_strategy.scope():
            padded = tf.distribute.has_strategy()
        return EpochBatches(train, batch_size or settings.batch_size, settings.max_nodes, padded)

    def call(self, inputs: Any, training: bool = False) -> Any:
        return self.network.answering(self.graph_inputs(inputs), training=training)

    def compute_output_spec(self, inputs: Any, training: bool = False) -> Any:
        return keras.tree.map_structure(lambda x: keras.KerasTensor(x.shape, x.dtype), self.output)

    def graph_inputs(self, x: Any) -> Any:
        """Returns a batch of trees with just the tensors that the graph takes."""
        known = self.description
        return as_read(x, bool(known and known.settings.read_tags), known.layout if known else None)

    def has_auxiliary_labels(self, y: Any, weights: Any) -> bool:
        """Whether a batch labels every node, for a head that answers only at the root."""
        by_node = len(y.shape) > 1 and (y.shape[1] is None or _is_by_node(weights))
        return self.network.supervises_nodes and by_node

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        """Returns Keras' loss, plus the head's `group_loss` if a training batch has groups."""
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        compares = isinstance(self.loss, HeadLoss) and self.loss.head.compares_groups
        if not (training and compares and x and GROUPS in x):
            return loss
        ranking = self.require_description().settings.ranking
        return loss + self.loss.within_groups(y, y_pred, x[GROUPS], sample_weight, ranking)

    def loss_and_outputs(self, data: Any, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns this replica's part of a batch's loss, and the outputs that metrics score."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        stages = self.network.stages
        # What is fitted on validation data must not steer the gradients.
        for_loss = for_metrics = "uncalibrated" if training else "answer"
        if self.has_auxiliary_labels(y, weights):
            for_loss = for_metrics = "node_loss_input"
        elif isinstance(self.loss, HeadLoss) and stages["loss_input"] is not stages["uncalibrated"]:
            for_loss = "loss_input"
        folds = self.network.folds if training else 0
        for_loss = f"fold_{for_loss}" if folds else for_loss
        view = self.network.view(*dict.fromkeys([for_loss, for_metrics]))
        outputs = tf.nest.flatten(view(self.graph_inputs(x), training=training))
        root_weight = self.description.settings.root_weight if self.description else 1
        if training and root_weight != 1 and _is_by_node(weights):
            weights = tf.where(_is_root(x), root_weight * weights, weights)
        if not folds:
            return replica_loss(self, x, y, outputs[0], weights, training), outputs[-1]
        losses = [
            replica_loss(self, x, y, own, _without_fold(x, weights, fold, folds), training)
            for fold, own in enumerate(tf.split(outputs[0], folds, -1))
        ]
        return tf.add_n(losses) / folds, outputs[-1]

    def train_step(self, data: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            loss, outputs = self.loss_and_outputs(data, training=True)
            scaled = self.optimizer.scale_loss(loss)
        self.optimizer.apply(tape.gradient(scaled, self.trainable_weights), self.trainable_weights)
        return self._update_metrics(data, outputs, loss, tf.shape(outputs)[0])

    def test_step(self, data: Any) -> dict[str, Any]:
        loss, outputs = self.loss_and_outputs(data, training=False)
        # By its labels, so that the mean over nodes does not depend on how the trees are batched.
        count = label_count(self.loss, outputs, keras.utils.unpack_x_y_sample_weight(data)[2])
        return self._update_metrics(data, outputs, loss, count)

    def _update_metrics(self, data: Any, outputs: Any, loss: Any, count: Any) -> dict[str, Any]:
        """Adds a batch to the metrics. `count` is its weight in the mean loss."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        replica = tf.distribute.get_replica_context()
        count, replicas = tf.cast(count, tf.float32), replica.num_replicas_in_sync
        count = replica.all_reduce("MEAN", count) if replicas > 1 else count
        tracker = next(metric for metric in self.metrics if metric.name == "loss")
        tracker.update_state(loss * replicas, sample_weight=count)
        if len(outputs.shape) == 3:  # Keras' metrics take a row for each label.
            y = tf.reshape(y, [-1, *y.shape[2:]])
            outputs = tf.reshape(outputs, [-1, outputs.shape[-1]])
            weights = None if weights is None else tf.reshape(weights, [-1])
        return self.compute_metrics(x, y, outputs, weights)

    def make_train_function(self, force: bool = False) -> None:
        # The model comes compiled, so freezing a layer has to take effect without `compile`.
        trained_ids = frozenset(map(id, self.trainable_weights))
        if optimizer := self.own_optimizer():
            with self.distribute_strategy.scope():
                optimizer.build(self.trainable_weights)
        if force or self.train_function is None or trained_ids != self._trained_ids:
            super().make_train_function(force=True)
            self.train_function = unpacking_in_graph(self, self.train_function)
            self._trained_ids = trained_ids

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            super().make_test_function(force=True)
            self.test_function = unpacking_in_graph(self, self.test_function)

    def runner(self, name: str, step: Callable[[Any], Any]) -> Runner:
        """Returns a `Runner` of `step`, which is kept under this name so that it is traced once."""
        if name not in self._runners:
            self._runners[name] = Runner(step)
        return self._runners[name]

    def stage_runner(self, stage: str) -> Runner:
        """Returns a `Runner` that takes a batch of trees as far as one of the graph's stages."""
        view = self.network.view(stage)
        return self.runner(stage, lambda x: view(self.graph_inputs(x), training=False))

    def outputs_of(self, packed: Packed) -> np.ndarray:
        """Returns the model's answer for each packed example, or for their nodes end to end."""
        return self.stage_runner("answer").rows(packed, self.network.per_node)

    def outputs_and_intervals(self, packed: Packed) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns `outputs_of` and, if the model has intervals, `[low, high]` for each row."""
        if not self.network.has_intervals:
            return self.outputs_of(packed), None
        view = self.network.view("answer", "interval")
        runner = self.runner(
            "with intervals", lambda x: tf.concat(view(self.graph_inputs(x), training=False), -1)
        )
        rows = runner.rows(packed, self.network.per_node)
        return rows[:, :1], rows[:, 1:]

    def run_labelled(
        self, name: str, step: Callable[[Any], Any], data: tf.data.Dataset
    ) -> tuple[tuple[Any, ...], np.ndarray, np.ndarray]:
        """Runs `step` on the trees of labelled batches. `name` is as for `runner`.

        Returns its result for each batch, and then the labels and their weights, which have one
        entry for each row of the model's answers.
        """
        head: Any = self.require_description().target.head
        rank = 2 + self.network.per_node

        def labelled_step(batch: Any) -> Any:
            x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
            if self.has_auxiliary_labels(y, weights):
                roots = tf.argmax(_is_root(x), 1)
                y = tf.gather(y, roots, batch_dims=1)
                weights = None if weights is None else tf.gather(weights, roots, batch_dims=1)
            y = head.columns_of(y, rank) if head.exclusive else y
            y = tf.reshape(y, [-1, *y.shape[rank - 1 :]])
            weights = tf.ones(tf.shape(y)[:1]) if weights is None else tf.reshape(weights, [-1])
            return step(self.graph_inputs(x)), y, weights

        results, labels, weights = zip(*self.runner(name, labelled_step).over(data), strict=True)
        return results, np.concatenate(labels), np.concatenate(weights)

    def labels_and_outputs(self, stage: str, data: tf.data.Dataset) -> tuple[Any, Any]:
        """Returns the labels of all the batches, and one of the graph's stages for each."""
        view = self.network.view(stage)
        outputs, labels, _ = self.run_labelled(
            f"labelled {stage}", lambda x: view(x, training=False), data
        )
        return labels, np.concatenate(outputs)

    def save_own_variables(self, store: Any) -> None:
        """Stores what decides the next epoch's order and masks, so that a backup resumes alike."""
        store["order_seed"] = np.array(self.order_seed)
        if self.class_weights is not None:
            store["class_weights"] = self.class_weights
        for name, state in self.network.seeds.items():
            store[name] = state.numpy()

    def load_own_variables(self, store: Any) -> None:
        arrays = dict(store)
        self.order_seed = int(arrays.get("order_seed", self.order_seed))
        self.class_weights = arrays.get("class_weights")
        for name in arrays.keys() & self.network.seeds.keys():
            self.network.seeds[name].assign(arrays[name])

    def get_config(self) -> dict[str, Any]:
        description = self.description and self.description.to_json()
        return {"name": self.name, "description": description} | self.network.get_config()

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        description = config.get("description") and Description.from_json(config["description"])
        return cls(Network.from_config(config), description, name=config["name"])

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return config | {"loss": None} if config and isinstance(self.loss, HeadLoss) else config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(migrations.upgrade_compile(config)))
        self.optimizer.build(self.trainable_variables)


def _without_fold(x: Any, weights: Any, fold: int, folds: int) -> Any:
    """Returns the batch's weights with 0 for one fold's examples, and more for the others."""
    if FOLD not in x:
        return weights
    kept = tf.cast(tf.not_equal(x[FOLD], fold), tf.float32) * folds / (folds - 1)
    if weights is None:
        return kept
    return tf.cast(weights, tf.float32) * (kept[:, None] if _is_by_node(weights) else kept)


def _is_by_node(weights: Any) -> bool:
    return weights is not None and len(weights.shape) > 1


def _is_root(trees: Any) -> tf.Tensor:
    """`[batch, nodes]`. Padding may count as a root too, but it comes last and has no weight."""
    parents = trees["parents"]
    return tf.equal(parents.to_tensor() if isinstance(parents, tf.RaggedTensor) else parents, -1)
