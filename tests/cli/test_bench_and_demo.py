import json

import pandas as pd
import pytest


def test_the_demo_passes_its_checks(cli):
    report = json.loads(cli("demo", "--json"))
    assert report["passed"]
    assert len(report["checks"]) >= 3
    assert all(check["passed"] and check["time_ms"] > 0 for check in report["checks"])


def test_the_ladder_and_the_sweep_write_csv(cli):
    options = ["--rows", "100,300", "--epochs", 3, "-o", "ladder.csv", "--sweep", "sweep.csv", "--json"]
    report = json.loads(cli("bench", "train", *options))
    ladder, sweep = pd.read_csv("ladder.csv"), pd.read_csv("sweep.csv")
    assert list(ladder["loss"]) == pytest.approx([result["loss"] for result in report["ladder"]])
    assert {"sequential", "indwell"} <= set(ladder["implementation"])
    assert set(sweep["batch_size"]) == {64, 256, 1024}
    for _, rungs in pd.concat([ladder, sweep]).groupby(["rows", "batch_size"]):
        assert rungs["loss"].max() == pytest.approx(rungs["loss"].min(), rel=1e-4)


def test_the_benchmark_refuses_an_empty_job(cli):
    assert "at least one row and one epoch" in cli.refusal("bench", "--epochs", 0, "--json")
