import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


class Cli:
    """Runs the command line under test."""

    path = Path(os.environ.get("INDWELL_CLI", Path(__file__).parents[2] / "build/indwell")).absolute()

    def command(self, *arguments):
        return [self.path, *map(str, arguments)]

    def run(self, *arguments, **options):
        return subprocess.run(
            self.command(*arguments), capture_output=True, text=True, timeout=300, **options
        )

    def __call__(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def fit(self, *arguments, **options):
        """Trains `model` in the test's folder, and gives the report."""
        return json.loads(self("fit", "mlp", "-o", "model", "--json", *arguments, **options))

    def predict(self, *arguments):
        self("predict", "model", *arguments, "-o", "answers.csv")
        return pd.read_csv("answers.csv")

    def refusal(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode in (1, 2)
        assert result.stdout == ""
        message = result.stderr.splitlines()[-1]
        assert message.startswith("indwell: ")
        return message


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli()


@pytest.fixture(params=["cpu", "cuda"])
def device(cli, request):
    if request.param == "cuda" and (problem := json.loads(cli("info", "--json"))["gpu_problem"]):
        pytest.skip(problem)
    return request.param


@pytest.fixture
def shapes(cli):
    """A table, also saved as shapes.csv, whose `area` and `size` follow from the other columns."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(1, 9, (300, 2)).round(2), columns=["width", "height"])
    table["shape"] = random.choice(["box", "wedge"], 300)
    table["area"] = (table.width * table.height * np.where(table["shape"] == "box", 1, 0.5)).round(2)
    table["size"] = np.where(table.area > 15, "large", "small")
    table.to_csv("shapes.csv", index=False)
    return table


@pytest.fixture
def shared_data():
    if "INDWELL_TEST_DATA" not in os.environ:
        pytest.skip("INDWELL_TEST_DATA is not set")
    return Path(os.environ["INDWELL_TEST_DATA"])


@pytest.fixture
def real_tables(shared_data):
    return shared_data / "tables"
