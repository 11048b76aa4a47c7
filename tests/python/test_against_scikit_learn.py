"""The estimators are drop-in replacements: the same interface, and the same numbers from the same start."""

import copy
import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, neural_network
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import indwell

NAMES = ["MLPClassifier", "MLPRegressor"]


@pytest.mark.parametrize("name", NAMES)
def test_check_estimator(device, name):
    reason = "minibatches sample the rows"
    excused = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    estimator = getattr(indwell, name)(device=device)
    results = estimator_checks.check_estimator(estimator, expected_failed_checks=excused, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_have_the_same_names_order_and_defaults(name):
    def parameters(library):
        signature = inspect.signature(getattr(library, name))
        return [(each.name, each.default, each.kind) for each in signature.parameters.values()]

    theirs = parameters(neural_network)
    assert parameters(indwell)[: len(theirs)] == theirs


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_fitted_attributes(device, name, early_stopping, X, numbers):
    frame = pd.DataFrame(X, columns=list("abcde"))
    settings = {"max_iter": 5, "early_stopping": early_stopping}
    theirs = getattr(neural_network, name)(**settings).fit(frame, numbers)
    ours = getattr(indwell, name)(**settings, device=device).fit(frame, numbers)
    assert ours.device_.startswith(device)
    for attribute, expected in vars(theirs).items():
        if attribute.endswith("_"):
            assert (getattr(ours, attribute) is None) == (expected is None), attribute
    for attribute in ["n_iter_", "t_", "n_layers_", "n_outputs_", "n_features_in_", "out_activation_"]:
        assert getattr(ours, attribute) == getattr(theirs, attribute), attribute
    assert [each.shape for each in ours.coefs_] == [each.shape for each in theirs.coefs_]


def fit_both_from_one_start(name, device, X, y, sample_weight=None, **settings):
    settings = {"hidden_layer_sizes": (12, 7), "batch_size": 50, "shuffle": False, "alpha": 0.01} | settings
    theirs = getattr(neural_network, name)(**settings, random_state=0)
    start = copy.deepcopy(theirs).set_params(max_iter=1, learning_rate_init=1e-30, learning_rate="constant")
    start.fit(X.astype(float), y)
    ours = getattr(indwell, name)(**settings, device=device, warm_start=True)
    ours.coefs_, ours.intercepts_ = start.coefs_, start.intercepts_
    return ours.fit(X, y, sample_weight), theirs.fit(X.astype(float), y, sample_weight)


def assert_same_fit(ours, theirs, X):
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=2e-5)
    for mine, expected in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        np.testing.assert_allclose(mine, expected, atol=1e-5)
    method = "predict_proba" if hasattr(theirs, "predict_proba") else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=2e-5)
    assert ours.best_loss_ == pytest.approx(theirs.best_loss_, rel=2e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"momentum": 0},
        {"nesterovs_momentum": False},
        {"activation": "tanh"},
        {"activation": "logistic", "momentum": 0, "learning_rate": "invscaling", "power_t": 0.1},
    ],
    ids=str,
)
@pytest.mark.parametrize("task", ["values", "poisson", "binary", "multiclass", "multilabel"])
def test_sgd_trajectory(device, task, settings, X, values, numbers):
    name, y, extra = {
        "values": ("MLPRegressor", values.astype(float), {}),
        "poisson": ("MLPRegressor", numbers, {"loss": "poisson"}),
        "binary": ("MLPClassifier", values > 0, {}),
        "multiclass": ("MLPClassifier", numbers, {}),
        "multilabel": ("MLPClassifier", (X[:, :3] > 0).astype(int), {}),
    }[task]
    settings = settings | extra | {"solver": "sgd", "learning_rate_init": 0.01, "max_iter": 30, "tol": 0}
    ours, theirs = fit_both_from_one_start(name, device, X, y, **settings)
    assert_same_fit(ours, theirs, X)
    if name == "MLPClassifier":
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


def test_sample_weights_over_a_full_batch(device, X, numbers):
    weights = np.arange(len(X)) % 4
    settings = {"solver": "sgd", "learning_rate_init": 0.01, "max_iter": 30, "batch_size": len(X)}
    assert_same_fit(*fit_both_from_one_start("MLPClassifier", device, X, numbers, weights, **settings), X)


@pytest.mark.parametrize("schedule", ["constant", "adaptive"])
def test_stops_in_the_same_epoch(device, schedule, X, values):
    settings = {
        "solver": "sgd",
        "momentum": 0,
        "learning_rate_init": 0.02,
        "tol": 0.01,
        "n_iter_no_change": 3,
    }
    ours, theirs = fit_both_from_one_start(
        "MLPRegressor", device, X, values, learning_rate=schedule, **settings
    )
    assert ours.n_iter_ == theirs.n_iter_ < 200
    assert_same_fit(ours, theirs, X)


def test_defaults_score_as_well_on_digits(device):
    X, y = datasets.load_digits(return_X_y=True)
    ours, theirs = (
        cross_val_score(estimator, X / 16, y, cv=2).mean()
        for estimator in (
            indwell.MLPClassifier(max_iter=100, random_state=0, device=device),
            neural_network.MLPClassifier(max_iter=100, random_state=0),
        )
    )
    assert ours > theirs - 0.015


@pytest.mark.parametrize("workers", [1, 2])
def test_grid_search_over_a_pipeline(device, workers):
    wine = datasets.load_wine(as_frame=True)
    frame = wine.data.assign(strong=np.where(wine.data["alcohol"] > 13, "yes", "no"))
    preparation = make_column_transformer((OneHotEncoder(), ["strong"]), remainder=StandardScaler())
    pipeline = make_pipeline(preparation, indwell.MLPClassifier(random_state=0, device=device))
    grid = {"mlpclassifier__learning_rate_init": np.array([1e-9, 1e-2])}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, n_jobs=workers, error_score="raise")
    labels = wine.target_names[wine.target]
    search.fit(frame, labels)
    assert search.best_index_ == 1
    assert np.mean(search.predict(frame) == labels) > 0.98
