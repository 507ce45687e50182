"""The Keras side of `TreeModel`: its graph, its steps, and what is stored of it."""

import random
import warnings
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import migrations
from tf_mtree.data.layout import GROUPS
from tf_mtree.data.packing import Packed
from tf_mtree.model.loss import HeadLoss
from tf_mtree.model.network import Network
from tf_mtree.model.predicting import Overlapped
from tf_mtree.model.recipe import own_optimizer
from tf_mtree.parts.wordless import as_read
from tf_mtree.tasks.description import Description


class GraphModel(keras.Model):
    """A model round a graph from `build_graph`. It takes batches, and knows nothing of lists.

    It wraps the graph and is not one itself, or `clone_model` would make a plain Keras model of it.

    Attributes:
        network: The graph's parts and views.
        description: What it knows of its task. A run's `model.keras` may leave that to the run.
        order_seed: Decides the order of the examples in each epoch.
        class_weights: Those of the last `fit`, by column.
    """

    steps_per_execution: int
    train_function: Any

    def __init__(self, graph: keras.Model, description: Description | None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self._graph, self.network, self.built = graph, Network(graph), True
        self.description = description
        self.order_seed = random.randrange(2**30)
        self.class_weights: np.ndarray | None = None
        self._runners: dict[str, Overlapped] = {}
        self._trained: frozenset[int] = frozenset()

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
        return bool(self.network.blend and self.network.blend.buckets)

    @property
    def _about(self) -> Description:
        if self.description is None:
            raise ValueError("This model does not hold its labels. Open it by `Run(folder).model`.")
        return self.description

    def __dir__(self) -> list[str]:
        # Keras stores each weight under the first attribute that leads to it, which is `layers`.
        return [name for name in super().__dir__() if name != "encoder"]

    def call(self, inputs: Any, training: bool = False) -> Any:
        return self.network.answering(self.as_read(inputs), training=training)

    def compute_output_spec(self, inputs: Any, training: bool = False) -> Any:
        return keras.tree.map_structure(lambda x: keras.KerasTensor(x.shape, x.dtype), self.output)

    def is_distributed(self) -> bool:
        """Whether it was made, or is being used, under a strategy of `tf.distribute`."""
        with self.distribute_strategy.scope():
            return tf.distribute.has_strategy()

    def as_read(self, x: Any) -> Any:
        """A batch as the graph takes it."""
        about = self.description
        return as_read(x, bool(about and about.settings.read_tags), about.layout if about else None)

    def outputs_of(self, packed: Packed) -> np.ndarray:
        """The model's rows for packed examples, or for their nodes end to end."""
        return self.stage_runner("answer").rows(packed, self.network.per_node)

    def runner(self, name: str, step: Callable[[Any], Any]) -> Overlapped:
        """Runs `step`, which is traced once under this name."""
        if name not in self._runners:
            self._runners[name] = Overlapped(step)
        return self._runners[name]

    def stage_runner(self, name: str) -> Overlapped:
        """Runs the graph up to one of its stages."""
        return self.runner(name, lambda x: self.network.view(name)(self.as_read(x), training=False))

    def is_at_nodes(self, y: Any, weights: Any) -> bool:
        """Whether a head that answers at the root is given a label for every node."""
        by_node = len(y.shape) > 1 and (
            y.shape[1] is None or len(getattr(weights, "shape", ())) > 1
        )
        return self.network.teaches_nodes and by_node

    def lesson(self, data: Any, training: bool) -> tuple[Any, Any, Any]:
        """For a batch: what the loss compares with `y`, its weights, and what the metrics see."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        x, stages = self.as_read(x), self.network.stages
        # What is fitted on validation data must not steer the gradients.
        taught = shown = "plain" if training else "answer"
        if self.is_at_nodes(y, weights):
            taught = shown = "taught_at_nodes"
        elif isinstance(self.loss, HeadLoss) and stages["taught"] is not stages["plain"]:
            taught = "taught"
        outputs = tf.nest.flatten(
            self.network.view(*dict.fromkeys([taught, shown]))(x, training=training)
        )
        factor = self.description.settings.root_weight if self.description and training else 1
        if factor != 1 and len(getattr(weights, "shape", ())) > 1:
            parents = x["parents"]
            parents = parents.to_tensor() if isinstance(parents, tf.RaggedTensor) else parents
            weights = tf.where(tf.equal(parents, -1), factor * weights, weights)
        return outputs[0], weights, outputs[-1]

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        """Keras' own, plus the head's `group_loss` where a training batch has groups."""
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        compares = isinstance(self.loss, HeadLoss) and self.loss.head.compares_groups
        if not (training and compares and x and GROUPS in x):
            return loss
        return loss + self.loss.within_groups(y, y_pred, x[GROUPS], sample_weight)

    def train_step(self, data: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            loss, results = self._step(data, training=True)
            loss = self.optimizer.scale_loss(loss)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return results

    def test_step(self, data: Any) -> dict[str, Any]:
        return self._step(data, training=False)[1]

    def _step(self, data: Any, training: bool) -> tuple[tf.Tensor, dict[str, Any]]:
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        taught, stressed, shown = self.lesson(data, training)
        loss = self.compute_loss(x, y, taught, stressed, training)
        tracker = next(metric for metric in self.metrics if metric.name == "loss")
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        tracker.update_state(loss * replicas, sample_weight=tf.shape(y)[0])
        if len(shown.shape) == 3:  # Keras' metrics take a row for each label.
            y = tf.reshape(y, [-1, *y.shape[2:]])
            shown = tf.reshape(shown, [-1, shown.shape[-1]])
            weights = None if weights is None else tf.reshape(weights, [-1])
        return loss, self.compute_metrics(x, y, shown, weights)

    def make_train_function(self, force: bool = False) -> Any:
        """The model comes compiled, so freezing or unfreezing a layer has to work without that."""
        trained, before = frozenset(map(id, self.trainable_weights)), self._trained
        self._trained = trained
        if optimizer := own_optimizer(self):
            with self.distribute_strategy.scope():
                optimizer.build(self.trainable_weights)
        return super().make_train_function(force or trained != before)

    def save_own_variables(self, store: Any) -> None:
        """What decides the next epoch's order and masks, so that a backup resumes to the same."""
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
        about = self.description and self.description.to_json()
        return {"name": self.name, "graph": self._graph.get_config(), "description": about}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        about = config.get("description") and Description.from_json(config["description"])
        with warnings.catch_warnings():  # Keras calls the layers before `ending_mask` can.
            warnings.filterwarnings("ignore", ".*does not support masking")
            graph = migrations.staged_graph(config)
        return cls(graph, about, name=config["name"])

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return config | {"loss": None} if config and isinstance(self.loss, HeadLoss) else config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(migrations.upgrade_compile(config)))
        self.optimizer.build(self.trainable_variables)
