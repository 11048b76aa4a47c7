"""The training and prediction that the two multilayer perceptrons share."""

import math
import os
import time
import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from indwell import _core
from indwell._arrays import HOST, Place, on_host, place_of
from indwell._estimator import Estimator
from indwell._network_options import (
    ACTIVATIONS,
    INITIALIZERS,
    OUTPUT_ACTIVATIONS,
    hidden_widths,
    training_options,
)
from indwell._run import run_options
from indwell.model import save_estimator

_LOSSES = {name: loss for loss, name in OUTPUT_ACTIVATIONS.items()}


class _Printer:
    """Prints every epoch of a short fit, and ten a second of a long one as it goes."""

    def __init__(self) -> None:
        self.printed = 0
        self.quiet_until = time.monotonic() + 1

    def show(self, epoch: int, loss: float) -> None:
        print(f"Iteration {epoch}, loss = {loss:.8f}", flush=True)
        self.printed = epoch

    def progress(self, epoch: int, loss: float) -> None:
        if epoch > self.printed and time.monotonic() > self.quiet_until:
            self.show(epoch, loss)

    def finish(self, report: _core.FitReport) -> None:
        losses, scores = report.loss_curve, report.validation_scores
        for epoch in range(self.printed, len(losses)):
            self.show(epoch + 1, losses[epoch])
            if scores:
                print(f"Validation score: {scores[epoch]:f}")


class Perceptron(Estimator, ABC):
    """`coefs_` and `intercepts_` are the only copy of the weights, so any change to them takes effect."""

    activation: str
    early_stopping: bool
    fit_intercept: bool
    hidden_layer_sizes: Any
    init: str
    verbose: bool | int
    warm_start: bool

    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    loss_curve_: list[float]
    best_loss_: float | None
    out_activation_: str
    _fitted_activation: str
    validation_scores_: list[float] | None
    _optimizer_state: dict[str, Any]

    @abstractmethod
    def _encode(self, y: Any, place: Place, *, fresh: bool, incremental: bool) -> tuple[Any, _core.Loss, int]:
        """Give the targets as the core takes them, their loss, and the number of outputs."""

    @abstractmethod
    def _target(self) -> _core.Target:
        """Say, for a model file, what the outputs mean."""

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "out_activation_")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `indwell.load` and the command `indwell predict` open."""
        save_estimator(path, self, self._fitted_network(), self._target())

    def _network(self, activation: str, loss: _core.Loss) -> _core.Network:
        weights = [HOST.lend(on_host(matrix)) for matrix in self.coefs_]
        biases = [HOST.lend(on_host(vector)) for vector in self.intercepts_]
        if any(matrix.ndim != 2 for matrix in weights) or any(vector.ndim != 1 for vector in biases):
            raise ValueError("coefs_ must be a list of matrices, and intercepts_ a list of vectors.")
        return _core.Network.from_layers(
            weights, biases, ACTIVATIONS[activation], loss, bool(self.fit_intercept)
        )

    def _fitted_network(self) -> _core.Network:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet; call 'fit' first.")
        return self._network(self._fitted_activation, _LOSSES[self.out_activation_])

    def _answer(self, X: Any, *, classes: bool) -> tuple[Any, Place]:
        network, place = self._fitted_network(), place_of(X)
        features = place.lend(self._features(X, place, reset=False))
        answer = network.classify if classes else network.predict
        return place.adopt(answer(features, self._prediction_run(place))), place

    def _train(self, X: Any, y: Any, sample_weight: Any, *, incremental: bool) -> None:
        options = training_options(self)
        options.seed = self._seed()
        if incremental and self.early_stopping:
            raise ValueError(
                "partial_fit does not support early_stopping=True; set it to False, or call fit."
            )
        continuing = incremental or self.warm_start
        fresh = not (continuing and self.__sklearn_is_fitted__())

        place = place_of(X)
        X = self._features(X, place, reset=fresh)
        targets, loss, outputs = self._encode(y, place, fresh=fresh, incremental=incremental)
        weights = self._weights(sample_weight, X.shape[0], place)
        widths = [X.shape[1], *hidden_widths(self.hidden_layer_sizes), outputs]
        if continuing and hasattr(self, "coefs_"):
            network = self._network(self.activation, loss)
            if network.widths != widths:
                raise ValueError(
                    f"coefs_ has layers of {network.widths} units, but the data and hidden_layer_sizes need "
                    f"{widths}; fit without warm_start to start again."
                )
        else:
            activation, initializer = ACTIVATIONS[self.activation], INITIALIZERS[self.init]
            network = _core.Network.random(
                widths, activation, loss, bool(self.fit_intercept), options.seed, initializer
            )

        state = None
        if incremental:
            resumable = not fresh and self._optimizer_state["optimizer"] == options.optimizer.name
            state = self._optimizer_state if resumable else {}
        printer = _Printer() if self.verbose else None
        run = run_options(self.device, self.threads, place, printer.progress if printer else None)
        report = network.train(place.lend(X), targets, weights, options, state, run)

        self.coefs_, self.intercepts_ = network.layers()
        self.n_layers_, self.n_outputs_ = len(widths), outputs
        self.out_activation_ = OUTPUT_ACTIVATIONS[loss]
        self._fitted_activation = self.activation
        self._optimizer_state = report.take_state() | {"optimizer": options.optimizer.name}
        self._record(report, self._optimizer_state["rows"] - (state or {}).get("rows", 0), fresh=fresh)
        if printer:
            printer.finish(report)

    def _record(self, report: _core.FitReport, rows: int, *, fresh: bool) -> None:
        if fresh:
            self.t_, self.loss_curve_, self.validation_scores_, self.best_loss_ = 0, [], None, None
        losses, scores = report.loss_curve, report.validation_scores
        self.device_, self._converged = report.device, report.converged
        self.t_ += rows
        self.n_iter_, self.loss_ = len(losses), losses[-1]
        self.loss_curve_.extend(losses)
        self.validation_scores_ = (self.validation_scores_ or []) + scores if scores else None
        self.best_validation_score_ = max(scores, default=None)
        earlier = math.inf if self.best_loss_ is None else self.best_loss_
        self.best_loss_ = None if scores else min(earlier, *losses)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        with self._all_or_nothing():
            self._train(X, y, sample_weight, incremental=False)
        if not self._converged:
            warnings.warn(
                f"Stochastic Optimizer: Maximum iterations ({self.n_iter_}) reached and the optimization "
                "hasn't converged yet.",
                ConvergenceWarning,
                stacklevel=3,
            )
