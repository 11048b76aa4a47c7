"""Multilayer perceptrons with scikit-learn's interface. Pickles name this module, so it cannot move."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target

from indwell import _labels
from indwell._arrays import HOST, Place, is_real, lives_in, look_up, on_host, place_of
from indwell._core import LabelType, Loss, Target, Task
from indwell._network_options import REGRESSION_LOSSES
from indwell._perceptron import Perceptron
from indwell._rules import check, one_of

_LOSS_RULE = one_of(REGRESSION_LOSSES)
_EXTRAS = """

    The parameters and fitted attributes are those of the scikit-learn class of this name, and these:

    Parameters
    ----------
    activation : also "gelu", and "sigmoid" for "logistic"
    solver : "adam", "sgd", "adamw", "nadam" or "rmsprop"; not "lbfgs"
    learning_rate : also "cosine" (over `max_iter` epochs) and "sgdr" (cosines with warm restarts)
    device : "auto" (whichever finishes first), "cpu", "cuda" or "cuda:N"
    threads : CPU threads; None for all that the process may use
    init : "glorot" or "he"
    fit_intercept : whether the layers have biases
    weight_decay : the decoupled decay of "adamw"
    rms_decay : how much of its mean square "rmsprop" keeps each step
    min_learning_rate : where a cosine ends
    restart_period, restart_growth : the first cosine's epochs under "sgdr", and the factor for each next

    Attributes
    ----------
    device_ : where the last fit ran, such as "cpu" or "cuda:0"
    """


class MLPClassifier(ClassifierMixin, Perceptron):  # type: ignore[misc]
    __doc__ = "A multilayer perceptron that predicts one class, or several labels, for each row." + _EXTRAS

    classes_: np.ndarray

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        device: str = "auto",
        threads: int | None = None,
        init: str = "glorot",
        fit_intercept: bool = True,
        weight_decay: float = 0.01,
        rms_decay: float = 0.99,
        min_learning_rate: float = 0.0,
        restart_period: int = 10,
        restart_growth: int = 2,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "MLPClassifier":
        """Train on labels `y`: one a row, or a column of 0 and 1 for each label."""
        self._fit(X, y, sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> "MLPClassifier":
        """Train for one more epoch. The first call needs all the `classes` that later ones will see."""
        with self._all_or_nothing():
            if classes is not None:
                self._set_classes(np.unique(on_host(classes)), fresh=not self.__sklearn_is_fitted__())
            elif not hasattr(self, "classes_"):
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._train(X, y, sample_weight, incremental=True)
        return self

    def predict(self, X: Any) -> Any:
        """Give each row's likeliest class, or 0 or 1 for each of its labels."""
        decisions, place = self._answer(X, classes=True)
        if self._is_multilabel():
            return place.integers(decisions)
        # A lone class is trained as the first of two.
        classes = self.classes_ if len(self.classes_) > 1 else self.classes_.repeat(2)
        return look_up(classes, decisions[:, 0], place)

    def predict_proba(self, X: Any) -> Any:
        """Give a float32 column of probabilities for each of `classes_`."""
        chances, place = self._answer(X, classes=False)
        return place.xp.hstack([1 - chances, chances]) if self.n_outputs_ == 1 else chances

    def predict_log_proba(self, X: Any) -> Any:
        """Give the logarithm of `predict_proba`."""
        chances = self.predict_proba(X)
        return place_of(chances).xp.log(chances)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy."""
        predicted = on_host(self.predict(X))
        return float(accuracy_score(on_host(y), predicted, sample_weight=on_host(sample_weight)))

    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _set_classes(self, classes: np.ndarray, *, fresh: bool) -> None:
        if fresh:
            self.classes_ = classes
        elif not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"The classes are now {classes}, but were {self.classes_}; warm_start and partial_fit need "
                "the same classes in every call."
            )

    def _encode(self, y: Any, place: Place, *, fresh: bool, incremental: bool) -> tuple[Any, Loss, int]:
        y = self._targets(y, dtype=None)
        if y.ndim > 1 or y.dtype.kind not in "biuU":
            kind = type_of_target(y, input_name="y", raise_unknown=True)
            if kind not in ("binary", "multiclass", "multilabel-indicator"):
                raise ValueError(f"Unknown label type: {kind}; pass class labels, or use MLPRegressor.")
        if y.ndim > 1:
            self._set_classes(np.arange(y.shape[1]), fresh=fresh)
            return HOST.lend(y), Loss.binary_cross_entropy, y.shape[1]

        if incremental:
            numbers = _labels.class_numbers(y, self.classes_)
        else:
            classes, numbers = _labels.find_classes(y)
            self._set_classes(classes, fresh=fresh)
        if len(self.classes_) > 2:
            return HOST.lend(numbers[:, None]), Loss.softmax_cross_entropy, len(self.classes_)
        return HOST.lend(numbers[:, None]), Loss.binary_cross_entropy, 1

    def _target(self) -> Target:
        if self._is_multilabel():
            return Target(Task.multilabel, [], LabelType.integer)
        return _labels.spell(self.classes_)


class MLPRegressor(RegressorMixin, Perceptron):  # type: ignore[misc]
    __doc__ = "A multilayer perceptron that predicts one number, or several, for each row." + _EXTRAS

    loss: str

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        device: str = "auto",
        threads: int | None = None,
        init: str = "glorot",
        fit_intercept: bool = True,
        weight_decay: float = 0.01,
        rms_decay: float = 0.99,
        min_learning_rate: float = 0.0,
        restart_period: int = 10,
        restart_growth: int = 2,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "MLPRegressor":
        """Train on targets `y`: a vector, or a column for each output."""
        self._fit(X, y, sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "MLPRegressor":
        """Train for one more epoch."""
        with self._all_or_nothing():
            self._train(X, y, sample_weight, incremental=True)
        return self

    def predict(self, X: Any) -> Any:
        """Give a value for each row, or a column for each of several outputs."""
        values, place = self._answer(X, classes=False)
        if place is HOST and getattr(X, "dtype", None) != np.float32:
            values = values.astype(np.float64)
        return values[:, 0] if values.shape[1] == 1 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R squared."""
        return float(r2_score(on_host(y), on_host(self.predict(X)), sample_weight=on_host(sample_weight)))

    def _encode(self, y: Any, place: Place, *, fresh: bool, incremental: bool) -> tuple[Any, Loss, int]:
        check("loss", self.loss, _LOSS_RULE)
        if not (lives_in(y, place) and y.ndim in (1, 2) and is_real(y)):
            place, y = HOST, self._targets(y, dtype=np.float32)
        y = y[:, None] if y.ndim == 1 else y
        return place.lend(y), REGRESSION_LOSSES[self.loss], y.shape[1]

    def _target(self) -> Target:
        return Target(Task.regress, [], LabelType.real)
