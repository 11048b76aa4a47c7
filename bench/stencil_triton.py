"""A peer for stencil.py: one step a pass in Triton, compiled for the case, tuned, and replayed as a graph."""

import math
from functools import partial

import torch
import triton
import triton.language as tl
from stencil_case import COEFFICIENTS, Case, Entry
from timing import as_graph, gpu_seconds

Block = tuple[int, int, int, int]  # planes, rows, columns, warps

BLOCKS: list[Block] = [
    (4, 4, 128, 4),
    (8, 4, 128, 4),
    (16, 4, 128, 4),
    (16, 8, 128, 4),
    (8, 8, 64, 8),
    (4, 8, 128, 8),
    (8, 4, 128, 8),
    (4, 16, 64, 8),
]


@triton.jit
def neighbour(
    cells: tl.tensor,
    cell: tl.tensor,
    inside: tl.tensor,
    on_face: tl.tensor,
    offset: tl.constexpr,
    extent: tl.constexpr,
    boundary: tl.constexpr,
) -> tl.tensor:
    value = tl.load(cells + offset, inside & ~on_face)
    if boundary == "periodic":
        value = tl.where(on_face, tl.load(cells - offset * (extent - 1), inside & on_face), value)
    if boundary == "insulated":
        value = tl.where(on_face, cell, value)
    return value


@triton.jit
def step(
    src: tl.tensor,
    dst: tl.tensor,
    weights: tl.tensor,
    nz: tl.constexpr,
    ny: tl.constexpr,
    nx: tl.constexpr,
    boundary: tl.constexpr,
    planes: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    """A program walks its block along z, with three planes of it in registers."""
    x = tl.program_id(0) * columns + tl.arange(0, columns)[None, :]
    y = tl.program_id(1) * rows + tl.arange(0, rows)[:, None]
    first = tl.program_id(2) * planes
    place = y * nx + x
    inside = (x >= 0) & (y >= 0)  # always true, and free
    if nx % columns + ny % rows > 0:
        inside = (x < nx) & (y < ny)
    on_side = (x == 0) | (x == nx - 1) | (y == 0) | (y == ny - 1)
    c0, c1, c2, c3 = tl.load(weights), tl.load(weights + 1), tl.load(weights + 2), tl.load(weights + 3)
    c4, c5, c6 = tl.load(weights + 4), tl.load(weights + 5), tl.load(weights + 6)

    previous = (first + nz - 1) % nz if boundary == "periodic" else tl.maximum(first - 1, 0)
    before = tl.load(src + previous * (ny * nx) + place, inside)
    cell = tl.load(src + first * (ny * nx) + place, inside)
    end = first + planes
    if nz % planes > 0:
        end = tl.minimum(end, nz)
    for z in range(first, end):
        following = tl.where(z == nz - 1, 0 if boundary == "periodic" else nz - 1, z + 1)
        after = tl.load(src + following * (ny * nx) + place, inside)
        cells = src + z * (ny * nx) + place
        value = c0 * cell + c1 * before + c2 * after
        value += c3 * neighbour(cells, cell, inside, y == 0, -nx, ny, boundary)
        value += c4 * neighbour(cells, cell, inside, y == ny - 1, nx, ny, boundary)
        value += c5 * neighbour(cells, cell, inside, x == 0, -1, nx, boundary)
        value += c6 * neighbour(cells, cell, inside, x == nx - 1, 1, nx, boundary)
        if boundary == "fixed":
            value = tl.where(on_side | (z == 0) | (z == nz - 1), cell, value)
        if boundary == "zero":
            value = tl.where(on_side | (z == 0) | (z == nz - 1), 0.0, value)
        tl.store(dst + z * (ny * nx) + place, value, inside)
        before = cell
        cell = after


def prepare(case: Case, grid: torch.Tensor) -> Entry | None:
    if math.prod(case.shape) >= 2**31 or max(case.shape[:2]) >= 2**17:  # offsets, and CUDA's limit on blocks
        return None
    weights = torch.tensor(COEFFICIENTS, dtype=grid.dtype, device=grid.device)
    outputs = torch.empty_like(grid), torch.empty_like(grid)

    def advance(block: Block, steps: int) -> None:
        *sides, warps = block
        counts = [triton.cdiv(extent, side) for extent, side in zip(case.shape, sides, strict=True)]
        launch = step[tuple(reversed(counts))]
        for done in range(steps):
            src = outputs[1 - done % 2] if done else grid
            launch(src, outputs[done % 2], weights, *case.shape, case.boundary, *sides, num_warps=warps)

    def trial(block: Block) -> float:
        advance(block, 2)
        replay = as_graph(partial(advance, block, min(case.steps, 10)))
        return min(gpu_seconds(replay, 3) for _ in range(3))

    best = min(BLOCKS, key=trial)
    run = as_graph(partial(advance, best, case.steps))

    def result() -> torch.Tensor:
        advance(best, case.steps)
        return outputs[1 - case.steps % 2]

    return Entry(run, result, "{}x{}x{}, {} warps".format(*best))
