"""tf-mtree's entries: the model that `mtree train` builds, and one made of stock parts."""

import keras
import numpy as np

import tf_mtree as mt
from benchmarks import workloads as w
from tf_mtree.data.batching import EpochBatches
from tf_mtree.data.layout import Layout
from tf_mtree.heads import Classes
from tf_mtree.heads.target import Target
from tf_mtree.parts.comparison import Matching
from tf_mtree.parts.survey import Survey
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
        data = Survey(words, workload.relations, self.layout, vectors, moments)
        target = Target(Classes(workload.labels), per_node)
        about = Description("classify", "dependency", False, settings, target, self.layout)
        self.model = mt.TreeModel.assembled(about, data)
        self.layer, self.workload = self.model.get_layer("tree"), workload
        self.layer.share_subtrees = share
        self.packed = about.pack(workload.examples)

    def data(self, batch_size: int) -> object:
        """The batches of `mtree train`, in the order that the peers get."""
        return EpochBatches(self.packed, batch_size).dataset

    def unlabelled(self, batch_size: int) -> object:
        return mt.dataset(self.workload.examples, batch_size=batch_size, padded=True)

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


class Stock:
    """Pairs through a stock `Embedding` and Adam, with every other default."""

    def __init__(self, workload: w.Workload, padded: bool) -> None:
        pairs = mt.Input(pair=True)
        vectorize = mt.layers.TreeVectorization(
            vocabulary=workload.words, relations=workload.relations
        )
        ids = vectorize(mt.layers.JoinPair()(pairs))
        embedding = keras.layers.Embedding(
            *workload.table.shape, weights=workload.table, trainable=False
        )
        layer = mt.layers.MTreeLSTM(w.UNITS, vectorize.num_relations(), return_state=True)
        x = Matching()(*mt.layers.SplitPair()(layer(embedding(ids["tokens"]), ids)[2]))
        x = keras.layers.Dense(w.HIDDEN, "relu")(x)
        self.model = keras.Model(pairs, keras.layers.Dense(3, "softmax")(x))
        self.model.compile(keras.optimizers.Adam(w.RATE), "sparse_categorical_crossentropy")
        self.workload, self.padded = workload, padded

    def data(self, batch_size: int) -> object:
        examples, labels = self.workload.examples, self.workload.labels
        return mt.dataset(examples, labels, batch_size=batch_size, padded=self.padded)

    unlabelled = data
