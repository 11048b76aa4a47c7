import json

import pandas as pd
import pytest


def test_the_demo_passes_its_checks(cli):
    report = json.loads(cli("demo", "--json"))
    assert report["passed"]
    assert len(report["checks"]) >= 6
    assert any("stencil" in check["workload"] for check in report["checks"])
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


def test_the_matmul_ladder_is_verified_and_written_as_csv(cli):
    report = json.loads(cli("bench", "matmul", "--shapes", "33X70x9, 40", "-o", "ladder.csv", "--json"))
    ladder = pd.read_csv("ladder.csv")
    assert list(ladder["time_ms"]) == pytest.approx([result["time_ms"] for result in report["ladder"]])
    assert set(zip(ladder["m"], ladder["k"], ladder["n"], strict=True)) == {(33, 70, 9), (40, 40, 40)}
    assert ladder["agrees"].all()
    assert ladder["error"].between(1e-9, 1e-6).all()
    assert {"sequential", "indwell"} <= {mean["implementation"] for mean in report["small_shapes"]}
    for mean in report["small_shapes"]:
        rung = ladder[
            (ladder["implementation"] == mean["implementation"]) & (ladder["device"] == mean["device"])
        ]
        assert mean["time_ms"] == pytest.approx(rung["time_ms"].prod() ** 0.5, rel=0.01)


def test_the_decoding_ladder_is_checked_and_labelled_random(cli):
    options = ["--models", "32x44x2x4x2x300", "--weights", "F32, int8", "--tokens", 20]
    assert "random weights" in cli("bench", "llm", *options, "-o", "ladder.csv").splitlines()[0]
    ladder = pd.read_csv("ladder.csv")
    assert ladder["agrees"].all()
    assert set(ladder["values"]) == {"random"}
    assert set(ladder["weights"]) == {"float32", "int8"}
    rows = ladder.query("implementation == 'indwell' and device == 'cpu' and weights == 'float32'")
    rows = rows.set_index("job")
    assert rows["tokens"].to_dict() == {
        "greedy": 20,
        "sampled": 20,
        "position-100": 64,
        "position-1000": 64,
        "prompt": 512,
    }
    times = rows["us_per_token"]
    assert rows["time_ratio"]["sampled"] == pytest.approx(times["sampled"] / times["greedy"])
    assert rows["time_ratio"]["position-1000"] == pytest.approx(
        times["position-1000"] / times["position-100"]
    )
    weights, cache = 2 * 32 * (32 + 16 + 16 + 32 + 3 * 44) + 300 * 32, 2 * 2 * 16 * 10.5
    assert 1e3 * rows["gb_per_second"]["greedy"] * times["greedy"] == pytest.approx(4 * (weights + cache))


def test_the_stencil_ladder_is_verified_and_names_what_it_skips(cli, device):
    options = ["--nx", 37, "--ny", 11, "--nz", 5, "--steps", 6, "--device", device]
    report = json.loads(cli("bench", "stencil", *options, "-o", "ladder.csv", "--json"))
    ladder = pd.read_csv("ladder.csv")
    textbook = {"cpu": ["sequential"], "cuda": ["naive", "shared", "coarsened", "register"]}[device]
    assert list(ladder["implementation"]) == [*textbook, "tuned", "tuned"]
    assert ("naive" in "".join(report["skipped"])) == (device == "cpu")
    assert ladder["agrees"].all()
    assert ladder["error"].between(1e-9, 1e-6).all()
    last = report["ladder"][-1]
    gcells = 37 * 11 * 5 * 6 / last["time_ms"] / 1e6
    rates = [last[key] for key in ("gcells_per_second", "gflops", "gb_per_second")]
    assert rates == pytest.approx([gcells, 13 * gcells, 8 * gcells])
    assert cli("bench", "stencil", *options, "--mode", "Tuned").count("PASS") == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("matmul --epochs 3", "--epochs is an option of `indwell bench train`"),
        ("--shapes 64", "--shapes is an option of `indwell bench matmul`"),
        ("matmul --shapes 64x64", "as in 64x128x32"),
        ("matmul --shapes 64,0x1x1", "sizes from 1"),
        ("matmul --shapes 64,9000000", "GB of memory"),
        ("--no-baselines", "--no-baselines is an option of `indwell bench llm`"),
        ("llm --models 7B", "15M, 42M, 110M or WIDTH"),
        ("llm --models 30x8x1x4x4x9", "cannot share its width"),
        ("llm --models 25600x1000000x999x100x100x9", "GB of memory"),
        ("llm --tokens 0", "1 to 8192 tokens"),
        ("llm --jobs greedy,fast", "one of greedy, sampled"),
        ("--nx 64", "--nx is an option of `indwell bench stencil`"),
        ("stencil --mode naive --device cpu", "needs a GPU"),
        ("stencil --nz 2", "from 3"),
        ("stencil --nx 1e5 --ny 1e5 --nz 1e5", "GB of memory"),
    ],
)
def test_the_benchmark_refuses_what_it_cannot_run(cli, arguments, cause):
    assert cause in cli.refusal("bench", *arguments.split())
