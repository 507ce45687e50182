"""`TreeModel`: a task's model as a compiled Keras model that takes trees as they are."""

import dataclasses
import functools
import random
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import migrations
from tf_mtree.data.inputs import Input
from tf_mtree.data.joining import NODE_BUDGET, joined, padded_spec
from tf_mtree.data.packing import Packed
from tf_mtree.data.pipeline import batches, require_classes
from tf_mtree.formats.source import PathLike
from tf_mtree.heads import Head
from tf_mtree.models.assembly import parts_for
from tf_mtree.models.loss import HeadLoss
from tf_mtree.models.network import Network, build_graph
from tf_mtree.models.optimizer import FusedOptimizer
from tf_mtree.models.predicting import Overlapped
from tf_mtree.models.settings import Settings
from tf_mtree.models.survey import Survey
from tf_mtree.models.transfer import transfer
from tf_mtree.models.wordless import as_read
from tf_mtree.serving.exporting import export
from tf_mtree.tasks.description import Description
from tf_mtree.training import feeding
from tf_mtree.training.calibrating import held_out_outputs
from tf_mtree.training.epochs import Epochs, grouped
from tf_mtree.training.explaining import explain
from tf_mtree.training.feeding import is_listed, listed
from tf_mtree.training.pacing import STEPS_PER_EXECUTION, callback_list, paced
from tf_mtree.training.prepared import Prepared, prepare
from tf_mtree.training.recipe import own_optimizer, recipe_callbacks
from tf_mtree.training.weighting import weighted
from tf_mtree.trees.tree import Example, Label, Pair, Tree


@keras.saving.register_keras_serializable("tf_mtree")
class TreeModel(keras.Model):
    """A classifier or regressor for trees, pairs or nodes. Make one with `from_examples`.

    `fit`, `evaluate` and `predict` take a list of `Tree`s or `Pair`s as well as a dataset.
    It is what `mtree train` trains, and what `Run.model` returns.

    >>> trees = [Tree(["good"], [-1], label="pos"), Tree(["bad"], [-1], label="neg")]
    >>> model = TreeModel.from_examples(trees, units=8)
    >>> model.labels, model.predict(trees, verbose=0).shape
    (['neg', 'pos'], (2, 2))
    """

    steps_per_execution: int
    train_function: Any

    def __init__(self, graph: keras.Model, description: Description | None, **kwargs: Any) -> None:
        # It wraps its graph, since `clone_model` would make a plain Keras model of a graph.
        super().__init__(autocast=False, **kwargs)
        self._graph, self.network, self.built = graph, Network(graph), True
        self.description = description
        self.order_seed = random.randrange(2**30)
        self.class_weights: np.ndarray | None = None  # Those of the last `fit`.
        self._runners: dict[str, Overlapped] = {}
        self._trained: frozenset[int] = frozenset()

    @classmethod
    def from_examples(
        cls,
        examples: Iterable[Example],
        task: str = "classify",
        *,
        recipe: str | None = None,
        vectors: PathLike | None = None,
        per_node: bool | None = None,
        **settings: Any,
    ) -> "TreeModel":
        """Returns a model that is built for these examples' words and labels, and compiled.

        Args:
            examples: The labelled training examples.
            task: `"classify"`, `"regress"`, or a built-in task for its head and recipes.
            recipe: As for `train`.
            vectors: A file of word vectors.
            per_node: Learn `node_labels`. By default, if the examples have no `label`.
            **settings: What `train` takes, such as `units=`, `seed=` or `init_from=`. `embedder=`,
                `cell=` and `head=` take a name or an object.
        """
        options = {"recipe": recipe, "vectors": vectors, "per_node": per_node, **settings}
        data = prepare(task, needs_dev=False, train=listed(examples), **options)
        return cls.for_data(data, seed=None if settings.get("seed") is None else data.seed)

    @classmethod
    def for_data(
        cls, data: Prepared, settings: Settings | None = None, seed: int | None = None
    ) -> "TreeModel":
        """`from_examples`, for data that is prepared already."""
        if seed is not None:
            keras.utils.set_random_seed(seed)
        about = dataclasses.replace(
            data.description, settings=settings or data.description.settings
        )
        model = cls.assembled(about, data.survey)
        model.order_seed = model.order_seed if seed is None else seed
        if data.origin:
            source = data.origin.model
            alike = type(source.head) is type(model.head) and source.labels == model.labels
            transfer(source.network, model.network, alike)
        return model

    @classmethod
    def assembled(cls, about: Description, data: Survey) -> "TreeModel":
        """A compiled model of the parts that the settings name."""
        parts = parts_for(about.settings, data, about.target, about.objective.name)
        model = cls(build_graph(parts, data), about)
        model.compile_for_task()
        model.optimizer.build(model.trainable_variables)
        return model

    @property
    def labels(self) -> list[Label] | None:
        """The classes in the order of the columns; `None` for scores."""
        return self.head.labels

    @property
    def head(self) -> Head:
        """The kind of answer that the model gives, as it has adapted to the training labels."""
        return self._about.target.head

    @functools.cached_property
    def encoder(self) -> keras.Model:
        """A model from single trees to their vectors, for use in another. It shares the weights.

        If training read nodes by their tags, it takes `Input(tags=True)`. Its `input` always fits.
        """
        words = self.network.vectorization.get_vocabulary(False)
        reads = self._about.settings.read_tags and any(re.fullmatch("<.+>", w) for w in words)
        layout = self._about.layout
        inputs = Input(**vars(dataclasses.replace(layout, pair=False, tags=layout.tags or reads)))
        return self.network.encoder(inputs, reads)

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

    def as_read(self, x: Any) -> Any:
        """A batch as the graph takes it."""
        about = self.description
        return as_read(
            x, bool(about and about.settings.read_tags), bool(about and about.layout.tags)
        )

    def compile_for_task(self) -> None:
        """Compiles with the optimizer that the settings name, and the head's loss and metrics."""
        settings, metrics = self._about.settings, self.head.keras_metrics()
        optimizer = FusedOptimizer(
            settings.optimizer,
            float(settings.learning_rate),
            l2=settings.l2,
            global_clipnorm=settings.clip_norm or None,
            table_rule=settings.embedding_optimizer,
            table_scale=settings.embedding_scale,
            averaging=settings.averaging,
        )
        self.compile(optimizer, metrics=metrics, steps_per_execution=STEPS_PER_EXECUTION)
        if metrics and not tf.distribute.has_strategy():
            # A first step that has to create the metrics' variables is traced twice.
            blank = tf.zeros([1, self.network.stages["answer"].shape[-1]])
            self.compute_metrics(None, blank, blank)
            self.reset_metrics()

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """Keras' `compile`. Without a `loss` it takes the head's.

        Metrics such as `AUC`, `Precision` and `F1Score` take the model's labels as they are. Of
        two classes, the second is the positive one.
        """
        if self.description:
            migrations.recover_moments(self.head, self._graph)
            at_nodes = self.network.per_node or self.network.teaches_nodes
            loss = HeadLoss(self.head, at_nodes) if loss is None else loss
            metrics, weighted_metrics = (
                [self.head.for_metric(metric) for metric in keras.tree.flatten(given or [])]
                for given in (metrics, weighted_metrics)
            )
            if at_nodes:  # Only the weights tell nodes from padding.
                metrics, weighted_metrics = [], metrics + weighted_metrics
        arguments = (loss_weights, metrics or None, weighted_metrics or None, *args)
        super().compile(optimizer, loss, *arguments, **kwargs)
        if own := own_optimizer(self):
            own.name_weights(self.network.variables)

    def dataset(
        self,
        examples: Iterable[Example],
        *,
        batch_size: int | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        labelled: bool = True,
    ) -> tf.data.Dataset:
        """`tf_mtree.dataset` with this model's labels, structure and tags, for a pipeline."""
        settings, packed = self._about.settings, self._about.pack(examples, labelled, labelled)
        size = batch_size or settings.batch_size
        return batches(packed, size, settings.max_nodes or None, shuffle, seed)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> keras.callbacks.History:
        """Keras' `fit`, which also takes lists and arrays of examples.

        Labels come from the examples, or from `y`. `class_weight` is `"balanced"`, or is keyed by
        column or by class name. The recipe's decay, averaging, bag and calibration are callbacks
        that go before yours. The last two need validation data.
        """
        x, validation_data, callbacks = listed(x), listed(validation_data), callback_list(callbacks)
        if is_listed(x):
            if validation_split and validation_data is None:
                parts = (x, y, sample_weight)
                (x, y, sample_weight), validation_data = feeding.split_off(parts, validation_split)
            train, settings = (
                feeding.packed(self._about, x, y, sample_weight, True),
                self._about.settings,
            )
            order = Epochs(train, batch_size or settings.batch_size, settings.max_nodes, shuffle)
            x = order.dataset.repeat() if steps_per_epoch else order.dataset
            y, sample_weight, validation_split, callbacks = None, None, 0.0, [order, *callbacks]
        if is_listed(validation_data):
            validation_data = grouped(feeding.packed_validation(self._about, validation_data))
        if isinstance(x, tf.data.Dataset):
            batch_size, shuffle = None, False
        if isinstance(held := validation_data, tf.data.Dataset):
            held, validation_batch_size = self._checked(held).take(validation_steps or -1), None
        if self.description:
            if isinstance(x, tf.data.Dataset):
                x, class_weight = self.weighted(x, class_weight, steps_per_epoch), None
            callbacks = recipe_callbacks(self, x, held, callbacks, epochs, steps_per_epoch)
        for board in (c for c in callbacks if isinstance(c, keras.callbacks.TensorBoard)):
            # For `embeddings_freq`. Keras makes the folder in time only for its own two classes.
            tf.io.gfile.makedirs(tf.io.gfile.join(board.log_dir, "train"))
        try:
            with paced(self, callbacks, steps_per_epoch, validation_steps):
                return super().fit(
                    *(
                        x,
                        y,
                        batch_size,
                        epochs,
                        verbose,
                        callbacks,
                        validation_split,
                        validation_data,
                    ),
                    *(shuffle, class_weight, sample_weight, initial_epoch, steps_per_epoch),
                    *(validation_steps, validation_batch_size, validation_freq),
                )
        finally:
            if optimizer := own_optimizer(self):  # An interruption skips the callbacks' end.
                optimizer.decay_over(0)

    def weighted(self, data: tf.data.Dataset, class_weight: Any, steps: int | None) -> Any:
        """Training batches under `class_weight`, or else under the setting of that name."""
        asked = self._about.settings.class_weight if class_weight is None else class_weight
        return weighted(self, self._checked(data), asked, steps)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Keras' `evaluate`, which also takes a list of examples. Small batches are joined."""
        if is_listed(x := listed(x)):
            x = grouped(feeding.packed(self._about, x, y, sample_weight))
            y = batch_size = sample_weight = None
        elif isinstance(x, tf.data.Dataset) and self._checked(x) is x and not (steps or kwargs):
            x = tf.data.Dataset.from_generator(
                functools.partial(joined, x, NODE_BUDGET), output_signature=padded_spec(x)
            )
        arguments = (batch_size, verbose, sample_weight, steps, callbacks, return_dict)
        with paced(self, [] if kwargs else callback_list(callbacks), steps):
            return super().evaluate(x, y, *arguments, **kwargs)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """Returns probabilities in the order of `labels`, or scores on a last axis of 1.

        For a list, a per-node model gives an array for each tree. Small batches are joined, so
        `batch_size` changes nothing.
        """
        if is_listed(x := listed(x)):
            packed = self._about.pack(x, labelled=False)
            told = (
                keras.callbacks.CallbackList(callback_list(callbacks), model=self)
                if callbacks
                else None
            )
            rows = self._stage("answer").rows(packed, self.network.per_node, told)
            return self._about.by_example(packed, rows, x)
        special = callbacks or steps or self.run_eagerly or tf.distribute.has_strategy()
        if special or self.network.per_node or not isinstance(x, tf.data.Dataset):
            # Within one execution, Keras can neither stop nor join outputs of unequal widths.
            usual, self.steps_per_execution = self.steps_per_execution, 1
            try:
                return super().predict(x, batch_size, verbose, steps, callbacks)
            finally:
                self.steps_per_execution = usual
        return self._stage("answer").joined_rows(x)

    def embed(self, x: Any) -> np.ndarray:
        """Returns the vector that the head reads for each tree; for pairs, `[pairs, 2, size]`.

        A model of pairs takes single trees too.
        """

        def step(batch: Any) -> tf.Tensor:
            vectors = self.network.view("encoding")(self.as_read(batch), training=False)
            vectors = tf.cast(vectors, self.variable_dtype)
            return vectors if "parents" in batch else tf.stack(tf.split(vectors, 2), 1)

        if not is_listed(x := listed(x)):
            return self.runner("embed", step).joined_rows(x)
        single = self._about.layout.pair and all(isinstance(example, Tree) for example in x)
        x = [Pair(tree, tree, source=tree.source) for tree in x] if single else x
        vectors = self.runner("embed", step).rows(self._about.pack(x, labelled=False))
        return vectors[:, 0] if single else vectors

    def explain(self, example: Example, label: Label | None = None) -> Any:
        """Returns, for each node, how far the answer falls without its subtree.

        The answer is the probability of the predicted class or of `label`, the sum of those of the
        chosen classes, or the score. The root gets 0. A pair gets an array for each side.
        """
        return explain(self, example, label)

    def outputs_of(self, packed: Packed) -> np.ndarray:
        """The model's rows for packed examples, or for their nodes end to end."""
        return self._stage("answer").rows(packed, self.network.per_node)

    def held_out_outputs(self, dev: Packed) -> np.ndarray:
        """`outputs_of` the examples that it was calibrated on, each scored out of fold."""
        return held_out_outputs(self, dev)

    def runner(self, name: str, step: Callable[[Any], Any]) -> Overlapped:
        """Runs `step`, which is traced once under this name."""
        if name not in self._runners:
            self._runners[name] = Overlapped(step)
        return self._runners[name]

    def _stage(self, name: str) -> Overlapped:
        return self.runner(name, lambda x: self.network.view(name)(self.as_read(x), training=False))

    def _checked(self, data: tf.data.Dataset) -> tf.data.Dataset:
        return require_classes(data, self.labels) if self.description else data

    def export(self, filepath: PathLike, *args: Any, **options: Any) -> Any:
        """Writes the next version under this folder as `mtree export` does, and returns its path.

        It takes `max_nodes`, `xla` and `force` as `tf_mtree.export` does. With an argument of
        Keras' own `export`, such as `format`, it is that method.
        """
        options.pop("verbose", None)
        if args or options.keys() & {"format", "input_signature"} or not self.description:
            return self.network.answering.export(filepath, *args, **options)
        return export(self, filepath, **options)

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
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TreeModel":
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
