"""A peer for stencil.py: JAX's `fori_loop`, with each step as one fused kernel."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from stencil_case import COEFFICIENTS, Case, Entry
from timing import host_seconds

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_enable_x64", True)

NEIGHBOURS = [(axis, direction) for axis in range(3) for direction in (-1, 1)]


def neighbour(u: jax.Array, axis: int, direction: int, boundary: str) -> jax.Array:
    """Each cell's neighbour, as a padded slice, with the face's selected."""
    zero, last = jnp.zeros((), u.dtype), u.shape[axis] - 1

    def moved(cells: int) -> jax.Array:
        return lax.pad(u, zero, [(-cells, cells, 0) if each == axis else (0, 0, 0) for each in range(3)])

    if boundary in ("fixed", "zero"):
        return moved(direction)
    on_face = lax.broadcasted_iota(np.int32, u.shape, axis) == (last if direction > 0 else 0)
    return jnp.where(on_face, moved(-direction * last) if boundary == "periodic" else u, moved(direction))


def prepare(case: Case, grid: Any) -> Entry:
    def step(_: int, u: jax.Array) -> jax.Array:
        total = COEFFICIENTS[0] * u
        for weight, (axis, direction) in zip(COEFFICIENTS[1:], NEIGHBOURS, strict=True):
            total += weight * neighbour(u, axis, direction, case.boundary)
        if case.boundary in ("fixed", "zero"):
            z, y, x = (lax.broadcasted_iota(np.int32, u.shape, axis) for axis in range(3))
            nz, ny, nx = case.shape
            inner = (z > 0) & (z < nz - 1) & (y > 0) & (y < ny - 1) & (x > 0) & (x < nx - 1)
            total = jnp.where(inner, total, u if case.boundary == "fixed" else 0)
        return lax.optimization_barrier(total)

    on_host = isinstance(grid, np.ndarray)
    start = jax.device_put(
        grid if on_host else grid.cpu().numpy(), jax.devices("cpu" if on_host else "gpu")[0]
    )

    def entry(unroll: int) -> Entry:
        loop = jax.jit(lambda u: lax.fori_loop(0, case.steps, step, u, unroll=unroll))

        def run() -> jax.Array:
            return loop(start).block_until_ready()

        run()
        return Entry(run, run, f"unroll={unroll}")

    # A pair of steps needs no copy back into the loop's buffer. On the CPU, XLA fuses the pair, and crawls.
    return min(map(entry, [1] if on_host else [1, 2]), key=lambda each: host_seconds(each.run))
