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
from tf_mtree.callbacks.calibration import dev_outputs_of
from tf_mtree.callbacks.merging import with_recipe
from tf_mtree.callbacks.out_of_fold import own_fold_outputs
from tf_mtree.callbacks.shuffling import Reshuffle
from tf_mtree.cells import Cell
from tf_mtree.data.batching import draw, size_order
from tf_mtree.data.inputs import Input
from tf_mtree.data.packing import Packed
from tf_mtree.data.pipeline import batches, require_classes
from tf_mtree.exporting.export import export
from tf_mtree.formats.source import PathLike
from tf_mtree.heads import Head
from tf_mtree.model import feeding
from tf_mtree.model.explaining import explain, shares
from tf_mtree.model.feeding import is_listed, listed
from tf_mtree.model.graph_model import GraphModel
from tf_mtree.model.loss import HeadLoss
from tf_mtree.model.pacing import STEPS_PER_EXECUTION, callback_list, paced
from tf_mtree.model.predicting import Runner
from tf_mtree.model.prepared import Prepared, prepare
from tf_mtree.model.recipe import Recipe
from tf_mtree.model.transfer import transfer
from tf_mtree.model.weighting import with_class_weights
from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.training_data import TrainingData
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
        """Does what `from_examples` does, for data that is prepared already."""
        if seed is not None:
            keras.utils.set_random_seed(seed)
        settings = settings or data.description.settings
        model = cls.assembled(
            dataclasses.replace(data.description, settings=settings), data.training_data
        )
        model.order_seed = model.order_seed if seed is None else seed
        if data.origin:
            source = data.origin.model
            transfer(source.network, model.network, source.head.has_outputs_of(model.head))
        return model

    @classmethod
    def assembled(cls, description: Description, data: TrainingData) -> "TreeModel":
        """Returns a compiled model of the parts that the settings name."""
        model = cls(_recipe_of(description).network(data), description)
        model.compile_for_task()
        model.optimizer.build(model.trainable_variables)
        return model

    @property
    def labels(self) -> list[Label] | None:
        """The classes in the order of the columns; `None` for scores."""
        return self.head.labels

    @property
    def embedder(self) -> Embedder:
        """The part that gives each node its input vector."""
        description = self.require_description()
        return _recipe_of(description).embedder_of(self.network, description.layout)

    @property
    def cell(self) -> Cell | None:
        """The cell that makes a node's state from its children's; `None` in a baseline."""
        return self.network.cell

    @property
    def head(self) -> Head:
        """The kind of answer that the model gives, as it has adapted to the training labels."""
        return self.require_description().target.head

    @functools.cached_property
    def encoder(self) -> keras.Model:
        """A model from single trees to their vectors, for use in another. It shares the weights.

        If training read nodes by their tags, it takes `Input(tags=True)`. Its `input` always fits.
        It is not the pretrained `encoder=`, whose vectors it takes as `features`.
        """
        settings, layout = (description := self.require_description()).settings, description.layout
        words = self.network.vectorization.get_vocabulary(False)
        reads_tags = settings.read_tags and any(re.fullmatch("<.+>", word) for word in words)
        layout = dataclasses.replace(layout, pair=False, tags=layout.tags or reads_tags)
        return self.network.encoding_model(Input(**vars(layout)), reads_tags)

    @functools.cached_property
    def recipe_callbacks(self) -> list[keras.callbacks.Callback]:
        """The `mt.callbacks` that `fit` runs before yours. Change the list, or assign another.

        A model that is loaded or cloned has those of its settings again.
        """
        return _recipe_of(self.require_description()).callbacks(self.network)

    def __dir__(self) -> list[str]:
        # Keras stores a weight under the first attribute that leads to it, which must be `layers`.
        return [name for name in super().__dir__() if name not in ("cell", "embedder", "encoder")]

    def compile_for_task(self) -> None:
        """Compiles with the optimizer that the settings name, and the head's loss and metrics."""
        optimizer = _recipe_of(self.require_description()).optimizer()
        metrics = self.head.keras_metrics()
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
        """Does what Keras' `compile` does. Without a `loss`, it takes the head's.

        Metrics such as `AUC`, `Precision` and `F1Score` take the model's labels as they are. Of
        two classes, the second is the positive one.
        """
        if self.description:
            migrations.recover_moments(self.head, self._graph)
            at_nodes = self.network.per_node or self.network.supervises_nodes
            loss = HeadLoss(self.head, at_nodes) if loss is None else loss
            metrics, weighted_metrics = (
                [self.head.for_metric(metric) for metric in keras.tree.flatten(given or [])]
                for given in (metrics, weighted_metrics)
            )
            if at_nodes:  # Only the weights tell nodes from padding.
                metrics, weighted_metrics = [], metrics + weighted_metrics
        arguments = (loss_weights, metrics or None, weighted_metrics or None, *args)
        super().compile(optimizer, loss, *arguments, **kwargs)
        if own := self.own_optimizer():
            own.name_weights(self.network.variables, self.network.tables)

    def dataset(
        self,
        examples: Iterable[Example],
        *,
        batch_size: int | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        labelled: bool = True,
    ) -> tf.data.Dataset:
        """Returns what `mt.dataset` would, with this model's labels, structure and tags."""
        settings = (description := self.require_description()).settings
        packed = description.pack(examples, labelled=labelled, training=labelled)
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
        """Does what Keras' `fit` does, and also takes lists and arrays of examples.

        Labels come from the examples, or from `y`. `class_weight` is `"balanced"`, or is keyed by
        column or by class name. `recipe_callbacks` run before `callbacks`; one of those gives its
        place to an instance of its class among `callbacks`.
        """
        x, validation_data, callbacks = listed(x), listed(validation_data), callback_list(callbacks)
        if is_list := is_listed(x):
            if validation_split and validation_data is None:
                arrays = (x, y, sample_weight)
                (x, y, sample_weight), validation_data = feeding.split_off(arrays, validation_split)
            packed = feeding.packed(self.require_description(), x, y, sample_weight, training=True)
            train = self.epoch_batches(packed, batch_size)
            x, y, sample_weight, validation_split = train.dataset, None, None, 0.0
            callbacks = [Reshuffle(train), *callbacks] if shuffle else callbacks
        if is_listed(validation_data):
            packed = feeding.packed_validation(self.require_description(), validation_data)
            validation_data = draw(packed, size_order(packed))
        validation = None
        if isinstance(validation_data, tf.data.Dataset):
            validation = self._with_own_classes(validation_data).take(validation_steps or -1)
            validation_batch_size = None
        if isinstance(x, tf.data.Dataset):
            batch_size, shuffle = None, False
            if self.description:
                x = with_class_weights(self, x, class_weight, steps_per_epoch, validation)
                class_weight = None
        for board in (c for c in callbacks if isinstance(c, keras.callbacks.TensorBoard)):
            # For `embeddings_freq`. Keras makes the folder in time only for its own two classes.
            tf.io.gfile.makedirs(tf.io.gfile.join(board.log_dir, "train"))
        with (
            with_recipe(self, callbacks, x, validation, steps_per_epoch) as callbacks,
            paced(self, callbacks, steps_per_epoch, validation_steps),
        ):
            return super().fit(
                x.repeat() if is_list and steps_per_epoch else x,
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
        """Does what Keras' `evaluate` does, and also takes a list of examples."""
        if is_listed(x := listed(x)):
            packed = feeding.packed(self.require_description(), x, y, sample_weight)
            x, y, batch_size, sample_weight = draw(packed, size_order(packed)), None, None, None
        if is_dataset := isinstance(x, tf.data.Dataset):
            x = self._with_own_classes(x)
        # `fit` passes `kwargs` when it validates, and has set the pace already.
        with paced(self, [] if kwargs else callback_list(callbacks), steps):
            found = super().evaluate(
                x, y, batch_size, verbose, sample_weight, steps, callbacks, return_dict, **kwargs
            )
        if not (is_dataset and self.description and self.head.scores_whole_split):
            return found
        # Such metrics compare all examples with each other, and are no mean over batches.
        scores = self.head.metrics(*self.labels_and_outputs("answer", x.take(steps or -1)))
        scores = {k: math.nan if scores[k] is None else scores[k] for k in self.head.measures}
        return found | scores if return_dict else [*keras.tree.flatten(found), *scores.values()]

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
        `batch_size` changes nothing. A list is the fastest, since it is sorted by size.
        """
        if is_listed(x := listed(x)):
            packed = (description := self.require_description()).pack(x, labelled=False)
            callbacks = callback_list(callbacks)
            told = keras.callbacks.CallbackList(callbacks, model=self) if callbacks else None
            rows = self.stage_runner("answer").rows(packed, self.network.per_node, told)
            return description.by_example(packed, rows, x)
        needs_keras = callbacks or steps or self.run_eagerly or tf.distribute.has_strategy()
        if isinstance(x, tf.data.Dataset) and not (needs_keras or self.network.per_node):
            return _rows(self.stage_runner("answer"), x)
        # Within one execution, Keras can neither stop nor join outputs of unequal widths.
        with paced(self, [], 1):
            return super().predict(x, batch_size, verbose, steps, callbacks)

    def intervals(self, examples: Iterable[Example]) -> Any:
        """Returns `[low, high]` for each score that `predict` gives for a list of examples."""
        description, x = self.require_description(), list(listed(examples))
        if not self.network.has_intervals:
            raise ValueError(
                "The model has no intervals. They need scores, a `coverage` above 0, and enough "
                "`validation_data` in the last `fit`."
            )
        packed = description.pack(x, labelled=False)
        return description.by_example(
            packed, self.stage_runner("interval").rows(packed, self.network.per_node), x
        )

    def embed(self, x: Any) -> np.ndarray:
        """Returns the vector that the head reads for each tree; for pairs, `[pairs, 2, size]`.

        A model of pairs takes single trees too.
        """

        def step(batch: Any) -> tf.Tensor:
            vectors = self.network.view("encoding")(self.graph_inputs(batch), training=False)
            vectors = tf.cast(vectors, self.variable_dtype)
            return vectors if "parents" in batch else tf.stack(tf.split(vectors, 2), 1)

        if not is_listed(x := listed(x)):
            return _rows(self.runner("embed", step), x)
        description = self.require_description()
        single = description.layout.pair and all(isinstance(example, Tree) for example in x)
        x = [Pair(tree, tree, source=tree.source) for tree in x] if single else x
        vectors = self.runner("embed", step).rows(description.pack(x, labelled=False))
        return vectors[:, 0] if single else vectors

    def explain(self, example: Example, label: Label | None = None) -> Any:
        """Returns, for each node, how far the answer falls without its subtree.

        The answer is the probability of the predicted class or of `label`, the sum of those of the
        chosen classes, or the score. The root gets 0. A pair gets an array for each side. A node
        that has a mark, or is above one, loses only its own word and values.
        """
        return explain(self, example, label)

    def shares(self, tree: Tree) -> np.ndarray:
        """Returns each node's part of the predicted score, for a model with `sum_nodes`."""
        return shares(self, tree)

    def held_out_outputs(self, dev: Packed) -> np.ndarray:
        """Returns the answers for `dev`, each by weights and a calibration that never saw it."""
        if (blend := self.network.blend) is None:
            return self.outputs_of(dev) if dev.folds is None else own_fold_outputs(self, dev)
        return blend.out_of_fold(dev_outputs_of(self, dev))

    def _with_own_classes(self, data: tf.data.Dataset) -> tf.data.Dataset:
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


def _recipe_of(description: Description) -> Recipe:
    return Recipe(description.settings, description.target, description.objective.name)


def _rows(runner: Runner, data: tf.data.Dataset) -> np.ndarray:
    """Returns a runner's outputs for a dataset's trees, end to end. Its labels are passed over."""
    if isinstance(data.element_spec, tuple):
        data = data.map(tf.autograph.experimental.do_not_convert(lambda x, *_: x))
    return np.concatenate(list(runner.over(data)))
