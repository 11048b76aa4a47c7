"""indwell.matmul on NumPy arrays and other host data, against float64."""

import inspect
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from products import SHAPES, assert_product, normal, random_shapes, scattered

from indwell import matmul


@pytest.mark.parametrize(("left", "right"), SHAPES, ids=str)
def test_shapes_follow_numpy(device, left, right):
    a, b = normal(left), normal(right, seed=1)
    product = matmul(a, b, device=device)
    assert type(product) is type(a @ b)
    assert_product(product, a, b)


@pytest.mark.parametrize("seed", range(4))
def test_any_strides_and_batches(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        a, b = (scattered(rng, shape, may_repeat=True) for shape in random_shapes(rng))
        a.flags.writeable = b.flags.writeable = False
        assert_product(matmul(a, b, device=device), a, b)

        out = scattered(rng, np.shape(a @ b))
        before, total = out.copy(), np.isnan(out.base).sum()
        alpha, beta = rng.choice([0, 1, -0.5, 3], 2)
        assert matmul(a, b, out, alpha=alpha, beta=beta, device=device) is out
        assert_product(out, a, b, alpha=alpha, added=beta * before)
        assert np.isnan(out.base).sum() == total, "the gaps in out were written to"


def test_out_is_not_read_without_beta(device):
    a, out = normal((9, 9)), np.full((9, 9), np.nan, np.float32)
    assert_product(matmul(a, a, out, device=device), a, a)


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x[0, 0], x[0, 1], x[0, 0]),
        lambda x: (x, x, x),
        lambda x: (x[0, 0], x, x),
        lambda x: (x[:, :1], x[:1], x),
        lambda x: (x[::-1, :2], x[:, 1:].swapaxes(-1, -2), x[:, :2]),
    ],
)
def test_out_may_be_an_input(device, views):
    x = normal((3, 3, 40, 40))
    a, b, before = views(x.copy())
    assert_product(matmul(*views(x), beta=2, device=device), a, b, added=2 * before)


def test_packed_records_are_copied():
    records = np.zeros((3, 5, 5), [("flag", "u1"), ("value", "f4")])
    a, b, out = records["value"]
    a[...], b[...], out[...] = normal((3, 5, 5))
    before = out.copy()
    assert matmul(a, b, out, beta=1) is out
    assert_product(out, a, b, added=before)
    assert not records["flag"].any()
    shifted = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1).reshape(5, 5)
    assert_product(matmul(shifted, b), a, b)


def test_float32_is_not_copied(tmp_path):
    big = np.memmap(tmp_path / "values", np.float32, "w+", shape=(1000, 1000))
    views = [big, np.asarray(big).T[::-1], np.broadcast_to(big[0], big.shape)]
    vector = np.ones(1000)
    tracemalloc.start()
    for view in views:
        matmul(view, vector)
    matmul(vector[:, None], vector[None], big)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < big.nbytes / 10
    assert (big == 1).all()


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda x, kind=kind: x.astype(kind) for kind in ["?", "u1", "i8", "f2", "f8", ">f4", "g", "O"]),
        np.ndarray.tolist,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype({0: bool, 1: "Int64", 2: float}),
        lambda x: [[Decimal(int(value)) for value in row] for row in x],
    ],
)
def test_real_data_is_converted(convert):
    a, b = np.array([[1, 0, 1], [0, 1, 1]]), np.array([[1, 1, 0], [0, 1, 0], [1, 1, 1]])
    np.testing.assert_array_equal(matmul(convert(a), convert(b)), np.float32(a @ b), strict=True)


def test_infinities_and_nan_pass_through(device):
    a = np.array([[np.inf, 1], [np.nan, 1], [1e-60, 1]])
    product = matmul(a, [[1, 0], [2, 3]], device=device)
    np.testing.assert_array_equal(product, [[np.inf, np.nan], [np.nan, np.nan], [2, 3]])


@pytest.mark.parametrize(("precision", "bits"), [("float32", 24), ("tf32", 11), ("bfloat16", 8)])
def test_precision(device, precision, bits):
    a, b = normal((2, 600, 600))
    exact = np.float64(a) @ np.float64(b)
    error = matmul(a, b, precision=precision, device=device) - exact
    assert np.linalg.norm(error) < (1e-6 + 2.0 ** (1 - bits)) * np.linalg.norm(exact)


SQUARE = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"b": np.ones((3, 2), "f4")}, r"\(2, 2\) and \(3, 2\): a has 2 columns and b has 3 rows"),
        ({"b": [1, 2, 3]}, r"\(2, 2\) and \(3,\)"),
        ({"a": np.ones((3, 2, 2)), "b": np.ones((4, 2, 2))}, "batch extents 3 and 4"),
        ({"a": 2.0}, "scalar"),
        ({"a": None}, "a holds NoneType"),
        ({"a": SQUARE * 1j}, "a holds complex64"),
        ({"b": [["1", "2"], ["3", "4"]]}, "b holds str"),
        ({"b": SQUARE.astype("m8[s]")}, "b holds timedelta"),
        ({"a": pd.DataFrame({"x": [1, None], "y": [1, 2]}, dtype="Int64").astype(object)}, "a holds NAType"),
        ({"a": pd.DataFrame({"x": ["1", "2"], "y": [1, 2]})}, "a holds str"),
        ({"a": np.ma.masked_array(SQUARE)}, "a is a masked"),
        ({"b": scipy.sparse.csr_array(SQUARE)}, "b is a sparse"),
        ({"a": np.full((2, 2), 1e39)}, "a holds a value beyond float32"),
        ({"b": [10**400, 1]}, "b holds a value beyond float32"),
        ({"out": np.ones((2, 2))}, "out must be a float32 array"),
        ({"out": SQUARE.tolist()}, "out must be a float32 array"),
        ({"out": np.ma.masked_array(SQUARE)}, "out is a masked"),
        ({"out": np.ones((1, 2, 2), "f4")}, r"out has shape \(1, 2, 2\).*\(2, 2\)"),
        ({"out": np.frombuffer(bytes(16), "f4").reshape(2, 2)}, "read-only"),
        ({"out": np.frombuffer(bytes(17), "f4", offset=1).reshape(2, 2)}, "read-only"),
        ({"out": np.lib.stride_tricks.as_strided(SQUARE, strides=(0, 4))}, "overlap"),
        ({"beta": 1}, "pass out"),
        ({"alpha": "2"}, "'alpha'"),
        ({"alpha": 1e39}, "'alpha'"),
        ({"alpha": 10**400}, "'alpha'"),
        ({"beta": np.complex64(1j)}, "'beta'"),
        ({"precision": "half"}, "'precision'"),
        ({"precision": None}, "'precision'"),
        ({"device": "gpu"}, "not a device"),
        ({"threads": 0}, "'threads'"),
        ({"threads": 1.5}, "'threads'"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        matmul(**{"a": SQUARE, "b": SQUARE} | change)
    assert (SQUARE == 1).all()


def test_a_missing_gpu_is_an_error():
    with pytest.raises(RuntimeError, match="cannot use cuda:99"):
        matmul(SQUARE, SQUARE, device="cuda:99")


def test_it_is_an_ordinary_function():
    assert pickle.loads(pickle.dumps(matmul)) is matmul
    assert list(inspect.signature(matmul).parameters)[:3] == ["a", "b", "out"]


def test_no_heavy_library_is_imported(run_python):
    script = """
import sys, indwell
print(indwell.matmul([1, 2], [3, 4]), {"sklearn", "scipy", "pandas", "torch", "jax", "cupy"} & {*sys.modules})
"""
    assert run_python("-c", script) == "11.0 set()\n"


def test_calls_in_several_threads(device):
    stack = normal((8, 200, 200))
    with ThreadPoolExecutor(4) as pool:
        products = list(pool.map(lambda a: matmul(a, a, device=device, threads=np.int64(2)), stack))
    assert_product(np.stack(products), stack, stack)


@pytest.mark.parametrize(
    ("left", "right"),
    [((20_000, 10_000), (10_000, 2000)), ((3000, 1, 1, 10_000), (3000, 10_000, 1))],
    ids=["one product", "many batches"],
)
def test_ctrl_c_ends_a_long_product(ctrl_c, left, right):
    a, b = (np.broadcast_to(np.ones(shape[:-1], np.float32)[..., None], shape) for shape in (left, right))
    out = np.zeros((*np.broadcast_shapes(left[:-2], right[:-2]), left[-2], right[-1]), np.float32)
    with ctrl_c():
        matmul(a, b, out, device="cpu", threads=1)
    assert out.min() < 10_000, "the product was finished"
