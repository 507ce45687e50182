"""Joins a model's parts into one Keras graph, and gives the views of it that others need."""

import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import keras

from tf_mtree.data.inputs import Input
from tf_mtree.heads.target import Target
from tf_mtree.layers import Bidirectional, JoinPair, Recursive, SplitPair, TreeVectorization
from tf_mtree.parts.blend import Blend
from tf_mtree.parts.comparison import hidden_layers, through
from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import Encoded, Encoder
from tf_mtree.parts.masks import ending_mask
from tf_mtree.parts.shares import LogSum
from tf_mtree.parts.survey import Survey
from tf_mtree.parts.wordless import ReadTags

ENCODING = "encoding"  # The layer whose output is each tree's vector.
WHITENING = "whitening"


class Parts(NamedTuple):
    """All that a graph is made of."""

    embedder: Embedder
    encoder: Encoder
    target: Target
    top: Callable[["Parts", Any, Any, Encoded], dict[str, Any]]  # Gives the graph's stages.
    check: keras.layers.Layer | None = None  # Sees the trees first.
    compare: Callable[[Any, Any], Any] | None = None  # For pairs; it has its own hidden layer.
    hidden: int = 0
    dropout: float = 0.0
    teaches_nodes: bool = False  # Whether a head that answers at the root learns on every node.
    blend: Blend | None = None
    sums_nodes: bool = False  # Whether the head gives the logarithm of each node's share.


def build_graph(parts: Parts, data: Survey) -> keras.Model:
    """A model whose outputs are the stages that `Network` describes."""
    inputs = Input(**vars(data.layout))
    trees = JoinPair()(inputs) if data.layout.pair else inputs
    trees = parts.check(trees) if parts.check else trees
    ids = TreeVectorization(vocabulary=data.words, relations=data.relations)(trees)
    encoded = parts.encoder.encode(parts.embedder, trees, ids)
    return keras.Model(inputs, parts.top(parts, inputs, ids, encoded), name="graph")


def answer_stages(parts: Parts, inputs: Any, ids: Any, encoded: Encoded) -> dict[str, Any]:
    """The top of a model whose head's own layers give the answer."""
    head, whole = parts.target.head, keras.layers.Identity(name=ENCODING)(encoded.whole)
    read = encoded.nodes if parts.target.per_node else whole
    if encoded.beside is not None:
        read = keras.layers.Concatenate()([read, encoded.beside])
    if parts.sums_nodes:
        read = keras.layers.Concatenate()([encoded.inputs, encoded.nodes])
    chain = [keras.layers.Dropout(parts.dropout)] if parts.dropout else []
    if parts.compare:
        x = parts.compare(*SplitPair()(through(chain, read)))
        taught = through(head.layers(), x)
    else:
        chain += hidden_layers(parts.hidden) + head.layers()
        taught = through(chain, read)
    shares = {"log_shares": taught} if parts.sums_nodes else {}
    taught = LogSum()(taught, ids["length"]) if parts.sums_nodes else taught
    plain = through(head.answering_layers(), taught)
    answer = parts.blend(plain, inputs) if parts.blend else plain
    stages = {"answer": answer, "encoding": whole, "plain": plain, "read": read, "taught": taught}
    if parts.teaches_nodes:
        stages["taught_at_nodes"] = through(chain, encoded.nodes)
    return stages | shares


class Network:
    """A graph's parts, found once. It is a plain object, so Keras saves nothing of it twice.

    The graph has these outputs, which are its stages:

    - `encoding`: each tree's vector.
    - `read`: what the head reads, which may be the nodes' vectors.
    - `taught`: what the head's own loss takes; `taught_at_nodes` is that for every node.
    - `log_shares`: the logarithms of the nodes' scores, if the tree's is their sum.
    - `pooled`, `unwhitened`: in a model of similarity, the vectors as the encoder gives them, and
      before the `Whitening`.
    - `plain`: the head's output.
    - `answer`: that, after the `Blend` if there is one.

    Attributes:
        graph: The Keras model.
        vectorization: Has the vocabularies.
        blend: `None` if nothing is fitted on dev.
        whitening: `None` unless the answers are vectors.
        passes: The first tree layer or its `Bidirectional`; `None` in a baseline.
    """

    def __init__(self, graph: keras.Model) -> None:
        def first(*kinds: type) -> Any:
            return next((layer for layer in graph.layers if isinstance(layer, kinds)), None)

        self.graph, self.stages = graph, graph.output
        self.vectorization: TreeVectorization = first(TreeVectorization)
        self.blend: Blend | None = first(Blend)
        self.whitening: Any = next((x for x in graph.layers if x.name == WHITENING), None)
        self.passes: Any = first(Recursive, Bidirectional)
        self._join: JoinPair | None = first(JoinPair)
        self.view = functools.cache(self._view)
        for layer in graph.layers:
            ending_mask(layer)

    def _view(self, *stages: str) -> keras.Model:
        """A model of the same weights that computes only these stages."""
        outputs = [self.stages[stage] for stage in stages]
        return keras.Model(self.graph.input, outputs if len(outputs) > 1 else outputs[0])

    @property
    def per_node(self) -> bool:
        """Whether the answer has a row for each node."""
        return len(self.stages["answer"].shape) == 3

    @property
    def teaches_nodes(self) -> bool:
        """Whether a head that answers at the root learns on every node."""
        return "taught_at_nodes" in self.stages

    @property
    def answering(self) -> keras.Model:
        """What users call. A per-node model gives its trees' vectors too."""
        return self.view("answer", "encoding") if self.per_node else self.view("answer")

    @property
    def tree_layer(self) -> Recursive | None:
        """The bottom-up layer."""
        return getattr(self.passes, "forward_layer", self.passes)

    def layers_between(self, start: str | None, end: str) -> list[keras.layers.Layer]:
        """The layers that the stage `end` needs, and the stage `start` does not."""
        before = self.view(start).layers if start else []
        return [layer for layer in self.view(end).layers if layer not in before]

    def encoder(self, inputs: dict[str, Any], reads_tags: bool) -> keras.Model:
        """From `inputs`, which are single trees, to their vectors."""
        side = keras.tree.flatten(self._join.output if self._join else self.graph.input)
        names = sorted(self.graph.input["a"] if self._join else self.graph.input)
        trees = ReadTags()(inputs) if reads_tags else inputs
        inner = keras.Model(side, self.stages["encoding"])
        return keras.Model(inputs, inner([trees[name] for name in names]), name="encoder")

    @functools.cached_property
    def variables(self) -> dict[str, keras.Variable]:
        """The weights and the states of random numbers, by names that every process agrees on."""
        found: dict[int, tuple[str, keras.Variable]] = {}
        times: Counter[str] = Counter()
        for layer in self.graph.layers:
            for variable in (v for v in layer.variables if id(v) not in found):
                # Keras numbers names by what the process has made before.
                name = ".".join(re.sub(r"_\d+$", "", x.name) for x in (layer, variable))
                times[name] += 1
                found[id(variable)] = (
                    name if times[name] == 1 else f"{name}.{times[name]}",
                    variable,
                )
        return dict(found.values())

    @functools.cached_property
    def seeds(self) -> dict[str, keras.Variable]:
        """Those of `variables` that decide dropout's next masks."""
        return {name: v for name, v in self.variables.items() if v.name == "seed_generator_state"}

    @property
    def learned(self) -> dict[str, keras.Variable]:
        """Those of `variables` that an epoch changes, and that a new `fit` would not find again."""
        # Batch normalization, as a user's part may have it, learns without gradients.
        return {
            n: v for n, v in self.variables.items() if v.trainable or v.name.startswith("moving_")
        }
