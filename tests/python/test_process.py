"""How the package behaves in a process: imports, threads, signals, forks and memory."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import indwell
from indwell import MLPRegressor

EXAMPLES = Path(__file__).parents[2] / "examples" / "python"


def test_info():
    info = indwell.info()
    assert info["version"] == indwell.__version__ == metadata.version("indwell")
    assert info["devices"][0] == "cpu"
    assert info["simd"]
    assert (info["gpu_problem"] is None) == (len(info["devices"]) > 1)


def test_scikit_learn_is_imported_only_for_the_estimators(run_python):
    script = "import sys, indwell; indwell.load; print({'sklearn', 'pandas', 'torch'} & {*sys.modules})"
    assert run_python("-c", script) == "set()\n"


def test_ctrl_c_ends_a_fit_and_leaves_the_last_one(ctrl_c, device, X, values):
    mlp = MLPRegressor(max_iter=2, device=device).fit(X, values)
    before = mlp.predict(X)
    mlp.set_params(max_iter=2**31 - 1, n_iter_no_change=np.inf)
    with ctrl_c():
        mlp.fit(X[:, :3], values)
    np.testing.assert_array_equal(mlp.predict(X), before)


def test_fits_in_several_threads(device, X, values):
    def predictions(seed):
        mlp = MLPRegressor(hidden_layer_sizes=(128, 128), max_iter=20, random_state=seed, device=device)
        return mlp.fit(X, values).predict(X)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(predictions, range(8))), list(map(predictions, range(8))))


def test_a_forked_child_can_fit(device, run_python):
    script = f"""
import multiprocessing, numpy as np, indwell
X = np.random.default_rng(0).normal(size=(2000, 32))
def loss(device):
    mlp = indwell.MLPRegressor(hidden_layer_sizes=256, max_iter=3, threads=2, random_state=0, device=device)
    return mlp.fit(X, X[:, 0]).loss_
first = loss({device!r})
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(np.allclose(pool.map(loss, ["auto", "cpu"]), first, rtol=1e-3))
"""
    assert run_python("-c", script) == "True\n"


def test_float32_data_is_not_copied(run_python):
    script = """
import resource, numpy as np, indwell
mlp = indwell.MLPClassifier(8, max_iter=1, device="cpu")
X = np.random.default_rng(0).random((200_000, 200), np.float32)
y = X[:, 0] > 0.5
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
mlp.fit(X, y).predict(X)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / X.nbytes)
"""
    assert float(run_python("-c", script)) < 0.25


@pytest.mark.parametrize("flag_type", [bool, "Int64"])
def test_a_long_frame_is_converted_once(flag_type):
    X = np.random.default_rng(0).random((200_000, 50), np.float32)
    X[:, 0] = X[:, 0].round()
    frame = pd.DataFrame(X.astype(float)).astype({0: flag_type})
    mlp = MLPRegressor(hidden_layer_sizes=2, max_iter=1, device="cpu")
    tracemalloc.start()
    mlp.fit(frame, X[:, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * X.nbytes
    np.testing.assert_array_equal(mlp.predict(frame), mlp.predict(X))


def test_example(run_python):
    assert float(run_python(EXAMPLES / "search_digits.py").split()[-1]) > 0.95
