"""Times indwell.matmul beside cuBLAS SGEMM on a GPU, or beside NumPy and PyTorch on the CPU. Needs PyTorch.

    python bench/matmul.py --device cuda
    python bench/matmul.py --device cpu --threads 2 --sections small large

Shapes are m x k x n. Times are warm medians through each library's Python call, into an existing output,
and by CUDA events on a GPU. Every timed product is checked. A ratio is a peer's time over indwell's.
"""

import argparse
import math
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from timing import Call, as_graph, gpu_seconds, host_seconds

import indwell

Shape = tuple[int, int, int]
Pair = tuple[torch.Tensor, torch.Tensor]

SMALL = [
    (64, 64, 64),
    (128, 64, 128),
    (100, 128, 56),
    (128, 64, 128),
    (32, 128, 32),
    (200, 100, 256),
    (256, 256, 256),
    (256, 300, 256),
    (64, 128, 64),
    (256, 256, 257),
]
LARGE = [(1024,) * 3, (2048,) * 3, (4096,) * 3, (8192,) * 3, (3001, 2047, 5003)]
ERROR_SHAPES = [
    (64, 64, 64),
    (256, 300, 256),
    (1024, 1024, 1024),
    (2048, 256, 2048),
    (4096, 4096, 4096),
    (256, 65536, 256),
    (4096, 4096, 8),
    (16, 8192, 512),
    (4096, 4096, 1),
    (1, 4096, 4096),
]


@dataclass(frozen=True)
class Contestant:
    name: str
    multiply: Callable[..., Any]
    takes_numpy: bool = False
    rounds_operands: bool = False

    def bind(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor | None = None) -> Call:
        torch.set_float32_matmul_precision("high" if self.rounds_operands else "highest")
        view = torch.Tensor.numpy if self.takes_numpy else torch.Tensor.detach
        return partial(self.multiply, view(a), view(b), **({} if out is None else {"out": view(out)}))


class Cpu:
    most_timed, most_compared = 4096**3, 2**27  # multiply-adds; subnormal values make a CPU crawl
    rate_unit, rate_scale = "GFLOP/s", 1e9
    rounds = 5  # a shared machine changes speed from one moment to the next
    seconds = staticmethod(host_seconds)

    def __init__(self, threads: int) -> None:
        threadpool_limits(threads)
        torch.set_num_threads(threads)
        ours = partial(indwell.matmul, device="cpu", threads=threads)
        self.name = f"the CPU, {threads} threads"
        self.ours = Contestant("indwell", ours, takes_numpy=True)
        self.peers = [Contestant("NumPy", np.matmul, takes_numpy=True), Contestant("PyTorch", torch.mm)]
        self.looser: list[Contestant] = []
        self.also_called = [Contestant("indwell on tensors", ours)]
        self.ways: dict[str, Callable[[Call], float]] = {"calls": partial(median_seconds, self)}

    def settle(self) -> None:
        """Wait, for up to a second, until the last library's threads have stopped spinning."""
        for _ in range(50):
            before = time.process_time()
            time.sleep(0.02)
            if time.process_time() - before < 0.002:
                return


class Gpu:
    most_timed = most_compared = math.inf
    rate_unit, rate_scale = "TFLOP/s", 1e12
    rounds = 1

    def __init__(self) -> None:
        torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be captured
        self.name = torch.cuda.get_device_name()
        self.ours = Contestant("indwell", indwell.matmul)
        self.peers = [Contestant("cuBLAS", torch.mm)]
        self.looser = [
            Contestant(f"indwell {name}", partial(indwell.matmul, precision=name), rounds_operands=True)
            for name in ("tf32", "bfloat16")
        ] + [Contestant("cuBLAS TF32", torch.mm, rounds_operands=True)]
        self.also_called: list[Contestant] = []
        self.ways = {"calls": partial(median_seconds, self), "a graph": self.seconds_in_graph}

    def settle(self) -> None:
        torch.cuda.synchronize()

    seconds = staticmethod(gpu_seconds)

    def seconds_in_graph(self, call: Call) -> float:
        count = min(100, calls_within(2e-3, self, call))
        return median_seconds(self, as_graph(call, count)) / count


Machine = Cpu | Gpu


def calls_within(seconds: float, machine: Machine, call: Call) -> int:
    machine.seconds(call, 1)
    return math.ceil(seconds / machine.seconds(call, 1))


def median_seconds(machine: Machine, call: Call) -> float:
    """After two calls to warm up: seven samples, each of at least one call and about 3 ms."""
    count = calls_within(3e-3, machine, call)
    return statistics.median(machine.seconds(call, count) for _ in range(7))


def operands(shape: Shape, device: str) -> Pair:
    m, k, n = shape
    return torch.randn(m, k, device=device), torch.randn(k, n, device=device)


def name_of(shape: Shape) -> str:
    return "x".join(map(str, shape))


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(title: str, columns: list[str]) -> None:
    print(f"\n{title}\n")
    print_row(columns)
    print("|---" * len(columns) + "|")


def with_specials(a: torch.Tensor, b: torch.Tensor) -> Pair:
    (m, k), n = a.shape, b.shape[1]
    if m > 1:
        a[0, 0], a[m // 2, k // 2], a[-1, -1], a[m // 3, k // 3] = math.inf, -math.inf, math.nan, 0
    if n > 1:
        b[k // 3, n // 3], b[1, -1] = math.inf, math.nan
    return a, b


def spread(like: torch.Tensor, decades: int) -> torch.Tensor:
    return 10 ** (decades * (torch.rand_like(like) - 0.5))


def with_opposed_scales(a: torch.Tensor, b: torch.Tensor) -> Pair:
    """A row's smallest values count as much as its largest."""
    scales = spread(a[0], 30)
    return a * scales, b / scales[:, None]


# Each makes its kind of data from standard normal operands.
KINDS: dict[str, Callable[[torch.Tensor, torch.Tensor], Pair]] = {
    "normal": lambda a, b: (a, b),
    "positive": lambda a, b: (torch.rand_like(a), torch.rand_like(b)),
    "near the largest": lambda a, b: (a.tanh() * 3e38, b * 1e-6),
    "near the smallest": lambda a, b: (a * 2e-38, b * 1e6),
    "subnormal terms": lambda a, b: (a * 1e-19, b * 1e-19),
    "rows over 8 decades": lambda a, b: (a * spread(a, 8), b * spread(b, 8)),
    "rows over 30 decades": lambda a, b: (a * spread(a, 30), b * spread(b, 30)),
    "opposed scales": with_opposed_scales,
    "nine in ten zero": lambda a, b: (a * (torch.rand_like(a) < 0.1), b * (torch.rand_like(b) < 0.1)),
    "small integers": lambda a, b: ((3 * a).round(), (3 * b).round()),
    "infinities and NaN": with_specials,
}


def error_of(contestant: Contestant, a: torch.Tensor, b: torch.Tensor, exact: torch.Tensor) -> float:
    """The norm of the error in the finite values; infinite if any other value is not the exact one."""
    with np.errstate(all="ignore"):
        product = torch.as_tensor(contestant.bind(a, b)()).double()
    agree = (product == exact) | (product.isnan() & exact.isnan())
    return (product - exact).masked_fill(agree, 0).nan_to_num(math.inf, math.inf, math.inf).norm().item()


@dataclass
class Sections:
    machine: Machine
    args: argparse.Namespace
    wrong: int = 0

    def checked_times(self, shape: Shape, contestants: list[Contestant], way: str) -> list[float]:
        a, b = operands(shape, self.args.device)
        expected = torch.as_tensor(self.machine.peers[0].bind(a, b)())
        times: list[list[float]] = [[] for _ in contestants]
        for contestant, own in list(zip(contestants, times, strict=True)) * self.machine.rounds:
            out = torch.full_like(expected, math.nan)
            self.machine.settle()
            own.append(self.machine.ways[way](contestant.bind(a, b, out)))
            bound = (0.1 if contestant.rounds_operands else 1e-4) * math.sqrt(shape[1])
            if not (out - expected).abs().max() <= bound:
                print(f"WRONG: {contestant.name} on {name_of(shape)}, in {way}", file=sys.stderr)
                self.wrong += 1
        return [statistics.median(own) for own in times]

    def compare(self, title: str, shapes: list[Shape], ways: list[str]) -> None:
        """Print each shape's times and ratios, then each column of ratios' worst and geometric mean."""
        peers = self.machine.peers
        contestants = [self.machine.ours, *peers]
        headings = [f"{each.name}, us" for each in contestants] + [f"ratio to {peer.name}" for peer in peers]
        print_heading(f"{title}, in {' and then '.join(ways)}", ["shape", *headings * len(ways)])
        ratios: dict[str, list[tuple[float, Shape]]] = {}
        for shape in shapes:
            cells = [name_of(shape)]
            for way in ways:
                times = self.checked_times(shape, contestants, way)
                cells += [f"{1e6 * seconds:.2f}" for seconds in times]
                for peer, seconds in zip(peers, times[1:], strict=True):
                    ratios.setdefault(f"{peer.name}, in {way}", []).append((seconds / times[0], shape))
                    cells.append(f"{seconds / times[0]:.2f}")
            print_row(cells)
        print()
        for column, values in ratios.items():
            mean, (worst, shape) = statistics.geometric_mean(ratio for ratio, _ in values), min(values)
            print(f"ratio to {column}: geometric mean {mean:.2f}, worst {worst:.2f} ({name_of(shape)})")

    def large(self) -> None:
        machine = self.machine
        contestants = [machine.ours, *machine.peers, *machine.looser]
        names = [each.name for each in contestants] + [f"ratio to {peer.name}" for peer in machine.peers]
        print_heading(f"Large shapes, {machine.rate_unit}", ["shape", *names])
        for shape in LARGE:
            if math.prod(shape) <= machine.most_timed:
                times = self.checked_times(shape, contestants, "calls")
                rates = [f"{2 * math.prod(shape) / seconds / machine.rate_scale:.1f}" for seconds in times]
                ratios = [f"{seconds / times[0]:.2f}" for seconds in times[1 : 1 + len(machine.peers)]]
                print_row([name_of(shape), *rates, *ratios])

    def small(self) -> None:
        self.compare("Small shapes", SMALL, list(self.machine.ways)[-1:])

    def random(self) -> None:
        side = partial(random.Random(self.args.seed).uniform, 0, 13)
        shapes = [
            (round(2 ** side()), round(2 ** side()), round(2 ** side())) for _ in range(self.args.count)
        ]
        self.compare(f"Random shapes of seed {self.args.seed}", shapes, list(self.machine.ways))

    def error(self) -> None:
        ours, peer = self.machine.ours, self.machine.peers[0]
        shapes = [shape for shape in ERROR_SHAPES if math.prod(shape) <= self.machine.most_compared]
        title = f"indwell's normwise error against float64, over {peer.name}'s"
        print_heading(title, ["data", *map(name_of, shapes)])
        for kind, make in KINDS.items():
            cells = [kind]
            for shape in shapes:
                a, b = make(*operands(shape, self.args.device))
                exact = a.double() @ b.double()
                own, theirs = error_of(ours, a, b, exact), error_of(peer, a, b, exact)
                cells.append("exact" if own == 0 else f"{own / theirs:.2f}" if theirs else "inexact")
            print_row(cells)

    def call(self) -> None:
        contestants = [self.machine.ours, *self.machine.also_called, *self.machine.peers]
        print_heading("The host's time for a call, us", ["shape", *(each.name for each in contestants)])
        for size in (4, 64):
            a, b = operands((size, size, size), self.args.device)
            for label, out in [("", None), (", out=", torch.empty_like(a))]:
                times = [self.host_time(contestant.bind(a, b, out)) for contestant in contestants]
                print_row([name_of((size, size, size)) + label, *(f"{1e6 * each:.2f}" for each in times)])

    def host_time(self, call: Call) -> float:
        """In bursts that are too short to fill a GPU's queue."""
        samples = []
        for _ in range(11):
            self.machine.settle()
            host_seconds(call, 100)
            samples.append(host_seconds(call, 300))
        return statistics.median(samples)


def main() -> int:
    names = ["large", "small", "random", "error", "call"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--sections", nargs="+", choices=names, default=names)
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes, and of all data")
    parser.add_argument("--count", type=int, default=30, help="how many random shapes")
    args = parser.parse_args()
    sections = Sections(Gpu() if args.device == "cuda" else Cpu(args.threads), args)
    print(f"On {sections.machine.name}, with NumPy {np.__version__} and PyTorch {torch.__version__}")
    for name in args.sections:
        torch.manual_seed(args.seed)
        getattr(sections, name)()
    return 1 if sections.wrong else 0


if __name__ == "__main__":
    sys.exit(main())
