"""`Recipe`, the one place where the flat settings become parts, an optimizer and callbacks."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from tf_mtree.callbacks import (
    Averaging,
    Calibrate,
    CalibrateIntervals,
    Decay,
    FitBag,
    RecipeCallback,
    Whiten,
)
from tf_mtree.data.field_kinds import listed
from tf_mtree.data.field_trends import without_trends
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.heads.linear import classes_kept
from tf_mtree.heads.target import Target
from tf_mtree.model.network import Network
from tf_mtree.model.optimizer import FusedOptimizer
from tf_mtree.model.transfer import training_data_of
from tf_mtree.part import fresh, misplaced, restored
from tf_mtree.parts import comparison
from tf_mtree.parts.blend import Blend
from tf_mtree.parts.catalog import BASELINES
from tf_mtree.parts.embedders.base import Embedder, WordEmbedder
from tf_mtree.parts.embedders.features import Features
from tf_mtree.parts.embedders.fields import Fields
from tf_mtree.parts.embedders.hashed import Hashed
from tf_mtree.parts.embedders.in_context import InContext
from tf_mtree.parts.embedders.joined import Joined
from tf_mtree.parts.embedders.marks import MarkVectors
from tf_mtree.parts.embedders.neighbours import AmongNeighbours
from tf_mtree.parts.embedders.spelled import Spelled
from tf_mtree.parts.embedders.tags import Tags
from tf_mtree.parts.embedders.words import Words
from tf_mtree.parts.embedders.worlds import Worlds
from tf_mtree.parts.encoders.aligned import Aligned
from tf_mtree.parts.encoders.at_marks import AtMarks
from tf_mtree.parts.encoders.bag_of_words import BagOfWords
from tf_mtree.parts.encoders.base import Encoder
from tf_mtree.parts.encoders.cell_config import CellConfig
from tf_mtree.parts.encoders.committee import Committee
from tf_mtree.parts.encoders.lstm import Lstm
from tf_mtree.parts.encoders.rounds import RoundsEncoder
from tf_mtree.parts.encoders.tree import TreeEncoder
from tf_mtree.parts.interval import Interval
from tf_mtree.parts.pattern_blend import PatternBlend, ScoreBlend
from tf_mtree.parts.raw_code import RefuseRawCode
from tf_mtree.parts.top import Top
from tf_mtree.parts.training_data import TrainingData
from tf_mtree.parts.unit_vectors import VectorTop
from tf_mtree.recipes.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """Makes what a run's settings describe.

    Each part checks its own options when it adapts to the data. The recipe refuses only a setting
    that none of the chosen parts would be given.

    Attributes:
        settings: The run's settings.
        target: The head, which has adapted to the training labels, and what it answers about.
        metric: The name of the metric that chooses the best epoch.
    """

    settings: Settings
    target: Target
    metric: str

    def network(self, data: TrainingData) -> Network:
        """Returns a new network for the training data."""
        if data.layout.pair or not self.target.head.extrapolates:
            self._refuse("single trees, and head=scores or head=log-scores", "extrapolate")
        if not self.target.head.logarithmic:
            self._refuse("head=log-scores", "ranking")
        if not self.settings.extrapolate:
            data = replace(data, fields=without_trends(data.fields))
        settings, top = self.settings, self._top(data)
        top.adapt(data)
        members = [self._member(data, top)]
        for _ in range(1, data.folds):  # A cell that is given as an object must not be shared.
            own = replace(self, settings=replace(settings, cell=fresh(settings.cell)))
            members.append(own._member(data, top))
        code = settings.abstract_code
        guard = RefuseRawCode(bodies=code == "bodies") if code else None
        return Network.of_parts(members, top, data, guard, self._interval())

    def _interval(self) -> Interval | None:
        head, coverage = self.target.head, self.settings.coverage
        if head.gives_score and coverage:
            return Interval(coverage, head.logarithmic, name="interval")
        if coverage not in (0, Settings.coverage):
            raise InputError("coverage is that of a score's interval. Leave it out.")
        return None

    def _member(self, data: TrainingData, top: Top) -> tuple[Embedder, Encoder]:
        """Returns a new embedder and a new encoder, which have adapted to the data."""
        settings, embedder = self.settings, self._embedder(data)
        if top.labels_nodes:
            self._refuse("one label for each tree, and none for its nodes", "abstract_code")
        encoder = self._encoder(data, top.labels_nodes)
        # Worlds are an embedder, a cell and a comparison that work only with each other.
        is_plain = isinstance(embedder, Worlds) and settings.cell == "multiplicative"
        additions = (settings.top_down, settings.attention, settings.pieces, settings.word_dropout)
        if not (is_plain and data.layout.pair) or settings.rounds or any(additions):
            self._refuse("pairs of words and a plain multiplicative cell", "worlds")
        encoder.adapt(data)
        embedder.adapt(data)
        return embedder, encoder

    def optimizer(self) -> FusedOptimizer:
        """Returns a new optimizer."""
        settings = self.settings
        return FusedOptimizer(
            settings.optimizer,
            float(settings.learning_rate),
            l2=settings.l2,
            global_clipnorm=settings.clip_norm or None,
            table_rule=settings.embedding_optimizer,
            table_scale=settings.embedding_scale,
            averaging=settings.averaging,
        )

    def callbacks(self, network: Network) -> list[RecipeCallback]:
        """Returns new callbacks for all that `fit` does to `network` besides taking steps."""
        settings, blend = self.settings, network.blend
        every = [
            (Decay(settings.decay_epochs, settings.epochs), settings.decay_epochs),
            (Averaging(), settings.averaging),
            (Whiten(settings.whitening), network.whitening),
            (FitBag(), blend and blend.buckets),
            (Calibrate(), blend),
            (CalibrateIntervals(), network.interval),
        ]
        return [callback for callback, is_wanted in every if is_wanted]

    def embedder_of(self, network: Network, layout: Layout) -> Embedder:
        """Returns the embedder of a network that was made by this recipe, for trees of `layout`.

        A loaded network gets its embedder only when it is asked for, so that a model opens without
        the class of a user's own.
        """
        if network.embedder is None:
            embedder = self._embedder(replace(training_data_of(network), layout=layout))
            for words, layer in zip(embedder.word_embedders(), network.word_layers, strict=True):
                words.layer = layer
            network.embedder = embedder
        return network.embedder

    def _refuse(self, need: str, *names: str) -> None:
        """Raises an error that says what they need, if any of these settings is turned on."""
        for name in names:
            if getattr(self.settings, name) != (off := getattr(Settings, name)):
                raise misplaced(name, need, off)

    def _words(self) -> WordEmbedder:
        settings = self.settings
        if settings.worlds:
            return Worlds(settings.embedding_size, settings.worlds)
        if settings.word_buckets:
            self._refuse("word_buckets=0", "pieces", "word_dropout")
            return Hashed(settings.embedding_size, settings.word_buckets)
        deviation = 1.0 if settings.initial_scale == "unit" else None
        options = (settings.embedding_size, deviation, settings.tune_vectors)
        if settings.pieces or settings.word_dropout:
            return Spelled(*options, settings.pieces, settings.word_dropout)
        return Words(*options)

    def _embedder(self, data: TrainingData) -> Embedder:
        settings, asked = self.settings, self.settings.embedder
        of_fields = Fields(settings.embedding_size, number_dropout=settings.number_dropout)
        # Each name that `embedder` takes, with what the data must have for "auto" to use it.
        named: dict[str, tuple[Embedder, Any]] = {
            "words": (self._words(), data.words),
            "features": (Features(), data.layout.features),
            "fields": (of_fields, data.read_fields),
        }
        if asked == "auto":
            if not (parts := [part for part, its_input in named.values() if its_input]):
                names = listed([field.name for field in data.fields])
                cause = f"the trees have nothing to read but ids ({names})."
                raise InputError(f"{cause} Give them other fields, or name one in --keep-fields.")
        elif not isinstance(asked, str):
            parts = [fresh(restored(asked))]
        elif asked in named:
            parts = [named[asked][0]]
        else:
            raise InputError(f"there is no embedder {asked!r}. Use auto, {', '.join(named)}.")
        if not isinstance(words := parts[0], Embedder):
            raise InputError(f"embedder cannot be {words!r}. Subclass `mt.embedders.Embedder`.")
        if settings.word_lstm or settings.word_tags:
            if not isinstance(words, WordEmbedder):
                cause = "word_lstm and word_tags need an embedder of words."
                raise InputError(f"{cause} Leave them out.")
            parts[0] = InContext(words, settings.word_lstm) if settings.word_lstm else words
            parts[1:1] = [Tags(words)] * settings.word_tags
        parts += [MarkVectors()] if data.layout.about else []
        joined = Joined(parts) if len(parts) > 1 else parts[0]
        return AmongNeighbours(joined, settings.hops) if settings.hops else joined

    def _encoder(self, data: TrainingData, labels_nodes: bool) -> Encoder:
        settings = self.settings
        cell = CellConfig(**{x.name: getattr(settings, x.name) for x in fields(CellConfig)})
        if settings.cell in BASELINES:
            cell.adapt(data)  # It refuses the options of the tree cells.
            return self._baseline(data, labels_nodes)
        gives_inputs = bool(settings.attention or settings.sum_nodes)
        state = "node" if settings.supervise_nodes else settings.state
        passes: Any = functools.partial(RoundsEncoder, count=settings.rounds)
        tree = (passes if settings.rounds else TreeEncoder)(
            cell,
            state="h" if self.target.per_node else state,
            readout=settings.readout,
            top_down=settings.top_down,
            dropout=settings.input_dropout,
            recurrent_dropout=settings.recurrent_dropout,
            jit_compile=settings.xla,
            use_fused=settings.use_fused,
            scale_edges=settings.scale_edges,
            gives_nodes=gives_inputs or labels_nodes or bool(data.layout.about),
            gives_inputs=gives_inputs,
        )
        if data.layout.about:
            self._refuse("trees without marks", "members", "attention")
            return tree if labels_nodes else AtMarks(tree)
        if settings.members > 1:
            return Committee(tree, settings.members)
        if settings.attention:
            return Aligned(tree, settings.attention, settings.overlap, settings.second_pass)
        return tree

    def _baseline(self, data: TrainingData, labels_nodes: bool) -> Encoder:
        settings, name = self.settings, self.settings.cell
        if labels_nodes or data.layout.features:
            raise InputError(f"{name} reads words and labels whole sentences. Use a tree cell.")
        of_trees = ("hops", "rounds", "top_down", "readout", "attention", "sum_nodes", "members")
        self._refuse(f"a tree cell, and not {name}", *of_trees)
        rates = (settings.input_dropout, settings.recurrent_dropout)
        return Lstm(settings.units, settings.state, *rates) if name == "lstm" else BagOfWords()

    def _top(self, data: TrainingData) -> Top:
        settings, target = self.settings, self.target
        names = ("hidden", "dropout", "supervise_nodes", "sum_nodes", "rates")
        options = {name: getattr(settings, name) for name in names}
        if not target.head.gives_vectors:
            compare = self._comparison() if data.layout.pair else None
            return Top(target, compare=compare, blend=self._blend(data), **options)
        self._refuse("labelled pairs and a tree cell", "attention")
        self._refuse("classes or scores", "patterns")
        if settings.batch_size < 4:
            raise InputError("similarity compares the trees of a batch. Give a batch_size from 4.")
        return VectorTop(target, members=settings.members, **options)

    def _comparison(self) -> Callable[[Any, Any], Any]:
        settings, hidden, name = self.settings, self.settings.hidden, self.settings.comparison
        if settings.worlds:
            activation = "sigmoid" if name == "similarity" else "relu"
            options: Any = {"worlds": settings.worlds, "activation": activation}
            return functools.partial(comparison.by_worlds, hidden=hidden, **options)
        hidden = hidden or (settings.units if name == "tensor" else 0)
        return functools.partial(getattr(comparison, name), hidden=hidden)

    def _blend(self, data: TrainingData) -> Blend | None:
        settings, head, thresholds = self.settings, self.target.head, self.metric == "macro_f1"
        reads_fields = settings.embedder in ("auto", "fields")
        kinds = {field.name: field.kind for field in data.read_fields if reads_fields}
        if settings.patterns:
            return self._pattern_blend(data, kinds, thresholds)
        if not (head.gives_classes and (settings.calibrate or settings.bag or thresholds)):
            return None
        return Blend(
            settings.bag if (data.words or kinds) and not self.target.per_node else 0,
            head.exclusive,
            thresholds,
            words=bool(data.words),
            fields=kinds,
            classes_kept=classes_kept(len(head.names)),
            code=bool(settings.abstract_code),
            spans=data.layout.about,
            name="blend",
        )

    def _pattern_blend(self, data: TrainingData, kinds: dict[str, str], thresholds: bool) -> Blend:
        settings, head, buckets = self.settings, self.target.head, self.settings.patterns
        if data.layout.pair or data.layout.about or self.target.per_node:
            self._refuse("one label for each single tree, and no marks", "patterns")
        if settings.bag or settings.sum_nodes:
            self._refuse("bag=0 and sum_nodes=false", "patterns")
        if head.gives_classes:
            return PatternBlend(buckets, head.exclusive, thresholds, fields=kinds, name="blend")
        if not head.extrapolates:
            self._refuse("classes, head=scores or head=log-scores", "patterns")
        return ScoreBlend(buckets, kinds, head.logarithmic, name="blend")
