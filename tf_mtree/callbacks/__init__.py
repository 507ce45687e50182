"""The Keras callbacks through which a recipe acts on a `TreeModel` during `fit`.

A model lists its own in `recipe_callbacks`. They run before all others, so the model that another
callback scores or saves after an epoch is the one that `fit` would leave if it stopped there.
"""

from tf_mtree.callbacks.averaging import Averaging
from tf_mtree.callbacks.bag import FitBag
from tf_mtree.callbacks.base import Periodic, RecipeCallback
from tf_mtree.callbacks.calibration import Calibrate
from tf_mtree.callbacks.decay import Decay
from tf_mtree.callbacks.intervals import CalibrateIntervals
from tf_mtree.callbacks.whitening import Whiten

__all__ = [
    "Averaging",
    "Calibrate",
    "CalibrateIntervals",
    "Decay",
    "FitBag",
    "Periodic",
    "RecipeCallback",
    "Whiten",
]
