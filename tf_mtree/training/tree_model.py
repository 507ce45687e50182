"""`TreeModel`: a task's model as a compiled Keras model that takes trees as they are."""

import contextlib
import dataclasses
import functools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.joining import NODE_BUDGET, joined, padded_spec
from tf_mtree.data.labels import Target
from tf_mtree.data.packing import Packed
from tf_mtree.data.pipeline import SOURCES, Source, batches, rows_of
from tf_mtree.formats.source import PathLike
from tf_mtree.models.backbone import ending_mask
from tf_mtree.models.heads import ENCODING, TaskLoss, build_graph
from tf_mtree.models.optimizer import FusedOptimizer
from tf_mtree.models.transfer import transfer
from tf_mtree.models.views import Views
from tf_mtree.serving.exporting import export
from tf_mtree.tasks.description import Description
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.registry import adapt, load_corpus, resolve
from tf_mtree.training.callbacks import Averages, Calibration, own_optimizer
from tf_mtree.training.epochs import Epochs, grouped
from tf_mtree.training.origin import starting_from
from tf_mtree.training.prepared import Prepared
from tf_mtree.trees.tree import Example, Label

# Keras spends a few milliseconds in Python on each call, half of a small batch's step.
STEPS_PER_EXECUTION = 32


def _is_listed(x: Any) -> bool:
    """Whether `x` is examples, and not batches that Keras takes itself."""
    return isinstance(x, list | tuple) and not (x and isinstance(x[0], Mapping))


def _listed(x: Any) -> Any:
    """An iterator of examples, as from `read`, becomes a list."""
    if isinstance(x, Example):
        return [x]
    if not hasattr(x, "__next__") or isinstance(x, tf.data.Iterator):
        return x
    first = next(x, None)
    if isinstance(first, Example | None):
        return [] if first is None else [first, *x]
    return (item for part in ([first], x) for item in part)


@keras.saving.register_keras_serializable("tf_mtree")
class TreeModel(keras.Model):
    """A classifier or regressor for trees, pairs or nodes. Make one with `from_examples`.

    `fit`, `evaluate` and `predict` take a list of `Tree`s or `Pair`s as well as a dataset.
    It is what `mtree train` trains, and what `Run.model` returns.

    >>> from tf_mtree import Tree
    >>> trees = [Tree(["good"], [-1], label="pos"), Tree(["bad"], [-1], label="neg")]
    >>> model = TreeModel.from_examples(trees, units=8)
    >>> model.labels, model.predict(trees, verbose=0).shape
    (['neg', 'pos'], (2, 2))
    """

    steps_per_execution: int

    def __init__(self, *args: Any, description: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(description, Mapping):
            description = Description.from_json(description)
        self.description = description
        self.views = Views(self)
        for layer in self.layers:
            ending_mask(layer)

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
            **settings: What `train` takes, such as `cell=`, `units=`, `seed=` or `init_from=`.
        """
        options = {"recipe": recipe, "vectors": vectors, "per_node": per_node, **settings}
        job, _ = resolve(starting_from(Job.of(task, train=examples, **options)))
        corpus = load_corpus(job, needs_dev=False)
        if "seed" in settings:
            keras.utils.set_random_seed(job.seed)
        data = Prepared(job, adapt(job, corpus), corpus)
        return cls.for_data(data, data.description.settings)

    @classmethod
    def for_data(cls, data: Prepared, settings: Any) -> "TreeModel":
        """`from_examples`, for data that is prepared already."""
        about = dataclasses.replace(data.description, settings=settings)
        graph = build_graph(settings, about.layout, data.vocabulary, about.target)
        model = cls(*graph, description=about)
        if data.origin:
            transfer(data.origin.model, model, data.origin.model.description.target == about.target)
        model.compile_for_task()
        model.optimizer.build(model.trainable_variables)
        return model

    def compile_for_task(self) -> None:
        """Compiles with the optimizer and the loss that the settings name."""
        settings, target = self._about.settings, self._about.target
        optimizer = FusedOptimizer(
            settings.optimizer,
            float(settings.learning_rate),
            l2=settings.l2,
            global_clipnorm=settings.clip_norm or None,
            table_rule=settings.embedding_optimizer,
            table_scale=settings.embedding_scale,
            averaging=settings.averaging,
        )
        scales = [layer.scale for layer in self.layers if isinstance(layer, keras.layers.Rescaling)]
        # Padding has the weight 0, and must not count in the mean.
        at_nodes = target.per_node or settings.supervise_nodes
        reduction = "mean_with_sample_weight" if at_nodes else "sum_over_batch_size"
        loss = TaskLoss(scales[0] if scales else None, target.scale, reduction=reduction)
        metrics = ["accuracy"] if target.labels else [] if target.scale or at_nodes else ["mse"]
        self.compile(
            optimizer,
            loss,
            **{"weighted_metrics" if at_nodes else "metrics": metrics or None},
            steps_per_execution=STEPS_PER_EXECUTION,
        )
        if not tf.distribute.has_strategy():
            # A first step that has to create the metrics' variables is traced twice.
            shape, columns = [1, 1] if at_nodes else [1], len(target.labels or [0])
            self.compute_metrics(None, tf.zeros(shape), tf.zeros([*shape, columns]))
            self.reset_metrics()

    @property
    def labels(self) -> list[Label] | None:
        """The classes in the order of the columns; `None` for scores."""
        return self._about.target.labels

    @property
    def _about(self) -> Description:
        if self.description is None:
            raise ValueError("This model does not hold its labels. Open it by `Run(folder).model`.")
        return self.description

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
        return batches(Source(packed, size, settings.max_nodes or None, shuffle, seed))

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
        class_weight: Mapping[Any, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> keras.callbacks.History:
        """Keras' `fit`, which also takes lists of examples.

        Labels come from the examples, or from `y`. `class_weight` is keyed by column or by class
        name. A recipe's decay of the rate spans this call's epochs. If both the training and the
        validation data are lists, the probabilities are calibrated on the latter at the end.
        """
        x, validation_data, own = _listed(x), _listed(validation_data), [Averages()]
        after, dev = [], None
        if _is_listed(x):
            x, weights = (
                _relabelled(x, y),
                rows_of("sample_weight", sample_weight, len(x), "float32"),
            )
            if validation_split and validation_data is None:
                if not 0 < (cut := int(len(x) * (1 - validation_split))) < len(x):
                    raise ValueError(f"validation_split={validation_split} leaves a side empty.")
                validation_data = (x[cut:], None, None if weights is None else weights[cut:])
                x, weights = x[:cut], None if weights is None else weights[:cut]
            train = self._about.pack(x, training=True).changed(sample_weight=weights)
            settings, seed = self._about.settings, np.random.randint(2**30) if shuffle else None
            own.append(Epochs(train, batch_size or settings.batch_size, settings.max_nodes, seed))
            examples, x, y, sample_weight = x, own[-1].dataset, None, None
            x, validation_split = x.repeat() if steps_per_epoch else x, 0.0
            if _is_listed(validation_data):
                dev = self._validation(validation_data)
                after.append(Calibration(lambda: self._about.pack(examples), dev))
        if _is_listed(validation_data):
            validation_data = grouped(dev or self._validation(validation_data), NODE_BUDGET)
        x = self._with_tags(x)
        if class_weight and self.description and isinstance(x, tf.data.Dataset):
            x, class_weight = _by_class(x, self._about.target, class_weight), None
        steps = int(x.cardinality()) if isinstance(x, tf.data.Dataset) else 0
        self.plan_decay(steps_per_epoch or steps, epochs, initial_epoch)
        with self._stopping_at(steps_per_epoch, validation_steps):
            return super().fit(
                x,
                y,
                None if isinstance(x, tf.data.Dataset) else batch_size,
                epochs,
                verbose,
                [*own, *(callbacks or ()), *after],
                validation_split,
                self._with_tags(validation_data),
                shuffle and not isinstance(x, tf.data.Dataset),
                class_weight,
                sample_weight,
                initial_epoch,
                steps_per_epoch,
                validation_steps,
                None if isinstance(validation_data, tf.data.Dataset) else validation_batch_size,
                validation_freq,
            )

    def plan_decay(self, steps: int, epochs: int, initial_epoch: int) -> None:
        """Spreads the recipe's decay over epochs of this many steps, if that is known."""
        if self.description and (optimizer := own_optimizer(self)):
            span, planned = self._about.settings.decay_epochs, self._about.settings.epochs
            span = epochs if span and epochs != planned else span
            optimizer.decay_over(span * max(steps, 0), initial_epoch * max(steps, 0))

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
        if _is_listed(x := _listed(x)):
            x = grouped(self._validation((x, y, sample_weight)), NODE_BUDGET)
            y = batch_size = sample_weight = None
        elif isinstance(x, tf.data.Dataset) and not (steps or kwargs):
            if source := SOURCES.get(x := self._with_tags(x)):
                x = grouped(source.packed, NODE_BUDGET)
            else:
                x = tf.data.Dataset.from_generator(
                    functools.partial(joined, x), output_signature=padded_spec(x)
                )
        arguments = (batch_size, verbose, sample_weight, steps, callbacks, return_dict)
        with self._stopping_at(steps):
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
        if _is_listed(x := _listed(x)):
            packed = self._about.pack(x, labelled=False)
            return self._about.by_example(packed, self.outputs_of(packed), x)
        special = callbacks or steps or self.run_eagerly or tf.distribute.has_strategy()
        if special or len(self.outputs) > 1 or not isinstance(x, tf.data.Dataset):
            # Within one execution, Keras can neither stop nor join outputs of unequal widths.
            usual, self.steps_per_execution = self.steps_per_execution, 1
            try:
                return super().predict(self._with_tags(x), batch_size, verbose, steps, callbacks)
            finally:
                self.steps_per_execution = usual
        return self._rows(self.views.output, x)

    def embed(self, x: Any) -> np.ndarray:
        """Returns the vector that the head reads for each tree; for pairs, `[pairs, 2, size]`.

        A model of pairs takes single trees too.
        """
        if _is_listed(x := _listed(x)):
            return self.views.embed(self._about, x)
        return self._rows(self.views.encoding, x)

    def outputs_of(self, packed: Packed) -> np.ndarray:
        """The model's rows for packed examples, or for their nodes end to end."""
        return self.views.output.rows(packed, len(self.outputs) > 1)

    def export(self, filepath: PathLike, *args: Any, **options: Any) -> Any:
        """Writes the next version under this folder as `mtree export` does, and returns its path.

        It takes `max_nodes`, `xla` and `force` as `tf_mtree.export` does. With an argument of
        Keras' own `export`, such as `format`, it is that method.
        """
        options.pop("verbose", None)
        if args or options.keys() & {"format", "input_signature"} or not self.description:
            return super().export(filepath, *args, **options)
        return export(self, filepath, encoding_layer=ENCODING, **options)

    def teach(self, x: Any, y: Any, training: bool) -> Any:
        """What the loss compares with `y`: the output, or what comes a little before it."""
        # Under a user's own loss, a fixed width is that of one-hot labels.
        width = y.shape[1] if len(y.shape) > 1 else 1
        by_node = width is None or (width > 1 and isinstance(self.loss, TaskLoss))
        at_nodes = by_node and len(self.outputs) == 1 and self._about.settings.supervise_nodes
        spread = bool(getattr(self.loss, "scale", None))
        if training or at_nodes or spread:
            return self.views.trainee(at_nodes, spread)(x, training=training)
        return tf.nest.flatten(self(x, training=False))[0]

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
        taught = self.teach(x, y, training)
        stressed = self._with_roots_weighted(x, weights) if training else weights
        loss = self.compute_loss(x, y, taught, stressed, training)
        tracker = next(metric for metric in self.metrics if metric.name == "loss")
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        tracker.update_state(loss * replicas, sample_weight=tf.shape(y)[0])
        return loss, self.compute_metrics(x, y, taught, weights)

    def _with_roots_weighted(self, x: Any, weights: Any) -> Any:
        """Only where the labels are on nodes, which is where the weights have a second axis."""
        factor = self.description.settings.root_weight if self.description else 1
        if factor == 1 or weights is None or len(weights.shape) < 2:
            return weights
        parents = x["parents"]
        parents = parents.to_tensor() if isinstance(parents, tf.RaggedTensor) else parents
        return tf.where(tf.equal(parents, -1), factor * weights, weights)

    @contextlib.contextmanager
    def _stopping_at(self, *counts: int | None) -> Iterator[None]:
        """Keras rounds a count of steps up to a multiple of `steps_per_execution`."""

        def execute(steps: int) -> None:
            if steps != self.steps_per_execution:
                self.steps_per_execution = steps
                self.train_function = self.test_function = None

        usual = self.steps_per_execution
        execute(math.gcd(usual, *filter(None, counts)))
        try:
            yield
        finally:
            execute(usual)

    def _validation(self, data: Any) -> Packed:
        """Packs examples, or a tuple of them with their labels and weights."""
        parts: Any = data if data and _is_listed(data[0]) else [data]
        x, y, weights = keras.utils.unpack_x_y_sample_weight(tuple(parts))
        packed = self._about.pack(_relabelled(x, y))
        return packed.changed(sample_weight=rows_of("sample_weight", weights, len(x), "float32"))

    def _with_tags(self, x: Any) -> Any:
        """A plain `dataset` has no tags, but one that no stage has followed can be made anew."""
        source = SOURCES.get(x) if isinstance(x, tf.data.Dataset) else None
        if not (source and self.description):
            return x
        if (target := source.packed.target) and target.classes != self._about.target.classes:
            warnings.warn(
                f"The dataset has the labels {target.labels}, and the model {self.labels}. "
                "Make it with `model.labels`, or by `model.dataset`.",
                stacklevel=3,
            )
        packed = source.packed.reading_tags() if self._about.settings.read_tags else source.packed
        return x if packed is source.packed else batches(source._replace(packed=packed))

    def _rows(self, view: Any, data: tf.data.Dataset) -> np.ndarray:
        if (source := SOURCES.get(data := self._with_tags(data))) and not source.shuffle:
            return view.rows(source.packed)
        spec = padded_spec(data)
        if isinstance(spec, tuple):
            return np.concatenate(list(view.over(joined(data), spec[0], lambda batch: batch[0])))
        return np.concatenate(list(view.over(joined(data), spec)))

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TreeModel":
        with warnings.catch_warnings():  # Keras calls the layers before `ending_mask` can.
            warnings.filterwarnings("ignore", ".*does not support masking")
            return super().from_config(config, custom_objects)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return config | {"description": self.description.to_json()} if self.description else config


def _relabelled(examples: Sequence[Any], labels: Any) -> list[Example]:
    if labels is None:
        return list(examples)
    if len(labels) != len(examples):
        raise ValueError(f"`y` has {len(labels):,} labels for {len(examples):,} examples.")
    return [
        example.replace(**{"node_labels" if np.ndim(label) else "label": label})
        for example, label in zip(examples, labels, strict=True)
    ]


def _by_class(data: tf.data.Dataset, target: Target, weights: Mapping[Any, float]) -> Any:
    """Keras' own `class_weight` takes no names, no labels on nodes, and no other weights."""
    if target.labels is None:
        raise ValueError("`class_weight` needs classes. For scores, give `sample_weight`.")
    table = np.ones(len(target.labels), "float32")
    for key, weight in weights.items():
        if not isinstance(key, str) and not 0 <= key < len(table):
            raise ValueError(
                f"`class_weight` has the key {key}. Give columns or names of `labels`."
            )
        table[int(target.number(key, "class_weight") if isinstance(key, str) else key)] = weight

    @tf.autograph.experimental.do_not_convert
    def weighted(x: Any, y: tf.Tensor, given: Any = 1.0) -> Any:
        return x, y, tf.gather(table, y) * given

    return data.map(weighted)
