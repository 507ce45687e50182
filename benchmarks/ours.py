"""tf-mtree's entries: the model that `mtree train` builds, and a user's own."""

import functools
from collections.abc import Callable

import keras
import numpy as np

import tf_mtree as mt
from benchmarks import workloads as w
from tf_mtree.data.batching import EpochBatches
from tf_mtree.data.field_kinds import find_kinds, samples_of
from tf_mtree.data.layout import Layout
from tf_mtree.heads import Classes
from tf_mtree.heads.target import Target
from tf_mtree.parts.comparison import Matching
from tf_mtree.parts.training_data import TrainingData
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.description import Description


class AsTrained:
    """The model, optimizer and pipeline of `mtree train`."""

    def __init__(
        self,
        workload: w.Workload,
        share: bool = True,
        spare_words: int = 0,
        use_fused: object = "auto",
    ) -> None:
        per_node, self.layout = workload.kind == "nodes", Layout.of(workload.examples[0])
        settings = Settings(
            units=w.UNITS,
            relation_size=w.RELATION_SIZE,
            hidden=w.HIDDEN if workload.kind == "pairs" else 0,
            state="c",
            learning_rate=w.RATE,
            l2=w.L2,
            tune_vectors=workload.tune_embeddings,
            embedding_optimizer="sgd",
            embedding_scale=w.EMBEDDING_RATE / w.RATE,
            use_fused=use_fused,
        )
        words = workload.words + [f"spare {i}" for i in range(spare_words)]
        vectors = None if workload.dense else np.pad(workload.table, [(0, spare_words), (0, 0)])
        moments = {"features": (np.zeros(w.INPUT_SIZE), np.ones(w.INPUT_SIZE))}
        data = TrainingData(words, workload.relations, self.layout, vectors, moments)
        target = Target(Classes(workload.labels), per_node)
        description = Description("classify", "dependency", False, settings, target, self.layout)
        self.model = mt.TreeModel.assembled(description, data)
        self.layer, self.workload = self.model.get_layer("tree"), workload
        self.layer.share_subtrees = share
        self.packed = description.pack(workload.examples)

    def data(self, batch_size: int) -> object:
        """The batches of `mtree train`, in the order that the peers get."""
        return EpochBatches(self.packed, batch_size).dataset

    def predicting(self, batch_size: int) -> Callable[[], np.ndarray]:
        data = mt.dataset(self.workload.examples, batch_size=batch_size, padded=True)
        return functools.partial(self.model.predict, data, verbose=0)

    def weights(self) -> dict[str, np.ndarray]:
        """By the names that the peers use."""
        named = {weight.name: weight.numpy() for weight in self.layer.cell.weights}
        for layer in self.model.layers:
            if layer.name in ("hidden", "output"):
                named |= {f"{layer.name}_{weight.name}": weight.numpy() for weight in layer.weights}
        return named | {"table": self.workload.table}

    def states(self, batch_size: int) -> np.ndarray:
        """Every node's h in the first batch."""
        batch = next(iter(self.data(batch_size)))[0]
        inputs = keras.Model(self.model.input, self.layer.input[0])(batch)
        trees = mt.layers.JoinPair()(batch) if self.layout.pair else batch
        vectorize = mt.layers.TreeVectorization(relations=self.workload.relations)
        h = self.layer.node_states(inputs, vectorize(trees))[0].numpy()
        return h[np.arange(h.shape[1]) < trees["length"].numpy()[:, None]]


class Stacked(AsTrained):
    """Two rounds, and the maximum and the sum over the nodes, as `mtree train` builds them.

    Args:
        workload: The examples.
        embedder: `"words"`, as the peer has, or `"fields"`, which is more work.
    """

    def __init__(self, workload: w.Workload, embedder: str = "words") -> None:
        examples = workload.examples
        if embedder == "words":
            examples = [tree.replace(fields=None) for tree in examples]
        self.layout, self.workload = Layout.of(examples[0]), workload
        settings = Settings(
            embedder=embedder,
            embedding_size=w.STACKED_INPUT_SIZE,
            units=w.STACKED_UNITS,
            relation_size=w.STACKED_RELATION_SIZE,
            rounds=w.ROUNDS,
            readout="max+sum",
            hidden=0,
            learning_rate=w.RATE,
            l2=w.L2,
            embedding_optimizer="sgd",
            embedding_scale=w.EMBEDDING_RATE / w.RATE,
        )
        fields = find_kinds(samples_of(examples), ()) if embedder == "fields" else ()
        data = TrainingData(workload.words, workload.relations, self.layout, fields=fields)
        target = Target(Classes(workload.labels), False)
        given = ("classify", "dependency", False, settings, target, self.layout)
        description = Description(*given, fields={field.name: field.kind for field in fields})
        self.model = mt.TreeModel.assembled(description, data)
        self.layer, self.packed = self.model.get_layer("tree"), description.pack(examples)

    def weights(self) -> dict[str, np.ndarray]:
        rounds, named = self.layer, {"table": self.model.embedder.layer.embeddings}
        for number, layer in enumerate(rounds.passes):
            named |= {f"{number}/{weight.name}": weight for weight in layer.cell.weights}
        for number, layers in enumerate(zip(rounds.mixes, rounds.norms, strict=True)):
            named |= {f"{x.name}_{number}": x for layer in layers for x in layer.weights}
        named |= {f"output_{x.name}": x for x in self.model.get_layer("output").weights}
        return {name: weight.numpy() for name, weight in named.items()}


class OwnModel:
    """A Keras model built as the README's is: on cached ids, with the layer's own `embedding`."""

    def __init__(self, workload: w.Workload) -> None:
        self.workload, pairs = workload, mt.Input(pair=True, ids=True)
        self.vectorize = mt.layers.TreeVectorization(
            vocabulary=workload.words, relations=workload.relations
        )
        embedding = mt.layers.Embedding(
            *workload.table.shape, weights=workload.table, trainable=False
        )
        relations, ids = self.vectorize.num_relations(), mt.layers.JoinPair()(pairs)
        layer = mt.layers.MTreeLSTM(w.UNITS, relations, embedding=embedding, return_state=True)
        x = Matching()(*mt.layers.SplitPair()(layer(ids["tokens"], ids)[2]))
        output = keras.layers.Dense(3, "softmax")(keras.layers.Dense(w.HIDDEN, "relu")(x))
        self.model = keras.Model(pairs, output)
        self.model.compile(
            keras.optimizers.Adam(w.RATE), "sparse_categorical_crossentropy", steps_per_execution=32
        )

    def data(self, batch_size: int) -> object:
        examples, labels = self.workload.examples, self.workload.labels
        data = mt.dataset(examples, labels, batch_size=batch_size, padded=True)
        return data.map(lambda pairs, labels: (self.vectorize(pairs), labels)).cache()

    def predicting(self, batch_size: int) -> Callable[[], np.ndarray]:
        return functools.partial(self.model.predict, self.data(batch_size), verbose=0)
