"""PyTorch, CuPy and JAX arrays, on the CPU and on a GPU."""

import numpy as np
import pytest

import indwell
from indwell import MLPClassifier, MLPRegressor
from indwell._arrays import on_host

gpu_problem = indwell.info()["gpu_problem"]
needs_gpu = pytest.mark.skipif(gpu_problem is not None, reason=f"no GPU: {gpu_problem}")


def assert_beside(answer, features, expected):
    assert type(answer) is type(features)
    assert answer.device == features.device
    np.testing.assert_array_equal(on_host(answer), expected)


def test_regressor(convert, device, X, values):
    weights = np.float32(np.arange(len(X)) % 3)
    expected = MLPRegressor(max_iter=5, random_state=0, device=device).fit(X, values, weights)
    features = convert(X)
    for y, sample_weight in [(convert(values), convert(weights)), (values, weights)]:
        mlp = MLPRegressor(max_iter=5, random_state=0).fit(features, y, sample_weight)
        assert mlp.device_ == expected.device_
        assert_beside(mlp.predict(features), features, expected.predict(X))
        assert mlp.score(features, y) == expected.score(X, values)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_classifier(convert, device, task, X, numbers, tmp_path):
    y = {"binary": numbers % 2, "multiclass": numbers * 10 - 3, "multilabel": (X > 0).astype(int)}[task]
    expected = MLPClassifier(max_iter=5, random_state=0, device=device).fit(X, y)
    features = convert(X)
    mlp = MLPClassifier(max_iter=5, random_state=0).fit(features, convert(y))
    mlp.save(tmp_path / "model")
    for model in [mlp, indwell.load(tmp_path / "model")]:
        assert_beside(model.predict(features), features, expected.predict(X))
        assert on_host(model.predict_proba(features)) == pytest.approx(expected.predict_proba(X), abs=1e-7)
    assert mlp.predict_log_proba(features).device == mlp.predict_proba(features).device == features.device


def test_text_labels_come_back_in_numpy(convert, X, numbers):
    y = np.array(["a", "b", "c"])[numbers]
    mlp = MLPClassifier(learning_rate_init=0.01, random_state=0).fit(convert(X), y)
    np.testing.assert_array_equal(mlp.predict(convert(X)), y, strict=True)


def test_large_labels_keep_their_value(convert, X, numbers):
    y = numbers + 2**40
    mlp = MLPClassifier(learning_rate_init=0.01, random_state=0).fit(X, y)
    np.testing.assert_array_equal(on_host(mlp.predict(convert(X))), y)


def test_other_layouts_and_types(convert, device, X, values):
    X = X.round()
    mlp = MLPRegressor(max_iter=2, device=device).fit(X, values)
    for features in [convert(X.T.copy()).T, convert(X.astype(float)), convert(X.astype(np.int16))]:
        assert_beside(mlp.predict(features), features, mlp.predict(X))
    assert_beside(mlp.predict(convert(X)[3::2]), features, mlp.predict(X[3::2]))
    assert_beside(mlp.predict(convert(X)[1:]), features, mlp.predict(X[1:]))


def test_bad_arrays_are_refused(convert, X, values):
    mlp = MLPRegressor(max_iter=1).fit(X, values)
    for bad, message in [(X[0], "2D"), (X[:, :2], "2 features"), (X * np.nan, "NaN"), (X * 1j, "real")]:
        with pytest.raises(ValueError, match=message):
            mlp.predict(convert(bad))


def test_tensors_that_need_gradients(device, X, values):
    torch = pytest.importorskip("torch")
    features = torch.tensor(X, device=device, requires_grad=True)
    mlp = MLPRegressor(max_iter=1).fit(features, features[:, 0].bfloat16())
    assert not mlp.predict(features).requires_grad


@needs_gpu
def test_pytorch_stream_orders_the_input(X, values):
    torch = pytest.importorskip("torch")
    mlp = MLPRegressor(max_iter=5, random_state=0, device="cuda").fit(X, values)
    expected = mlp.predict(X)
    source, features = torch.tensor(X, device="cuda"), torch.empty(X.shape, device="cuda")

    def late():
        features.fill_(torch.nan)
        torch.cuda._sleep(200_000_000)
        return features.copy_(source)

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_beside(mlp.predict(late()), features, expected)
        np.testing.assert_array_equal(mlp.fit(late(), values).predict(X), expected)


@needs_gpu
def test_cupy_stream_orders_the_input(X, values):
    cupy = pytest.importorskip("cupy")
    mlp = MLPRegressor(max_iter=5, device="cuda").fit(X, values)
    slow_copy = cupy.ElementwiseKernel(
        "float32 x", "float32 y", "for (long long t = clock64(); clock64() - t < 200000000;) {} y = x"
    )
    source, features = cupy.asarray(X), cupy.full(X.shape, np.nan, np.float32)
    expected = mlp.predict(X)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        assert_beside(mlp.predict(slow_copy(source, features)), features, expected)


@needs_gpu
def test_a_gpu_tensor_is_not_copied():
    torch = pytest.importorskip("torch")
    features = torch.randn(500_000, 32, device="cuda")
    y = features[:, 0].clone()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    MLPRegressor(max_iter=1).fit(features, y).predict(features)
    assert torch.cuda.max_memory_allocated() == before


@needs_gpu
def test_the_cpu_answers_a_gpu_tensor_on_its_gpu(X, values):
    features = pytest.importorskip("torch").tensor(X, device="cuda")
    mlp = MLPRegressor(max_iter=2, device="cpu").fit(features, values)
    assert mlp.device_ == "cpu"
    assert_beside(mlp.predict(features), features, mlp.predict(X))
