"""A peer for stencil.py: JAX's `fori_loop`, in the quicker of two formulations."""

import os
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from stencil_case import COEFFICIENTS, Case, Entry, host_seconds

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_enable_x64", True)

NEIGHBOURS = [(axis, direction) for axis in range(3) for direction in (-1, 1)]


def padded(u: jax.Array, axis: int, direction: int, boundary: str) -> jax.Array:
    """Each cell's neighbour, as a padded slice, with the face's selected."""
    zero, last = jnp.zeros((), u.dtype), u.shape[axis] - 1

    def moved(cells: int) -> jax.Array:
        return lax.pad(u, zero, [(-cells, cells, 0) if each == axis else (0, 0, 0) for each in range(3)])

    if boundary in ("fixed", "zero"):
        return moved(direction)
    on_face = lax.broadcasted_iota(np.int32, u.shape, axis) == (last if direction > 0 else 0)
    return jnp.where(on_face, moved(-direction * last) if boundary == "periodic" else u, moved(direction))


def joined(u: jax.Array, axis: int, direction: int, boundary: str) -> jax.Array:
    """The same, as two slices put together."""
    part = partial(lax.slice_in_dim, u, axis=axis)
    face = part(0, 1) if (direction > 0) == (boundary == "periodic") else part(-1, None)
    return jnp.concatenate([part(1, None), face] if direction > 0 else [face, part(0, -1)], axis)


def prepare(case: Case, grid: Any) -> Entry:
    def step(neighbour: Any, _: int, u: jax.Array) -> jax.Array:
        total = COEFFICIENTS[0] * u
        for weight, (axis, direction) in zip(COEFFICIENTS[1:], NEIGHBOURS, strict=True):
            total += weight * neighbour(u, axis, direction, case.boundary)
        if case.boundary in ("fixed", "zero"):
            z, y, x = (lax.broadcasted_iota(np.int32, u.shape, axis) for axis in range(3))
            nz, ny, nx = case.shape
            inner = (z > 0) & (z < nz - 1) & (y > 0) & (y < ny - 1) & (x > 0) & (x < nx - 1)
            total = jnp.where(inner, total, u if case.boundary == "fixed" else 0)
        return lax.optimization_barrier(total)

    if isinstance(grid, np.ndarray):
        start = jax.device_put(grid, jax.devices("cpu")[0])
    else:
        start = jax.device_put(grid.cpu().numpy(), jax.devices("gpu")[0])

    def entry(neighbour: Any) -> Entry:
        # Unrolled, the steps alternate between two buffers, where a single one would be copied back.
        loop = jax.jit(lambda u: lax.fori_loop(0, case.steps, partial(step, neighbour), u, unroll=4))

        def run() -> jax.Array:
            return loop(start).block_until_ready()

        run()
        return Entry(run, run, neighbour.__name__)

    return min(map(entry, [padded, joined]), key=lambda each: host_seconds(each.run))
