"""`TreeModel`: a task's model as a compiled Keras model that takes trees as they are."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree import migrations
from tf_mtree.data.inputs import Input
from tf_mtree.data.joining import joined, padded_spec
from tf_mtree.data.packing import Packed
from tf_mtree.data.pipeline import UNTOUCHED, batches, require_classes
from tf_mtree.data.sizes import NODE_BUDGET
from tf_mtree.exporting.export import export
from tf_mtree.formats.source import PathLike
from tf_mtree.heads import Head
from tf_mtree.model import feeding
from tf_mtree.model.assembly import parts_for
from tf_mtree.model.calibrating import held_out_outputs
from tf_mtree.model.epochs import Epochs, grouped
from tf_mtree.model.explaining import explain, shares
from tf_mtree.model.feeding import is_listed, listed
from tf_mtree.model.graph_model import GraphModel
from tf_mtree.model.loss import HeadLoss
from tf_mtree.model.network import build_graph
from tf_mtree.model.optimizer import FusedOptimizer
from tf_mtree.model.pacing import STEPS_PER_EXECUTION, callback_list, paced
from tf_mtree.model.predicting import Overlapped
from tf_mtree.model.prepared import Prepared, prepare
from tf_mtree.model.recipe import own_optimizer, recipe_callbacks
from tf_mtree.model.transfer import transfer
from tf_mtree.model.weighting import weighted
from tf_mtree.model.whole_split import labelled_outputs
from tf_mtree.parts.survey import Survey
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.description import Description
from tf_mtree.trees.tree import Example, Label, Pair, Tree


@keras.saving.register_keras_serializable("tf_mtree")
class TreeModel(GraphModel):
    """A classifier or regressor for trees, pairs or nodes. Make one with `from_examples`.

    `fit`, `evaluate` and `predict` take a list of `Tree`s or `Pair`s as well as a dataset.
    It is what `mtree train` trains, and what `Run.model` returns.

    >>> trees = [Tree(["good"], [-1], label="pos"), Tree(["bad"], [-1], label="neg")]
    >>> model = TreeModel.from_examples(trees, units=8)
    >>> model.labels, model.predict(trees, verbose=0).shape
    (['neg', 'pos'], (2, 2))
    """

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
            task: `"classify"`, `"regress"` or `"similarity"`, or a built-in task for its recipes.
            recipe: As for `train`.
            vectors: A file of word vectors.
            per_node: Learn `node_labels`. By default, if the examples have no `label`.
            **settings: What `train` takes, such as `units=`, `seed=`, `encoder=` or `init_from=`.
                `embedder=`, `cell=` and `head=` take a name or an object.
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
        It is not the pretrained `encoder=`, whose vectors it takes as `features`.
        """
        words = self.network.vectorization.get_vocabulary(False)
        reads = self._about.settings.read_tags and any(re.fullmatch("<.+>", w) for w in words)
        layout = self._about.layout
        inputs = Input(**vars(dataclasses.replace(layout, pair=False, tags=layout.tags or reads)))
        return self.network.encoder(inputs, reads)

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
        if is_list := is_listed(x):
            if validation_split and validation_data is None:
                parts = (x, y, sample_weight)
                (x, y, sample_weight), validation_data = feeding.split_off(parts, validation_split)
            train, settings = (
                feeding.packed(self._about, x, y, sample_weight, True),
                self._about.settings,
            )
            order = Epochs(
                train,
                batch_size or settings.batch_size,
                settings.max_nodes,
                shuffle,
                self.is_distributed(),
            )
            x = order.dataset
            y, sample_weight, validation_split, callbacks = None, None, 0.0, [order, *callbacks]
        if is_listed(validation_data):
            validation_data = grouped(feeding.packed_validation(self._about, validation_data))
        if isinstance(x, tf.data.Dataset):
            batch_size, shuffle = None, False
        if isinstance(held := validation_data, tf.data.Dataset):
            held, validation_batch_size = self._checked(held).take(validation_steps or -1), None
        if self.description:
            if isinstance(x, tf.data.Dataset):
                x, class_weight = self.weighted(x, class_weight, steps_per_epoch, held), None
            callbacks = recipe_callbacks(self, x, held, callbacks, epochs, steps_per_epoch)
        x = x.repeat() if is_list and steps_per_epoch else x
        for board in (c for c in callbacks if isinstance(c, keras.callbacks.TensorBoard)):
            # For `embeddings_freq`. Keras makes the folder in time only for its own two classes.
            tf.io.gfile.makedirs(tf.io.gfile.join(board.log_dir, "train"))
        try:
            with paced(self, callbacks, steps_per_epoch, validation_steps):
                return super().fit(
                    x,
                    y,
                    batch_size,
                    epochs,
                    verbose,
                    callbacks,
                    validation_split,
                    validation_data,
                    shuffle,
                    class_weight,
                    sample_weight,
                    initial_epoch,
                    steps_per_epoch,
                    validation_steps,
                    validation_batch_size,
                    validation_freq,
                )
        finally:
            if optimizer := own_optimizer(self):  # An interruption skips the callbacks' end.
                optimizer.decay_over(0)

    def weighted(
        self,
        data: tf.data.Dataset,
        class_weight: Any = None,
        steps: int | None = None,
        held: Any = None,
    ) -> Any:
        """Training batches under `class_weight`, or else under the setting of that name."""
        asked = self._about.settings.class_weight if class_weight is None else class_weight
        is_unweighted = isinstance(held, tf.data.Dataset) and len(held.element_spec) == 2
        return weighted(self, self._checked(data), asked, steps, is_unweighted)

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
            found = super().evaluate(x, y, *arguments, **kwargs)
        if not (
            self.description and self.head.scores_whole_split and isinstance(x, tf.data.Dataset)
        ):
            return found
        whole = self.head.metrics(*labelled_outputs(self, "answer", x.take(steps or -1)))
        whole = {
            name: math.nan if whole[name] is None else whole[name] for name in self.head.measures
        }
        return found | whole if return_dict else [*keras.tree.flatten(found), *whole.values()]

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
            rows = self.stage_runner("answer").rows(packed, self.network.per_node, told)
            return self._about.by_example(packed, rows, x)
        special = callbacks or steps or self.run_eagerly or tf.distribute.has_strategy()
        if special or self.network.per_node or not isinstance(x, tf.data.Dataset):
            # Within one execution, Keras can neither stop nor join outputs of unequal widths.
            usual, self.steps_per_execution = self.steps_per_execution, 1
            try:
                return super().predict(x, batch_size, verbose, steps, callbacks)
            finally:
                self.steps_per_execution = usual
        return self._rows(self.stage_runner("answer"), x)

    def embed(self, x: Any) -> np.ndarray:
        """Returns the vector that the head reads for each tree; for pairs, `[pairs, 2, size]`.

        A model of pairs takes single trees too.
        """

        def step(batch: Any) -> tf.Tensor:
            vectors = self.network.view("encoding")(self.as_read(batch), training=False)
            vectors = tf.cast(vectors, self.variable_dtype)
            return vectors if "parents" in batch else tf.stack(tf.split(vectors, 2), 1)

        if not is_listed(x := listed(x)):
            return self._rows(self.runner("embed", step), x)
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

    def shares(self, tree: Tree) -> np.ndarray:
        """Returns each node's part of the predicted score, for a model with `sum_nodes`."""
        return shares(self, tree)

    def held_out_outputs(self, dev: Packed) -> np.ndarray:
        """`outputs_of` the examples that it was calibrated on, each scored out of fold."""
        return held_out_outputs(self, dev)

    def _rows(self, runner: Overlapped, data: tf.data.Dataset) -> np.ndarray:
        if (packed := UNTOUCHED.get(data)) is None:
            return runner.joined_rows(data)
        reads_tags = self.description and self.description.settings.read_tags
        return runner.rows(packed.reading_tags() if reads_tags else packed)

    def _checked(self, data: tf.data.Dataset) -> tf.data.Dataset:
        return require_classes(data, self.labels) if self.description else data

    def export(self, filepath: PathLike, *args: Any, **options: Any) -> Any:
        """Writes the next version under this folder as `mtree export` does, and returns its path.

        It takes `top`, `max_nodes`, `xla` and `force` as `tf_mtree.export` does. With an argument
        of Keras' own `export`, such as `format`, it is that method.
        """
        options.pop("verbose", None)
        if args or options.keys() & {"format", "input_signature"} or not self.description:
            return self.network.answering.export(filepath, *args, **options)
        return export(self, filepath, **options)
