"""Lets Keras' metrics that want a column for each class take class indices, and the reverse."""

from typing import Any

import keras
import tensorflow as tf

_stock = keras.metrics
# Without `class_id`, these count every entry alike, so two classes have to be one column.
_BINARY = (
    _stock.AUC,
    _stock.BinaryAccuracy,
    _stock.FalseNegatives,
    _stock.FalsePositives,
    _stock.Precision,
    _stock.PrecisionAtRecall,
    _stock.Recall,
    _stock.RecallAtPrecision,
    _stock.SensitivityAtSpecificity,
    _stock.SpecificityAtSensitivity,
    _stock.TrueNegatives,
    _stock.TruePositives,
)
_ONE_HOT = (_stock.CategoricalAccuracy, _stock.FBetaScore, _stock.TopKCategoricalAccuracy)


@keras.saving.register_keras_serializable("tf_mtree")
class ByColumns(keras.metrics.Metric):
    """Gives `metric` one-hot rows. Of two classes, a binary metric takes the second as positive."""

    def __init__(self, metric: keras.metrics.Metric) -> None:
        super().__init__(name=metric.name)
        self.metric = metric
        # Callbacks that monitor a metric read from this whether more is better.
        self._direction = getattr(metric, "_direction", None)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        width, metric = y_pred.shape[-1], self.metric
        if len(y_true.shape) < len(y_pred.shape) or y_true.shape[-1] == 1:
            y_true = tf.one_hot(tf.cast(tf.reshape(y_true, [-1]), tf.int32), width)
        weights = None if sample_weight is None else tf.reshape(sample_weight, [-1])
        asks_for_columns = getattr(metric, "class_id", None) is not None or any(
            getattr(metric, option, None) for option in ("top_k", "multi_label")
        )
        if isinstance(metric, _BINARY):
            weights = None if weights is None else weights[:, None]
            if width == 2 and not asks_for_columns:
                y_true, y_pred = y_true[:, 1:], y_pred[:, 1:]
        metric.update_state(y_true, y_pred, weights)

    def reset_state(self) -> None:
        self.metric.reset_state()

    def result(self) -> Any:
        return self.metric.result()

    def get_config(self) -> dict[str, Any]:
        return {"metric": keras.metrics.serialize(self.metric)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ByColumns":
        return cls(keras.metrics.deserialize(config["metric"]))


def by_columns(metric: Any) -> Any:
    """The metric inside `ByColumns`, if it is one of Keras' that need it."""
    if metric in ("accuracy", "acc"):
        return ByColumns(_stock.CategoricalAccuracy(metric))
    found = keras.metrics.get(metric) if isinstance(metric, str) else metric
    return ByColumns(found) if isinstance(found, _BINARY + _ONE_HOT) else metric
