"""indwell.stencil, against a float64 NumPy reference."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from products import normal, scattered

import indwell
from indwell import stencil
from indwell._arrays import on_host

EXAMPLES = Path(__file__).parents[2] / "examples" / "python"
KINDS = ["fixed", "zero", "periodic", "insulated"]
WEIGHTS = [0.3, 0.05, 0.1, 0.15, -0.07, 0.12, 0.2]
U, SOURCE = normal((2, 5, 6, 7))
gpu_problem = indwell.info()["gpu_problem"]
needs_gpu = pytest.mark.skipif(gpu_problem is not None, reason=f"no GPU: {gpu_problem}")


def reference(u, weights=WEIGHTS, steps=1, boundary=("fixed",) * 3, source=0.0):
    u = np.asarray(u, np.float64)
    for _ in range(steps):
        new = weights[0] * u + source
        for axis, kind in enumerate(boundary):
            cells, mode = np.arange(u.shape[axis]), "wrap" if kind == "periodic" else "clip"
            new += weights[2 * axis + 1] * u.take(cells - 1, axis, mode=mode)
            new += weights[2 * axis + 2] * u.take(cells + 1, axis, mode=mode)
        for held, values in [("fixed", u), ("zero", np.zeros_like(u))]:
            for axis in np.flatnonzero(np.array(boundary) == held):
                faces = (slice(None),) * axis + ([0, -1],)
                new[faces] = values[faces]
        u = new
    return u


def assert_grid(grid, exact, kind=np.float32):
    grid = np.asarray(on_host(grid))
    assert grid.dtype == kind
    np.testing.assert_allclose(grid, exact, rtol=0, atol=20 * np.finfo(kind).eps * abs(exact).max())


def test_defaults(device):
    assert_grid(stencil(U, device=device), reference(U, [-6] + [1] * 6, boundary=["zero"] * 3))
    assert_grid(stencil(U, heat=0.1, device=device), reference(U, [0.4] + [0.1] * 6))
    np.testing.assert_array_equal(stencil(U, steps=0, device=device), U)
    assert_grid(stencil(U, WEIGHTS, boundary="Periodic"), reference(U, boundary=["periodic"] * 3))


def test_any_strides_give_the_same_bits(device):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = tuple(rng.integers(3, 12, 3))
        u, source, out = scattered(rng, shape, True), scattered(rng, shape, True), scattered(rng, shape)
        rule = {"steps": rng.integers(7), "boundary": rng.choice(KINDS, 3)}
        assert stencil(u, WEIGHTS, source=source, out=out, device=device, **rule) is out
        assert_grid(out, reference(u, source=source, **rule))
        dense = u.copy()
        stencil(dense, WEIGHTS, source=source.copy(), out=dense, device=device, **rule)
        np.testing.assert_array_equal(out, dense)


def test_types_and_sources(device):
    whole = abs(U).round().clip(0, 1)
    for kinds, result in [(["f2", "f4", ">f4"], np.float32), (["f8", ">f8", "i2", "u1", bool], np.float64)]:
        for kind in kinds:
            for source in [0.25, np.arange(7), np.float64(SOURCE), SOURCE[:, :1]]:
                grid = stencil(whole.astype(kind), WEIGHTS, steps=2, source=source, device=device)
                assert_grid(grid, reference(whole, steps=2, source=source), result)
    assert_grid(stencil(U.tolist(), WEIGHTS), reference(U), np.float64)


def test_mapped_files(device, tmp_path):
    np.save(tmp_path / "u.npy", np.asfortranarray(U))
    assert_grid(stencil(np.load(tmp_path / "u.npy", "r"), WEIGHTS, device=device), reference(U))
    mapped = np.load(tmp_path / "u.npy", "r+")
    stencil(mapped, WEIGHTS, out=mapped, device=device).flush()
    assert_grid(np.load(tmp_path / "u.npy"), reference(U))


def test_until(device):
    grid, info = stencil(np.float64(U), WEIGHTS, until=1e-6, return_info=True, device=device)
    earlier, before, last = (reference(U, steps=info["steps"] - back) for back in (2, 1, 0))
    assert_grid(grid, last, np.float64)
    assert abs(before - earlier).max() > 1e-6 >= info["change"] == pytest.approx(abs(last - before).max())
    assert info["converged"]
    assert info["device"].startswith(device)
    with pytest.warns(RuntimeWarning, match="after 3 steps"):
        assert_grid(stencil(U, WEIGHTS, until=1e-6, steps=3, device=device), reference(U, steps=3))


def test_an_exception_in_a_callback_ends_the_run(device):
    def fail(step, _):
        raise LookupError(step)

    with pytest.raises(LookupError, match=r"^4$"):
        stencil(U, heat=0.1, steps=10**12, snapshot_every=4, on_snapshot=fail, device=device)
    with pytest.raises(LookupError):
        stencil(U, heat=0.1, steps=10**12, progress=fail, device=device)


def test_ctrl_c(ctrl_c, device):
    with ctrl_c():
        stencil(U, heat=0.1, steps=10**12, check_finite=False, device=device)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"u": U[0]}, "3 axes"),
        ({"u": U[:2]}, "at least 3 cells"),
        ({"u": U[:0]}, "at least 3 cells"),
        ({"u": U * 1j}, "complex"),
        ({"u": np.ma.array(U)}, "masked"),
        ({"u": U * np.nan}, r"input holds NaN at \[0, 0, 0\]"),
        ({"heat": 0.17}, "1/6"),
        ({"heat": "0.1"}, "'heat'"),
        ({"heat": 0.1, "coefficients": WEIGHTS}, "only one"),
        ({"coefficients": WEIGHTS[1:]}, "7 numbers"),
        ({"steps": -1}, "'steps'"),
        ({"steps": 2.5}, "'steps'"),
        ({"steps": 1000}, "overflowed float32"),
        ({"until": np.nan}, "'until'"),
        ({"boundary": "open"}, "'insulated'"),
        ({"boundary": KINDS[:2]}, "three of them"),
        ({"source": U[1:]}, "broadcasts"),
        ({"source": 1e300}, "beyond float32"),
        ({"out": U[1:].copy()}, "shape of u"),
        ({"out": np.float64(U)}, "must be a float32"),
        ({"out": np.broadcast_to(U, U.shape)}, "read-only"),
        ({"snapshot_every": 2}, "'on_snapshot'"),
        ({"on_snapshot": print}, "'snapshot_every'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        stencil(**{"u": U} | arguments)


def test_frameworks(convert):
    u = convert(U)
    for source in [convert(SOURCE), SOURCE, 0.5, convert(np.float64(SOURCE[0]))]:
        for where in ["auto", "cpu"]:
            grid = stencil(u, WEIGHTS, steps=5, source=source, device=where)
            assert (type(grid), grid.device) == (type(u), u.device)
            assert_grid(grid, reference(U, steps=5, source=on_host(source)))
    assert_grid(stencil(u[::2, :, 1:], WEIGHTS), reference(U[::2, :, 1:]))
    frames = {}
    stencil(u, WEIGHTS, steps=7, snapshot_every=3, on_snapshot=frames.__setitem__)
    assert list(frames) == [3, 6]
    for step, frame in frames.items():
        assert_grid(frame, reference(U, steps=step))
    if not hasattr(u, "block_until_ready"):
        wide = convert(np.float64(U))
        assert stencil(wide, WEIGHTS, steps=3, out=wide) is wide
        assert_grid(wide, reference(U, steps=3), np.float64)


def test_jax_with_float64():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        assert_grid(stencil(jax.numpy.asarray(U, float), WEIGHTS), reference(U), np.float64)


def test_a_gradient_is_never_lost():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="requires a gradient"):
        stencil(torch.tensor(U, requires_grad=True))


@needs_gpu
def test_an_unchecked_call_is_only_queued_on_the_current_stream():
    torch = pytest.importorskip("torch")
    u = torch.zeros(U.shape, device="cuda")
    stencil(u, WEIGHTS, steps=9)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        grid = stencil(u, WEIGHTS, steps=9, check_finite=False)
    u.copy_(torch.tensor(U))
    graph.replay()
    assert_grid(grid, reference(U, steps=9))


def test_memory_is_two_grids(run_python):
    script = """
import resource, numpy as np, indwell
u = np.ones((256, 256, 256), np.float32)
indwell.stencil(u[:4, :4, :4])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
indwell.stencil(u, heat=0.1, steps=3, out=u, device="cpu")
indwell.stencil(u, device="cpu")
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / u.nbytes)
"""
    assert float(run_python("-c", script)) < 1.5


@pytest.mark.parametrize("example", ["diffuse_heat.py", "solve_poisson.py"])
def test_an_example_is_accurate_to_second_order(run_python, example):
    errors = [float(line.split()[-1]) for line in run_python(EXAMPLES / example).splitlines()]
    assert [coarse / fine for coarse, fine in pairwise(errors)] == pytest.approx([4, 4], rel=0.05)
    assert errors[-1] < 1e-3
