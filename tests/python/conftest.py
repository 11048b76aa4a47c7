import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import indwell

# JAX would otherwise take most of a GPU's memory from the other libraries under test.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and (problem := indwell.info()["gpu_problem"]):
        pytest.skip(f"no GPU: {problem}")
    return request.param


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(120, 5)).astype(np.float32)


@pytest.fixture
def values(X):
    return X[:, 0] - 0.5 * X[:, 1] * X[:, 2]


@pytest.fixture
def numbers(X):
    """Three classes that a small network can tell apart."""
    return X[:, :3].argmax(axis=1)


@pytest.fixture
def run_python():
    """Runs a script in a fresh interpreter, and gives what it printed."""

    def run(*arguments, **environment):
        result = subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def command():
    """Runs the `indwell` command that was installed with the package, and gives what it printed."""
    program = shutil.which("indwell", path=Path(sys.executable).parent) or shutil.which("indwell")
    assert program, "the package was installed without its command"

    def run(*arguments):
        result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run
