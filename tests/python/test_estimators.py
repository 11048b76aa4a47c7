"""What the estimators add to scikit-learn's, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import indwell
from indwell import MLPClassifier, MLPRegressor


@pytest.mark.parametrize(
    "labels",
    [["pear", "apple", "fig"], np.array(["b", "é", "a"], object), [7, -1, 2**40], np.float32([3, 1, 2])],
    ids=str,
)
def test_labels_come_back_as_given(device, labels, X, numbers):
    y = np.asarray(labels)[numbers]
    mlp = MLPClassifier(learning_rate_init=0.01, random_state=0, device=device).fit(X, y)
    np.testing.assert_array_equal(mlp.predict(X), y, strict=True)
    np.testing.assert_array_equal(mlp.classes_[mlp.predict_proba(X).argmax(1)], y)


@pytest.mark.parametrize("dtype", ["category", "string", "object"])
def test_pandas_labels(dtype, X, numbers):
    y = pd.Series(np.array(["x", "y", "z"])[numbers], dtype=dtype)
    assert MLPClassifier(learning_rate_init=0.01, random_state=0).fit(X, y).score(X, y) == 1


def test_one_class(X):
    assert set(MLPClassifier(max_iter=1).fit(X, ["only"] * len(X)).predict(X)) == {"only"}


def test_every_form_of_the_same_data_gives_the_same_bits(device, X, values):
    def predictions(form):
        return MLPRegressor(max_iter=5, random_state=3, device=device).fit(form(X), values).predict(form(X))

    expected = predictions(np.asarray)
    for form in [np.float64, np.asfortranarray, np.ndarray.tolist, pd.DataFrame, sparse.csc_array]:
        np.testing.assert_array_equal(predictions(form), expected)


def test_seeds(X, values):
    def curve(seed):
        return MLPRegressor(max_iter=3, batch_size=16, random_state=seed).fit(X, values).loss_curve_

    assert curve(1) == curve(np.int64(1)) != curve(2)
    assert curve(np.random.RandomState(5)) == curve(np.random.RandomState(5))
    assert curve(None) != curve(None)


def test_changes_to_the_weights_take_effect(device, X, values):
    mlp = MLPRegressor(hidden_layer_sizes=4, max_iter=2, device=device).fit(X, values)
    mlp.coefs_[0] *= 2
    mlp.coefs_[1] = [[1], [2], [3], [4]]
    mlp.intercepts_ = [np.ones(4), np.array([-5.0])]
    expected = np.maximum(X @ mlp.coefs_[0] + 1, 0) @ [1, 2, 3, 4] - 5
    np.testing.assert_allclose(mlp.predict(X), expected, atol=1e-5)

    mlp.coefs_[1] = np.ones((3, 1))
    with pytest.raises(ValueError, match=r"coefs_\[1\] is 3 x 1"):
        mlp.predict(X)


def test_warm_start_goes_on_from_the_last_fit(device, X, numbers):
    settings = {"solver": "sgd", "momentum": 0, "shuffle": False, "random_state": 0, "device": device}
    whole = MLPClassifier(**settings, max_iter=6).fit(X, numbers)
    halves = MLPClassifier(**settings, max_iter=3, warm_start=True).fit(X, numbers).fit(X, numbers)
    assert halves.loss_curve_ == pytest.approx(whole.loss_curve_, rel=1e-6)
    assert halves.t_ == whole.t_ == 6 * len(X)

    with pytest.raises(ValueError, match="same classes"):
        halves.fit(X, numbers + 1)
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        halves.set_params(hidden_layer_sizes=(5,)).fit(X, numbers)


def test_partial_fit_goes_on_from_fit(device, X, values):
    settings = {"batch_size": 32, "random_state": 0, "device": device}
    whole = MLPRegressor(**settings, max_iter=4).fit(X, values)
    resumed = MLPRegressor(**settings, max_iter=3).fit(X, values).partial_fit(X, values)
    np.testing.assert_allclose(resumed.coefs_[0], whole.coefs_[0], atol=1e-6)
    assert resumed.t_ == whole.t_


def test_partial_fit_with_a_few_classes_at_a_time(device, X, numbers):
    y = np.array(["a", "b", "c"])[numbers]
    mlp = MLPClassifier(learning_rate_init=0.01, random_state=0, device=device)
    with pytest.raises(ValueError, match="classes must be passed"):
        mlp.partial_fit(X, y)
    for left_out in "abc" * 40:
        mlp.partial_fit(X[y != left_out], y[y != left_out], classes=["c", "b", "a"])
    assert mlp.score(X, y) > 0.95
    with pytest.raises(ValueError, match="not in classes_"):
        mlp.partial_fit(X[:1], ["d"])


def test_early_stopping(device, X, numbers):
    mlp = MLPClassifier(early_stopping=True, validation_fraction=0.25, random_state=0, device=device)
    mlp.set_params(learning_rate_init=0.02).fit(X, numbers)
    assert len(mlp.validation_scores_) == mlp.n_iter_ < 200
    assert mlp.best_validation_score_ == max(mlp.validation_scores_) > 0.8


def test_without_biases(device, X, values):
    mlp = MLPRegressor(fit_intercept=False, max_iter=5, device=device).fit(X, values + 3)
    assert not np.concatenate(mlp.intercepts_).any()


@pytest.mark.parametrize(("init", "variance"), [("he", 2 / 5), ("glorot", 2 / 2005)])
def test_initial_variance(init, variance, X, values):
    mlp = MLPRegressor(
        hidden_layer_sizes=2000, init=init, learning_rate_init=1e-12, max_iter=1, random_state=0
    )
    assert mlp.fit(X, values).coefs_[0].var() == pytest.approx(variance, rel=0.05)


def test_warns_only_if_it_runs_out_of_epochs(X, values, recwarn):
    MLPRegressor(tol=1).fit(X, values).partial_fit(X, values)
    assert not recwarn
    with pytest.warns(ConvergenceWarning, match=r"Maximum iterations \(2\)") as caught:
        MLPRegressor(max_iter=2).fit(X, values)
    assert caught[0].filename == __file__


def test_verbose(X, values, capsys):
    mlp = MLPRegressor(max_iter=3, verbose=True, device="cpu").fit(X, values)
    assert capsys.readouterr().out.splitlines()[-1] == f"Iteration 3, loss = {mlp.loss_:.8f}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("solver", "lbfgs"),
        ("solver", "Adam"),
        ("activation", None),
        ("hidden_layer_sizes", (4, 0)),
        ("hidden_layer_sizes", (2.5,)),
        ("batch_size", 0),
        ("max_iter", 2**40),
        ("alpha", np.nan),
        ("learning_rate", 0.01),
        ("learning_rate_init", 0),
        ("beta_2", 1),
        ("n_iter_no_change", 2.5),
        ("shuffle", "no"),
        ("loss", "huber"),
        ("threads", 0),
        ("device", "gpu"),
    ],
)
def test_a_bad_parameter_is_named(name, value, X, values):
    with pytest.raises(ValueError, match=name):
        MLPRegressor(**{name: value}).fit(X, values)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (np.where(X > 2, np.nan, X), y), "NaN"),
        (lambda X, y: (X, np.where(y > 1, np.inf, y)), "inf"),
        (lambda X, y: (X, y[1:]), "119"),
        (lambda X, y: (X, y, -np.ones(len(y))), "weights"),
        (lambda X, y: (X[:, :2] * 1e30, y), "diverged"),
    ],
)
def test_a_failed_fit_leaves_the_last_one(device, spoil, message, X, values):
    mlp = MLPRegressor(max_iter=3, device=device).fit(X, values)
    before = mlp.predict(X)
    with pytest.raises(ValueError, match=message):
        mlp.fit(*spoil(X, values))
    np.testing.assert_array_equal(mlp.predict(X), before)


def test_an_absent_gpu_is_refused(X, values):
    absent = f"cuda:{len(indwell.info()['gpus'])}"
    with pytest.raises(RuntimeError, match=f"cannot use {absent}"):
        MLPRegressor(device=absent).fit(X, values)


def test_an_array_with_only_dlpack(X, values):
    class Bare:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    mlp = MLPRegressor(max_iter=2, random_state=0)
    expected = mlp.fit(X, values).predict(X)
    np.testing.assert_array_equal(mlp.fit(Bare(X), Bare(values)).predict(Bare(X)), expected)


@pytest.mark.parametrize("labels", [[0, 1, 2], [3, 7, 100], [-1, 0, 5], [2, 1, 10**12]])
def test_integer_labels_with_gaps(X, numbers, labels):
    y = np.array(labels)[numbers]
    mlp = indwell.MLPClassifier(learning_rate_init=0.05, random_state=0).fit(X, y)
    np.testing.assert_array_equal(mlp.classes_, sorted(labels))
    assert mlp.classes_.dtype == y.dtype
    assert mlp.score(X, y) > 0.95
