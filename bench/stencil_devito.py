"""A peer for stencil.py: Devito with OpenMP and autotuned blocks, in the quickest of its settings.

Devito compiles for this very CPU, and flushes denormals, by itself. Only fixed boundaries are timed.
"""

import itertools
import os
from functools import partial
from typing import Any

import devito
from stencil_case import COEFFICIENTS, Case, Entry
from timing import host_seconds

devito.configuration["language"] = "openmp"
devito.configuration["log-level"] = "ERROR"


def tuned(case: Case, cells: Any, level: str, pads: bool) -> Entry:
    devito.configuration["autopadding"] = pads
    grid = devito.Grid(shape=case.shape, dtype=cells.dtype.type)
    u = devito.TimeFunction(name="u", grid=grid, space_order=1)
    around = [u.subs(axis, axis + way * axis.spacing) for axis in grid.dimensions for way in (-1, 1)]
    total = sum(weight * cell for weight, cell in zip(COEFFICIENTS, [u, *around], strict=True))
    operator = devito.Operator(devito.Eq(u.forward, total, subdomain=grid.interior), opt=level)
    threads = len(os.sched_getaffinity(0))
    u.data[:] = cells
    found = operator.arguments(time_M=99, nthreads=threads, autotune=("aggressive", "runtime"))
    blocks = {name: size for name, size in found.items() if "blk" in name and name.endswith("size")}
    run = partial(operator.apply, time_M=case.steps - 1, nthreads=threads, **blocks)

    def result() -> Any:
        u.data[:] = cells
        run()
        return u.data[case.steps % 2]

    return Entry(run, result, f"{level}, {'padded, ' * pads}{'x'.join(map(str, blocks.values()))}")


def prepare(case: Case, cells: Any) -> Entry | None:
    if case.boundary != "fixed":
        return None
    settings = itertools.product(["advanced", "advanced-fsg"], [False, True])
    entries = (tuned(case, cells, level, pads) for level, pads in settings)
    return min(entries, key=lambda entry: min(host_seconds(entry.run) for _ in range(2)))
