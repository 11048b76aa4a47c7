import json
import os
import signal
import subprocess
from pathlib import Path

import pytest


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("last_line", "options", "cause"),
    [
        ("1,2,box", "", "line 302"),
        ("1,tall,box,2,small\n", "", "'tall' in column 'height'"),
        ("", "--target colour", "no column 'colour'"),
        ("", "--target 6", "from 1 to 5"),
        ("", "--drop size --target size", "more than one"),
        ("", "--target area --optimizer sgd --lr 100", "diverged"),
        ("", "--target area --lr 1000 --weight-decay 0", "diverged"),
        ("", "--loss poisson", "does not suit"),
        ("", "--hidden 8,x", "--hidden"),
        ("", "--hidden 0", "0 units"),
        ("", "--epochs 0", "epochs"),
        ("", "--optimizer best", "adamw"),
        ("", "--device cuda:99", "cuda:99"),
        ("", "--test absent.csv", "absent.csv"),
        ("", "--loss-curve model", "would replace"),
        ("", "--loss-curve absent/curve.csv", "cannot write"),
        ("", "--colour red", "--colour"),
    ],
)
def test_a_failed_fit_names_the_cause_and_changes_nothing(cli, shapes, last_line, options, cause):
    Path("shapes.csv").write_text(Path("shapes.csv").read_text() + last_line)
    Path("model").write_text("precious")
    before = files()
    assert cause in cli.refusal("fit", "mlp", "shapes.csv", "-o", "model", *options.split())
    assert files() == before


def test_a_failed_prediction_changes_nothing(cli, shapes):
    cli.fit("shapes.csv", "--target", "area", "--epochs", 2)
    shapes.drop(columns="height").to_csv("narrow.csv", index=False)
    Path("cut").write_bytes(Path("model").read_bytes()[:-10])
    Path("empty").touch()
    Path("out").write_text("precious")
    before = files()
    for arguments, cause in [
        ("model narrow.csv", "'height'"),
        ("model empty", "empty"),
        ("cut shapes.csv", "truncated"),
        ("shapes.csv model", "not a safetensors file"),
        ("model model", "a model, not a table"),
        ("model shapes.csv --probabilities", "no probabilities"),
    ]:
        assert cause in cli.refusal("predict", *arguments.split(), "-o", "out")
    assert files() == before


def test_an_output_never_replaces_an_input(cli, shapes):
    cli.fit("shapes.csv", "--epochs", 2)
    Path("link").symlink_to("shapes.csv")
    before = files()
    assert "would replace" in cli.refusal("fit", "mlp", "shapes.csv", "-o", "link")
    assert "would replace" in cli.refusal("predict", "model", "shapes.csv", "-o", "./model")
    assert files() == before


def test_a_bad_destination_is_found_before_the_table_is_read(cli):
    assert "cannot write" in cli.refusal("fit", "mlp", "absent.csv", "-o", "absent/model")


def test_a_full_disk_is_an_error(cli):
    assert "No space" in cli.refusal("data", "convex", "-o", "/dev/full")


@pytest.mark.parametrize("stage", ["reading", "training"])
def test_ctrl_c_changes_nothing(cli, shapes, stage):
    Path("model").write_text("precious")
    before = files()
    os.mkfifo("pipe")
    command = cli.command("fit", "mlp", "pipe", "-o", "model", "--epochs", 10**7)
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        Path("pipe").open("w") as pipe,
    ):
        if stage == "training":
            pipe.write(Path("shapes.csv").read_text())
            pipe.close()
            assert any(line.startswith("Training") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == -signal.SIGINT
        assert "interrupted" in process.stderr.read()
    assert files() == before


def test_a_command_is_needed(cli):
    assert "predict" in cli.refusal()
    assert "mlp" in cli.refusal("fit", "table.csv")


def test_info_lists_a_gpu_or_says_why_not(cli):
    info = json.loads(cli("info", "--json"))
    assert ("cuda:0" in info["devices"]) == (info["gpu_problem"] is None)
    assert info["simd"] in cli("info")
