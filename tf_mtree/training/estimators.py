"""The procedure of `train` as scikit-learn estimators."""

import copy
import random
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted

from tf_mtree.heads import Classes, Sets
from tf_mtree.heads.target import head_for
from tf_mtree.model.feeding import listed
from tf_mtree.model.pacing import callback_list
from tf_mtree.model.prepared import prepare
from tf_mtree.part import fresh
from tf_mtree.recipes.settings import Settings
from tf_mtree.training.trainer import Trainer
from tf_mtree.trees.tree import require_example

_OPTIONAL_PARAMETERS = {*Settings.names(), "binarize", "init_from", "keep_words", "structure"}
_OPTIONAL_PARAMETERS |= {"encoder", "encoder_prefix", "encoder_revision", "kinds", "folds"}


class _TreeEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What the classifier and the regressor share. Any setting is a parameter once it is given."""

    def __init__(
        self,
        *,
        recipe: str | None = None,
        vectors: Any = None,
        callbacks: Any = None,
        random_state: Any = 0,
        **settings: Any,
    ) -> None:
        self.recipe, self.vectors = recipe, vectors
        self.callbacks, self.random_state = callbacks, random_state
        self.__dict__.update(settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if not (k.startswith("_") or k.endswith("_"))}

    def set_params(self, **params: Any) -> Self:
        self.__dict__.update(
            {name: params.pop(name) for name in params.keys() & _OPTIONAL_PARAMETERS}
        )
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's own clone keeps metadata requests and `set_output`, but must not see the
        # parameters: a Keras layer allows no deep copy. `fit` takes copies of its own.
        params, bare = self.get_params(deep=False), copy.copy(self)
        bare.__dict__.update(dict.fromkeys(params))
        clone: Self = BaseEstimator.__sklearn_clone__(bare)
        clone.__dict__.update(params)
        return clone

    @property
    def _n_features_out(self) -> int:
        """How many columns `transform` gives, for `get_feature_names_out`."""
        network = self.model_.network
        return network.stages["encoding"].shape[-1] * (2 if network.join else 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.one_d_array = False, True
        return tags

    def _fit(self, task: str, x: Any, labels: Any, weights: Any, **own: Any) -> Self:
        x = _examples(x)
        check_consistent_length(x, labels, weights)
        options = {name: fresh(value) for name, value in self.get_params(deep=False).items()} | own
        callbacks, seed = callback_list(options.pop("callbacks")), options.pop("random_state")
        seed = seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**30))
        examples = [example.replace(label=label) for example, label in zip(x, labels, strict=True)]
        if weights is not None:
            # Training finds an example's weight by its source. One of weight 0 is left out, or it
            # would help to choose the epoch, for which dev is not weighted.
            weights = {f"example {i}": w for i, w in enumerate(np.asarray(weights, "float32"))}
            named = zip(examples, weights, strict=True)
            examples = [each.replace(source=source) for each, source in named if weights[source]]
        data = prepare(task, train=examples, seed=seed, per_node=False, **options)
        if weights is not None:
            data.weigh(weights)
        # Keras seeds the global generators, from which a splitter may draw its next fold.
        states = random.getstate(), np.random.get_state()
        try:
            trainer = Trainer(data)
            trainer.fit(callbacks)
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
        self.model_ = trainer.model
        return self

    def _outputs(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict(_examples(x))

    def transform(self, X: Any) -> np.ndarray:
        """Returns the vector that the head reads for each tree. A pair's two are side by side."""
        check_is_fitted(self)
        vectors = self.model_.embed(_examples(X))
        return vectors.reshape(len(vectors), -1)


def _examples(x: Any) -> list[Any]:
    """A data frame with one column, as a `ColumnTransformer` gives it, stands for that column."""
    examples = list(listed(x.to_numpy() if hasattr(x, "to_numpy") else x))
    for position, example in enumerate(examples):
        require_example(example, position)
    return examples


class TreeClassifier(ClassifierMixin, _TreeEstimator):
    """`train("classify")` for scikit-learn. `X` holds trees or pairs, whose own labels are ignored.

    `fit` holds out a part of its data, to choose the epoch and to calibrate.

    Args:
        recipe: As for `train`.
        vectors: A file of word vectors.
        callbacks: Keras callbacks.
        random_state: The seed.
        **settings: Any setting, such as `units=`, and `encoder=`. `set_params` takes them all too.

    Attributes:
        classes_: The classes in the order of `predict_proba`'s columns.
        model_: The `TreeModel`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` has a class for each example or, for several labels, a row of 0 and 1."""
        if y is None:
            raise ValueError("TreeClassifier requires y to be passed, but the target y is None.")
        check_classification_targets(y)
        labels: Any
        if type_of_target(y) == "multilabel-indicator":
            rows = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
            self.classes_, labels = (
                np.arange(rows.shape[1]),
                [np.flatnonzero(r).tolist() for r in rows],
            )
            head: Any = Sets()
        else:
            self.classes_, labels = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            head = Classes()
        if len(self.classes_) < 2:
            raise ValueError("y has only one class. Give two or more.")
        head = head_for(vars(self).get("head") or head)
        own: dict[str, Any] = {"head": head}
        if head.gives_classes:
            head.labels = list(range(len(self.classes_)))
        if isinstance(weights := vars(self).get("class_weight"), Mapping):
            own["class_weight"] = {i: weights.get(name, 1) for i, name in enumerate(self.classes_)}
        return self._fit("classify", X, labels, sample_weight, **own)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns a column for each of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Returns each example's class, or its row of 0 and 1."""
        shares = self._outputs(X)
        is_set = self.model_.head.gives_classes and not self.model_.head.exclusive
        return (shares > 0.5).astype(int) if is_set else self.classes_[shares.argmax(1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TreeRegressor(RegressorMixin, _TreeEstimator):
    """`train("regress")` for scikit-learn. It has the arguments of `TreeClassifier`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` has a number for each example."""
        if y is None:
            raise ValueError("TreeRegressor requires y to be passed, but the target y is None.")
        return self._fit("regress", X, column_or_1d(y, dtype="float64", warn=True), sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Returns each example's score."""
        return self._outputs(X)[:, 0].astype("float64")
