"""Checks a multilayer perceptron's parameters, and translates them from scikit-learn's names."""

import math
from typing import Any

import numpy as np

from indwell import _core
from indwell._core import Activation, Initializer, Loss, Optimizer, Schedule
from indwell._rules import AMOUNT, COUNT, FLAG, MOST, POSITIVE, SHARE, Rule, check, count_or, number, one_of

ACTIVATIONS = {"logistic": Activation.sigmoid, **Activation.__members__}
INITIALIZERS = Initializer.__members__
REGRESSION_LOSSES = {"squared_error": Loss.squared_error, "poisson": Loss.poisson}
OUTPUT_ACTIVATIONS = {
    Loss.squared_error: "identity",
    Loss.poisson: "exp",
    Loss.binary_cross_entropy: "logistic",
    Loss.softmax_cross_entropy: "softmax",
}
_SOLVERS = {name: Optimizer[name] for name in ("sgd", "adam", "adamw", "nadam", "rmsprop")}
_SCHEDULES = {
    "constant": Schedule.constant,
    "invscaling": Schedule.inverse_scaling,
    "adaptive": Schedule.adaptive,
    "cosine": Schedule.cosine,
    "sgdr": Schedule.warm_restarts,
}

# The parameters that the core takes as they are, each with its name there.
_PASSED_ON = {
    "alpha": ("l2", AMOUNT),
    "beta_1": ("beta1", SHARE),
    "beta_2": ("beta2", SHARE),
    "epsilon": ("epsilon", POSITIVE),
    "learning_rate_init": ("learning_rate", POSITIVE),
    "max_iter": ("epochs", COUNT),
    "min_learning_rate": ("min_learning_rate", AMOUNT),
    "momentum": ("momentum", number("from 0 to 1", lambda value: 0 <= value <= 1)),
    "power_t": ("decay_power", AMOUNT),
    "restart_growth": ("restart_growth", COUNT),
    "restart_period": ("restart_period", COUNT),
    "rms_decay": ("rms_decay", SHARE),
    "tol": ("tolerance", AMOUNT),
    "weight_decay": ("weight_decay", AMOUNT),
}
_RULES = {name: rule for name, (_, rule) in _PASSED_ON.items()} | {
    "activation": one_of(ACTIVATIONS),
    "batch_size": count_or("auto"),
    "early_stopping": FLAG,
    "fit_intercept": FLAG,
    "hidden_layer_sizes": Rule(
        "a sequence of positive integers", lambda sizes: all(map(COUNT.allows, hidden_widths(sizes)))
    ),
    "init": one_of(INITIALIZERS),
    "learning_rate": one_of(_SCHEDULES),
    "n_iter_no_change": count_or(math.inf),
    "nesterovs_momentum": FLAG,
    "shuffle": FLAG,
    "solver": one_of(_SOLVERS),
    "validation_fraction": SHARE,
    "warm_start": FLAG,
}


def hidden_widths(sizes: Any) -> list[int]:
    return list(sizes) if np.iterable(sizes) else [sizes]


def _optimizer(mlp: Any) -> Optimizer:
    if mlp.solver != "sgd" or mlp.momentum == 0:
        return _SOLVERS[mlp.solver]
    return Optimizer.nesterov if mlp.nesterovs_momentum else Optimizer.momentum


def training_options(mlp: Any) -> _core.TrainingOptions:
    """Give everything but the seed."""
    if mlp.solver == "lbfgs":
        raise ValueError("solver='lbfgs' is not supported; use 'adam', with a larger max_iter on small data.")
    for name, rule in _RULES.items():
        check(name, getattr(mlp, name), rule)

    options = _core.TrainingOptions()
    for name, (field, _) in _PASSED_ON.items():
        setattr(options, field, getattr(mlp, name))
    options.batch_size = 200 if mlp.batch_size == "auto" else mlp.batch_size
    options.shuffle = bool(mlp.shuffle)
    options.optimizer = _optimizer(mlp)
    options.patience = min(mlp.n_iter_no_change, MOST)
    # scikit-learn applies its two schedules to SGD alone.
    if mlp.solver == "sgd" or mlp.learning_rate not in ("invscaling", "adaptive"):
        options.schedule = _SCHEDULES[mlp.learning_rate]
    if mlp.early_stopping:
        check("validation_fraction", mlp.validation_fraction, POSITIVE)
        options.validation_fraction = mlp.validation_fraction
    return options
