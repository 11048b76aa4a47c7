import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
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


@pytest.fixture(params=["torch", "cupy", "jax"])
def convert(request, device):
    """Moves a NumPy array to a framework, on `device`."""
    if (request.param, device) == ("cupy", "cpu"):
        pytest.skip("CuPy has no CPU arrays")
    library = pytest.importorskip(request.param)
    if request.param == "cupy":
        return library.asarray
    if request.param == "torch":
        return lambda array: library.tensor(array, device=device)
    if device == "cuda" and library.default_backend() == "cpu":
        pytest.skip("this JAX has no GPU support")
    return lambda array: library.device_put(array, library.devices(device)[0])


@pytest.fixture
def ctrl_c():
    """Gives a context that presses Ctrl-C soon after it is entered, and must end by that."""

    @contextmanager
    def pressed():
        # The timer's thread can only run if the call releases the GIL.
        timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            timer.start()
            with pytest.raises(KeyboardInterrupt):
                yield
        finally:
            timer.cancel()
            signal.signal(signal.SIGINT, handler)

    return pressed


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
