"""Times indwell.stencil beside a tuned Triton kernel and JAX on a GPU, or beside Devito and JAX on the CPU.

    python bench/stencil.py --device cuda
    python bench/stencil.py --device cpu --threads 2 --skip jax --cases 256 301x203x407,float64,periodic,20

A case is a shape or a cube's side, then any of a type, a boundary and a number of steps: by default
float32, fixed and 100. Rates are billions of cells a second, from warm medians, and by CUDA events on a
GPU. indwell is timed through its Python call, into an existing output. Every peer's result is checked
against indwell's. A ratio is indwell's rate over the other's. A GPU needs PyTorch; peers that are not
installed are left out.
"""

import argparse
import importlib
import importlib.util
import math
import os
import statistics
import sys
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from stencil_case import COEFFICIENTS, Case, Entry
from timing import Call, gpu_seconds, host_seconds

import indwell

OTHER_BOUNDARIES = ["zero", "periodic", "insulated"]


class Cpu:
    peers = ("devito", "jax")
    cases = (
        "256",
        "128",
        "301x203x407",
        "256,float64",
        *(f"256,{kind}" for kind in OTHER_BOUNDARIES),
        "256,1",
    )
    rounds = 9  # a shared machine changes speed from one moment to the next
    seconds = staticmethod(host_seconds)
    empty_like = staticmethod(np.empty_like)

    def __init__(self, threads: int) -> None:
        # JAX has no other way to be told.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        self.name = f"the CPU, {threads} threads"
        self.options: dict[str, Any] = {"device": "cpu", "threads": threads}

    def random(self, case: Case) -> Any:
        return np.random.default_rng(0).random(case.shape, case.dtype)

    def copy(self, grid: Any, out: Any) -> Call:
        """NumPy's, on one thread."""
        return partial(np.copyto, out, grid)

    def difference(self, ours: Any, theirs: Any) -> float:
        return float(np.abs(ours - np.asarray(theirs)).max())


class Gpu:
    peers = ("triton", "jax")
    rounds = 3
    cases = (
        *("512", "256", "128", "301x203x407", "512,float64", "256,float64", "128,float64"),
        *(f"{side},{kind}" for side in (512, 256, 128) for kind in OTHER_BOUNDARIES),
        *("512,1", "256,1", "301x203x407,1"),
    )

    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")
        self.torch.cuda.set_stream(self.torch.cuda.Stream())  # the default one cannot be captured
        self.name = self.torch.cuda.get_device_name()
        self.seconds, self.empty_like = gpu_seconds, self.torch.empty_like
        self.options: dict[str, Any] = {"check_finite": False}  # the peers neither check nor wait

    def random(self, case: Case) -> Any:
        return self.torch.rand(case.shape, dtype=getattr(self.torch, case.dtype), device="cuda")

    def copy(self, grid: Any, out: Any) -> Call:
        """The quicker of a kernel and the driver's copy."""
        copies: list[Call] = [partial(self.torch.mul, grid, 1.0, out=out), partial(out.copy_, grid)]
        times = median_seconds(self, copies)
        return copies[times.index(min(times))]

    def difference(self, ours: Any, theirs: Any) -> float:
        return float((ours - self.torch.from_dlpack(theirs)).abs().max())


Machine = Cpu | Gpu


def median_seconds(machine: Machine, calls: list[Call]) -> list[float]:
    """After two calls to warm up: samples of at least one call and about 5 ms, taken in turns."""

    def calls_in_a_sample(call: Call) -> int:
        machine.seconds(call, 1)
        return math.ceil(5e-3 / machine.seconds(call, 1))

    samples = [partial(machine.seconds, call, calls_in_a_sample(call)) for call in calls]
    rounds = [[sample() for sample in samples] for _ in range(machine.rounds)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(machine: Machine, case: Case, peers: list[str]) -> bool:
    """Print the case's row, and tell whether all agree."""
    grid = machine.random(case)
    out = machine.empty_like(grid)
    rule = {"coefficients": COEFFICIENTS, "steps": case.steps, "boundary": case.boundary}
    ours = partial(indwell.stencil, grid, out=out, **rule, **machine.options)
    ours()
    entries: dict[str, Entry] = {}
    agree = True
    for peer in peers:
        if entry := importlib.import_module(f"stencil_{peer}").prepare(case, grid):
            entries[peer] = entry
            if not machine.difference(out, entry.result()) <= 8 * (case.steps + 1) * np.finfo(case.dtype).eps:
                print(f"WRONG: {peer} and indwell differ on {case}", file=sys.stderr)
                agree = False

    calls = {"indwell": ours, "copy": machine.copy(grid, out)} | {peer: entries[peer].run for peer in entries}
    rates = {
        name: math.prod(case.shape) * (1 if name == "copy" else case.steps) / seconds / 1e9
        for name, seconds in zip(calls, median_seconds(machine, list(calls.values())), strict=True)
    }

    def beside(name: str) -> list[str]:
        return [f"{rates[name]:.4g}", f"{rates['indwell'] / rates[name]:.2f}"]

    cells = [str(case), f"{rates['indwell']:.4g}", *beside("copy")]
    for peer in peers:
        cells += [*beside(peer), entries[peer].settings] if peer in entries else [""] * 3
    print_row(cells)
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--cases", nargs="+", type=Case.parse)
    parser.add_argument("--skip", nargs="+", choices=["triton", "jax", "devito"], default=[])
    args = parser.parse_args()
    machine = Gpu() if args.device == "cuda" else Cpu(args.threads)
    peers = [peer for peer in machine.peers if peer not in args.skip and importlib.util.find_spec(peer)]
    print(f"On {machine.name}, beside {' and '.join(peers) or 'no peer'}\n")
    columns = ["case", "indwell", "copy", "ratio"]
    columns += [column for peer in peers for column in (peer, "ratio", "settings")]
    print_row(columns)
    print("|---" * len(columns) + "|")
    agreed = [compare(machine, case, peers) for case in args.cases or map(Case.parse, machine.cases)]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
