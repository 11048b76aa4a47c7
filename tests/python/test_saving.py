"""Pickles, and the model files that Python and the command share."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import indwell
from indwell import MLPClassifier, MLPRegressor


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def frame(X):
    return pd.DataFrame(X, columns=["a", "b", "c", "d", "é f"])


def test_a_pickle_names_only_numpy_and_the_estimator(device, X, numbers):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add("numpy" if module.startswith("numpy") else f"{module}.{name}")
            return super().find_class(module, name)

    mlp = MLPClassifier(max_iter=3, random_state=0, device=device).fit(X, numbers)
    copy = Recorder(io.BytesIO(pickle.dumps(mlp))).load()
    assert named == {"numpy", "indwell.neural_network.MLPClassifier"}
    assert copy.partial_fit(X, numbers).loss_curve_ == mlp.partial_fit(X, numbers).loss_curve_


def test_a_pickle_predicts_where_there_is_no_gpu(device, X, values, tmp_path, run_python):
    mlp = MLPRegressor(max_iter=3, device=device).fit(X, values)
    expected = mlp.predict(X)
    (tmp_path / "pickle").write_bytes(pickle.dumps((mlp.set_params(device="cuda"), X)))
    script = """
import pickle, sys, pytest
mlp, X = pickle.load(open(sys.argv[1], "rb"))
with pytest.warns(UserWarning, match="The CPU predicts"):
    print(*mlp.predict(X))
"""
    printed = run_python("-c", script, tmp_path / "pickle", CUDA_VISIBLE_DEVICES="")
    np.testing.assert_allclose(np.float32(printed.split()), expected, atol=1e-5)


def test_a_pickle_from_version_0_1_still_works():
    mlp, X, y, probabilities = pickle.loads(Path(__file__).with_name("classifier-0.1.pickle").read_bytes())
    np.testing.assert_allclose(mlp.predict_proba(X), probabilities, atol=1e-6)
    assert mlp.partial_fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["pear", 'a "b", c', "é"]),
        np.array(["1", "02", "NA"], object),
        np.int16([5, -1, 300]),
        np.uint64([0, 1, 2**63 + 1]),
        np.float32([0, 1, -2]),
        np.array([True, False, True]),
    ],
    ids=str,
)
def test_a_saved_classifier_keeps_its_labels(device, labels, X, numbers, path):
    mlp = MLPClassifier(max_iter=20, device=device).fit(X, labels[numbers])
    mlp.save(path)
    model = indwell.load(path, device=device)
    np.testing.assert_array_equal(model.predict(X), mlp.predict(X), strict=True)
    np.testing.assert_array_equal(model.predict_proba(X), mlp.predict_proba(X), strict=True)
    np.testing.assert_array_equal(model.classes_, mlp.classes_, strict=True)


@pytest.mark.parametrize("task", ["one output", "two outputs", "poisson", "multilabel"])
def test_a_saved_estimator_predicts_the_same(device, task, frame, values, path):
    mlp, y = {
        "one output": (MLPRegressor(activation="gelu"), values),
        "two outputs": (MLPRegressor(fit_intercept=False), frame[["a", "b"]]),
        "poisson": (MLPRegressor("poisson", random_state=np.random.RandomState(0)), abs(values)),
        "multilabel": (MLPClassifier(), (frame > 0).astype(int)),
    }[task]
    frame = frame.astype(float).assign(c=frame["c"] > 0, d=frame["d"].astype(float) / 7 + 1000)
    expected = mlp.set_params(max_iter=np.int64(5), device=device).fit(frame, y).predict(frame)
    mlp.save(path)
    model = indwell.load(path, device=device)
    assert model.parameters["max_iter"] == 5
    reordered = frame[frame.columns[::-1]].assign(note="unused")
    for form in [frame, reordered, dict(frame), frame.to_numpy(float), frame.to_numpy(float).tolist()]:
        np.testing.assert_array_equal(model.predict(form), expected, strict=True)
    with pytest.raises(ValueError, match="é f"):
        model.predict(frame.drop(columns="é f"))


def test_the_command_opens_an_estimators_file(command, frame, numbers, path, tmp_path):
    mlp = MLPClassifier(max_iter=20, random_state=0).fit(frame, np.array(["x", "y, z", "7"])[numbers])
    mlp.save(path)
    frame[frame.columns[::-1]].to_csv(tmp_path / "new.csv", index=False)
    printed = pd.read_csv(io.StringIO(command("predict", path, tmp_path / "new.csv")), dtype=str)
    assert list(printed["prediction"]) == list(mlp.predict(frame))


@pytest.mark.parametrize("target", ["price", "grade", "sold"])
def test_python_opens_the_commands_file(command, target, X, values, numbers, path, tmp_path):
    table = pd.DataFrame(
        {
            "size": np.where(X[:, 3] > 1, np.nan, X[:, 0]),
            "stamp": 1.7e9 + np.arange(len(X)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)) % 50, "D"),
            "colour": np.array(["red", None, "dark blue"])[numbers],
            "new": X[:, 1] > 0,
            target: {"price": 1e5 + 1e4 * values, "grade": numbers + 3, "sold": values > 0}[target],
        }
    )
    file = tmp_path / "table.csv"
    table.to_csv(file, index=False)
    command("fit", "mlp", file, "--task", "regress" if target == "price" else "classify", "-o", path)
    expected = pd.read_csv(io.StringIO(command("predict", path, file)))["prediction"].to_numpy()

    model = pickle.loads(pickle.dumps(indwell.load(path)))
    features = table.drop(columns=target)
    forms = [file, str(file), table, pd.read_csv(file), features.convert_dtypes(), features.to_numpy()]
    for form in [*forms, table[table.columns[::-1]]]:
        assert model.predict(form).dtype == expected.dtype
        np.testing.assert_allclose(model.predict(form), expected, rtol=1e-5)
    with pytest.warns(UserWarning, match="colour"):
        model.predict(table.assign(colour="green"))

    model.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == path.read_bytes()


def test_columns_are_read_as_the_model_knew_them(command, X, numbers, path, tmp_path):
    table = pd.DataFrame({"code": np.array([7, 123456789, 123456790])[numbers], "flag": (X[:, 0] > 0) * 1})
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)) % 50, "D")
    table.assign(y=numbers + X[:, 0]).to_csv(tmp_path / "table.csv", index=False)
    command("fit", "mlp", tmp_path / "table.csv", "--categorical", "code", "-o", path)
    model = indwell.load(path)
    given = table.assign(flag=table.flag == 1, unused=np.inf)
    for form in [given, given.astype(object)]:
        np.testing.assert_allclose(model.predict(form), model.predict(tmp_path / "table.csv"), atol=1e-5)
    with pytest.raises(ValueError, match="not a date"):
        model.predict(table.assign(day=20240101))


def test_bad_files_are_refused(X, values, path):
    with pytest.raises(NotFittedError):
        MLPRegressor().save(path)
    with pytest.raises(FileNotFoundError):
        indwell.load(path)
    MLPRegressor(max_iter=1).fit(X, values).save(path)
    with pytest.raises(ValueError, match="probabilities"):
        indwell.load(path).predict_proba(X)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match=path.name):
        indwell.load(path)
