"""A model's Keras graph, together with the layers and the stages in it that other code needs."""

import dataclasses
import functools
import math
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras

from tf_mtree import migrations
from tf_mtree.cells import Cell
from tf_mtree.cells.relational import RelationalCell
from tf_mtree.data.inputs import Input
from tf_mtree.layers import JoinPair, Recursive, TreeVectorization
from tf_mtree.layers.contents import held_by
from tf_mtree.parts.blend import Blend
from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.embedders.worlds import WorldEmbedding
from tf_mtree.parts.encoders.base import Encoder
from tf_mtree.parts.folds import averaged
from tf_mtree.parts.interval import Interval
from tf_mtree.parts.masks import ending_mask
from tf_mtree.parts.tables import find_tables
from tf_mtree.parts.top import Top
from tf_mtree.parts.training_data import TrainingData
from tf_mtree.parts.unit_vectors import Whitening
from tf_mtree.parts.wordless import ReadTags

_ROLES = ("vectorization", "join", "passes", "blend", "whitening", "interval")


class Network:
    """A Keras graph and its parts. It is a plain object, so Keras saves nothing of it twice.

    The graph's outputs are its stages:

    - `encoding`: each tree's vector.
    - `head_input`: what the head reads, which may be the nodes' vectors.
    - `loss_input`: what the head's own loss takes; `node_loss_input` is that for every node.
    - `log_shares`: the logarithms of the nodes' scores, if the tree's is their sum.
    - `pooled`, `unwhitened`: in a model of similarity, the vectors as the encoder gives them, and
      before the `Whitening`.
    - `uncalibrated`: the head's output.
    - `fold_uncalibrated`, `fold_loss_input`, `fold_node_loss_input`: in a network of folds, those
      stages of each fold's model, side by side. `first_encoding` is that of the first model, to
      which `passes`, `word_layers` and `embedder` belong too.
    - `interval`: `[low, high]` for a score, whose width goes by the vector `interval_input`.
    - `answer`: the head's output, after any `Blend`. Keras orders the layers, and so the stored
      weights, from the first stage in the alphabet, which must stay this one.

    Args:
        graph: The Keras model.
        vectorization: Has the vocabularies.
        join: Makes one batch of a pair's two sides; `None` for single trees.
        passes: The first `Recursive`, `Bidirectional` or `Rounds` layer; `None` in a baseline.
        blend: `None` if nothing is fitted on dev.
        whitening: `None` unless the answers are vectors.
        interval: `None` unless the answers are scores, and the settings have a `coverage`.
        word_layers: The layer of each of the embedder's `word_embedders`.
        tables: The weights that the optimizer updates by rows.
        embedder: `None` in a loaded network, until `Recipe.embedder_of` is called.
    """

    def __init__(
        self,
        graph: keras.Model,
        vectorization: TreeVectorization,
        *,
        join: JoinPair | None = None,
        passes: Any = None,
        blend: Blend | None = None,
        whitening: Whitening | None = None,
        interval: Interval | None = None,
        word_layers: Sequence[keras.Layer] = (),
        tables: Sequence[keras.Variable] = (),
        embedder: Embedder | None = None,
    ) -> None:
        self.graph, self.stages = graph, graph.output
        self.vectorization, self.join, self.passes = vectorization, join, passes
        self.blend, self.whitening, self.interval = blend, whitening, interval
        self.word_layers, self.tables, self.embedder = word_layers, tables, embedder
        self.view = functools.cache(self._view)
        for layer in graph.layers:
            ending_mask(layer)

    @classmethod
    def of_parts(
        cls,
        members: Sequence[tuple[Embedder, Encoder]],
        top: Top,
        data: TrainingData,
        guard: keras.Layer | None = None,
        interval: Interval | None = None,
    ) -> Self:
        """Joins parts that have adapted to `data`. There are `members` for each fold, or just one.

        `guard` sees each batch first.
        """
        inputs, join = Input(**vars(data.layout)), JoinPair() if data.layout.pair else None
        trees = join(inputs) if join else inputs
        trees = guard(trees) if guard else trees
        vectorization = TreeVectorization(vocabulary=data.words, relations=data.relations)
        ids, embedder = vectorization(trees), members[0][0]
        states, *others = (encoder.encode(own, trees, ids) for own, encoder in members)
        if others:
            bare = dataclasses.replace(top, blend=None)
            bare.adapt(data)
            each = [bare.outputs(inputs, ids, own).stages for own in (states, *others)]
            outputs = averaged(each, top, inputs, ids)
        else:
            outputs = top.outputs(inputs, ids, states)
        if interval:
            given = (outputs.stages["answer"], outputs.stages["interval_input"], ids["length"])
            outputs.stages["interval"] = interval(*given)
        return cls(
            graph := keras.Model(inputs, outputs.stages, name="graph"),
            vectorization,
            join=join,
            passes=states.layer,
            word_layers=[words.layer for words in embedder.word_embedders()],
            tables=find_tables(graph),
            embedder=embedder,
            interval=interval,
            **outputs.fitted,
        )

    def get_config(self) -> dict[str, Any]:
        """Returns the graph's config, and the names of the parts in it."""
        parts = {role: layer.name for role in _ROLES if (layer := getattr(self, role))}
        parts["word_layers"] = [layer.name for layer in self.word_layers]
        tables = set(map(id, self.tables))
        parts["tables"] = [name for name, v in self.variables.items() if id(v) in tables]
        return {"graph": self.graph.get_config(), "parts": parts}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """The reverse of `get_config`."""
        with warnings.catch_warnings():  # Keras calls the layers before `ending_mask` can.
            warnings.filterwarnings("ignore", ".*does not support masking")
            graph = migrations.staged_graph(config)
        variables = _named_variables(graph)
        parts = config.get("parts") or migrations.network_parts(graph, variables)
        layers = {role: graph.get_layer(parts[role]) for role in _ROLES if role in parts}
        owned = getattr(layers.get("passes"), "embedding", None)
        words = [owned] if owned else list(map(graph.get_layer, parts["word_layers"]))
        tables = [variables[name] for name in parts["tables"]]
        return cls(graph, **layers, word_layers=words, tables=tables)

    def _view(self, *stages: str) -> keras.Model:
        """A model of the same weights that computes only these stages."""
        outputs = [self.stages[stage] for stage in stages]
        return keras.Model(self.graph.input, outputs if len(outputs) > 1 else outputs[0])

    @property
    def per_node(self) -> bool:
        """Whether the answer has a row for each node."""
        return len(self.stages["answer"].shape) == 3

    @property
    def folds(self) -> int:
        """How many models stand side by side, as folds or as `models`; 0 for a single one."""
        each = self.stages.get("fold_uncalibrated")
        return 0 if each is None else each.shape[-1] // self.stages["uncalibrated"].shape[-1]

    @property
    def supervises_nodes(self) -> bool:
        """Whether a head that answers at the root learns on every node."""
        return "node_loss_input" in self.stages

    @property
    def has_intervals(self) -> bool:
        """Whether the scores come with intervals, for which the model has to be calibrated."""
        return bool(self.interval and self.interval.is_calibrated)

    @property
    def served(self) -> keras.Model:
        """What an export runs. The answer has no name here, since the head gives it one."""
        if not self.has_intervals:
            return self.view("answer")
        outputs = {"": self.stages["answer"], "interval": self.stages["interval"]}
        return keras.Model(self.graph.input, outputs)

    @property
    def answering(self) -> keras.Model:
        """What users call. A per-node model gives its trees' vectors too."""
        return self.view("answer", "encoding") if self.per_node else self.view("answer")

    @property
    def tree_layer(self) -> Recursive | None:
        """The bottom-up layer."""
        return getattr(self.passes, "forward_layer", self.passes)

    @property
    def cell(self) -> Cell | None:
        """The cell of the bottom-up layer."""
        return self.tree_layer.cell if self.tree_layer else None

    def count_parameters(self) -> int:
        """Counts the trained weights as papers do: without embeddings of words or relations."""
        embeddings = set(map(id, self.tables))
        for layer in held_by(self.graph, keras.Layer):
            if isinstance(layer, WorldEmbedding):
                embeddings.add(id(layer.embeddings))
            elif isinstance(layer, RelationalCell) and layer.num_relations:
                embeddings.add(id(layer.relation_embeddings))
        trained = self.graph.trainable_weights
        return sum(math.prod(weight.shape) for weight in trained if id(weight) not in embeddings)

    def layers_between(self, start: str | None, end: str) -> list[keras.layers.Layer]:
        """The layers that the stage `end` needs, and the stage `start` does not."""
        before = self.view(start).layers if start else []
        return [layer for layer in self.view(end).layers if layer not in before]

    def encoding_model(self, inputs: dict[str, Any], reads_tags: bool) -> keras.Model:
        """Returns a model of the same weights from `inputs`, single trees, to their vectors."""
        side = keras.tree.flatten(self.join.output if self.join else self.graph.input)
        names = sorted(self.graph.input["a"] if self.join else self.graph.input)
        trees = ReadTags()(inputs) if reads_tags else inputs
        inner = keras.Model(side, self.stages["encoding"])
        return keras.Model(inputs, inner([trees[name] for name in names]), name="encoder")

    @functools.cached_property
    def variables(self) -> dict[str, keras.Variable]:
        """The weights and the states of random numbers, by names that every process agrees on."""
        return _named_variables(self.graph)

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


def _named_variables(graph: keras.Model) -> dict[str, keras.Variable]:
    found: dict[int, tuple[str, keras.Variable]] = {}
    times: Counter[str] = Counter()
    for layer in graph.layers:
        for variable in (v for v in layer.variables if id(v) not in found):
            # Keras numbers names by what the process has made before.
            name = ".".join(re.sub(r"_\d+$", "", x.name) for x in (layer, variable))
            times[name] += 1
            found[id(variable)] = (
                name if times[name] == 1 else f"{name}.{times[name]}",
                variable,
            )
    return dict(found.values())
