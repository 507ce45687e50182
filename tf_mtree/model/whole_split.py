"""What a model of similarity needs of many batches at once."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.joining import joined, padded_spec


def labelled_outputs(model: Any, stage: str, data: tf.data.Dataset) -> tuple[Any, ...]:
    """The labels of all the batches, and the stage's rows for them."""

    def step(batch: Any) -> Any:
        return batch[1], model.network.view(stage)(model.as_read(batch[0]), training=False)

    found = model.runner(f"labelled {stage}", step).over(joined(data), padded_spec(data))
    return tuple(map(np.concatenate, zip(*found, strict=True)))
