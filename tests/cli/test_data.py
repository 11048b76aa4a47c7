import numpy as np
import pandas as pd
import pytest


def generate(cli, *arguments):
    cli("data", *arguments, "-o", "set.npy")
    table = np.load("set.npy")
    return table[:, :-1], table[:, -1]


def test_convex(cli):
    x, y = generate(cli, "convex")
    assert x.shape == (25_600, 32)
    assert (x.min(), x.max(), x.var()) == pytest.approx((-1, 1, 1 / 3), abs=0.01)
    assert (y - (x**2).sum(axis=1)).std() == pytest.approx(0.1, rel=0.03)


def test_linear(cli):
    x, y = generate(cli, "linear", "--features", 5, "--noise", 0.5)
    assert (y - x @ np.linalg.lstsq(x, y)[0]).std() == pytest.approx(0.5, rel=0.03)


def test_clusters(cli):
    x, y = generate(cli, "clusters", "--features", 200, "--rows", 2000)
    assert np.std([x[y == k].mean(axis=0) for k in range(4)]) == pytest.approx(2, rel=0.1)
    assert x[y == 3].std(axis=0).mean() == pytest.approx(0.8, rel=0.03)


def test_text_holds_the_same_numbers(cli):
    x, y = generate(cli, "convex", "--rows", 100, "--seed", 3)
    cli("data", "convex", "--rows", 100, "--seed", 3, "-o", "set.csv")
    np.testing.assert_array_equal(pd.read_csv("set.csv").to_numpy(np.float32), np.c_[x, y])


def test_a_plate_is_cold_but_for_a_spot_in_the_middle(cli):
    cli("data", "plate", "--shape", "21x50x70", "-o", "plate.npy")
    plate = np.load("plate.npy")
    z, y, x = np.ogrid[-10:11, -24.5:25, -34.5:35]
    assert plate.dtype == np.float32
    np.testing.assert_array_equal(plate, 100 * ((z / 21) ** 2 + (y / 50) ** 2 + (x / 70) ** 2 <= 1 / 16))
    assert "-o plate.npy" in cli.refusal("data", "plate")
