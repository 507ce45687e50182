"""Gives a network the optimizer that its settings name."""

import math
from collections.abc import Callable
from typing import Any

import keras

from tf_mtree.layers.embedding import Embedding
from tf_mtree.models.network import Network
from tf_mtree.models.settings import Settings
from tf_mtree.training.optimizer import FusedOptimizer

# Keras spends a few milliseconds in Python on each call, a third of a small batch's step.
STEPS_PER_EXECUTION = 32


def compile_network(network: Network, settings: Settings, examples: int) -> None:
    """Compiles the trainee for a training set of this many examples."""
    rate = settings.learning_rate
    if settings.decay_epochs:
        steps = settings.decay_epochs * math.ceil(examples / settings.batch_size)
        rate = keras.optimizers.schedules.CosineDecay(rate, steps)
    owned = [getattr(layer, "embedding", layer) for layer in network.trainee.layers]
    optimizer = FusedOptimizer(
        settings.optimizer,
        rate if settings.decay_epochs else float(rate),
        l2=settings.l2,
        global_clipnorm=settings.clip_norm or None,
        tables=[layer.embeddings for layer in owned if isinstance(layer, Embedding)],
        table_rule=settings.embedding_optimizer,
        table_scale=settings.embedding_scale,
        averaging=settings.averaging,
    )
    optimizer.build(network.trainee.trainable_weights)
    # Padding has the weight 0, and must not count in the mean.
    loss = _MeanOverLabels(network.loss)
    network.trainee.compile(optimizer, loss, steps_per_execution=STEPS_PER_EXECUTION)


class _MeanOverLabels(keras.losses.Loss):
    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        super().__init__(name="loss", reduction="mean_with_sample_weight")
        self.function = function

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.function(y_true, y_pred)
