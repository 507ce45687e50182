"""Other outputs of a task's model than its own, made when they are first needed."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.joining import by_size
from tf_mtree.data.packing import Packed
from tf_mtree.models import heads
from tf_mtree.models.linear import MOST_EXAMPLES
from tf_mtree.models.predicting import Overlapped
from tf_mtree.trees.tree import Pair, Tree

_COUNTED_AT_ONCE = 100_000  # Rows times the largest tree.


class Views:
    """A plain object, so that Keras neither tracks nor saves the models in it."""

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._trainees: dict[tuple[bool, bool], keras.Model] = {}
        self.output = Overlapped(lambda x: tf.nest.flatten(model(x, training=False))[0])

    def trainee(self, at_nodes: bool, spread: bool) -> keras.Model:
        """See `heads.trainee`."""
        if (key := (at_nodes, spread)) not in self._trainees:
            self._trainees[key] = heads.trainee(self._model, *key)
        return self._trainees[key]

    @functools.cached_property
    def encoding(self) -> Overlapped:
        """Each tree's vector; for pairs `[pairs, 2, size]`."""
        encoder = keras.Model(self._model.input, self._model.get_layer(heads.ENCODING).output)

        def step(x: Any) -> tf.Tensor:
            vectors = tf.cast(encoder(x, training=False), tf.float32)
            return vectors if "parents" in x else tf.stack(tf.split(vectors, 2), 1)

        return Overlapped(step)

    def embed(self, description: Any, examples: Sequence[Any]) -> np.ndarray:
        """`encoding` of a list, in which a model of pairs may be given single trees."""
        single = description.layout.pair and all(isinstance(e, Tree) for e in examples)
        examples = (
            [Pair(tree, tree, source=tree.source) for tree in examples] if single else examples
        )
        vectors = self.encoding.rows(description.pack(examples, labelled=False))
        return vectors[:, 0] if single else vectors

    def calibrate(self, train: Any, dev: Packed) -> None:
        """Fits the model's `Blend`, if it has one. `train()` gives the packed training examples."""
        blend: Any = next((layer for layer in self._model.layers if layer.name == "blend"), None)
        if blend is None:
            return
        blend.mix.assign([0.0, 0.0])
        truth, given = dev.truth()
        probabilities = self.output.rows(dev, len(self._model.outputs) > 1)
        scores: Any = 0.0
        if blend.buckets:
            counter, packed = Overlapped(blend.count), train()
            bags, rows = self._bags(blend, counter, packed, MOST_EXAMPLES)
            dev_bags, dev_rows = self._bags(blend, counter, dev)
            scores = np.empty_like(probabilities)
            scores[dev_rows] = blend.fit_bag(bags, packed.numbers[rows], dev_bags, truth[dev_rows])
        blend.calibrate(probabilities[given], scores, truth[given])

    def _bags(
        self, blend: Any, counter: Overlapped, packed: Packed, most: int | None = None
    ) -> Any:
        some = np.random.default_rng(0).permutation(packed.size)[:most].astype("int32")
        groups = [some[group] for group in by_size(packed.longest[some], _COUNTED_AT_ONCE)]
        return blend.bags(counter.groups(packed, groups)), np.concatenate(groups)
