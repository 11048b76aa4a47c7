"""Times indwell's network beside JAX, PyTorch and scikit-learn, whichever are installed.

    python bench/train.py --device cuda
    python bench/train.py --device cpu --threads 2 --jobs wide deep

Times are warm medians of whole fits, with the data already on the device. The peers get their best case:
they do not shuffle, their compilation and graph capture are not counted, JAX keeps its TF32 products, and
each runs in a process of its own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

Fit = Callable[[], object]
SGD_RATE = 0.002  # on the mean squared error; indwell and scikit-learn halve that loss, so they double this


@dataclass(frozen=True)
class Job:
    widths: tuple[int, ...]
    optimizer: str
    rows: int
    batch: int
    epochs: int

    @property
    def regression(self) -> bool:
        return self.widths[-1] == 1

    def __str__(self) -> str:
        shape = "-".join(map(str, self.widths))
        return f"{shape}, {self.optimizer}, N {self.rows:,}, batch {self.batch:,}, {self.epochs} epochs"

    def data(self) -> tuple[Any, Any]:
        """The convex set for regression, and Gaussian clusters for classification."""
        import numpy as np

        rng = np.random.default_rng(0)
        shape = (self.rows, self.widths[0])
        if self.regression:
            x = rng.uniform(-1, 1, shape)
            return x.astype("f4"), ((x**2).sum(1) + rng.normal(0, 0.1, self.rows)).astype("f4")
        labels = rng.integers(0, self.widths[-1], self.rows)
        centres = rng.normal(0, 2, (self.widths[-1], shape[1]))
        return (centres[labels] + rng.normal(0, 0.8, shape)).astype("f4"), labels


JOBS = {
    "wide": Job((32, 256, 1), "sgd", 25_600, 256, 100),
    "deep": Job((32, 64, 32, 4), "adamw", 16_384, 64, 60),
    "wide-1024": Job((32, 256, 1), "sgd", 25_600, 1024, 100),
    "deep-1024": Job((32, 64, 32, 4), "adamw", 16_384, 1024, 60),
    "wide-full": Job((32, 256, 1), "sgd", 25_600, 25_600, 100),
    "deep-full": Job((32, 64, 32, 4), "adamw", 16_384, 16_384, 60),
    "small": Job((13, 100, 1), "adamw", 20_000, 200, 50),
    "medium": Job((54, 128, 128, 7), "adamw", 20_000, 200, 50),
    "medium-1024": Job((54, 128, 128, 7), "adamw", 20_480, 1024, 50),
    "medium-full": Job((54, 128, 128, 7), "adamw", 20_000, 20_000, 50),
    "large": Job((784, 512, 256, 10), "adamw", 20_000, 200, 20),
    "large-1024": Job((784, 512, 256, 10), "adamw", 20_480, 1024, 20),
    "large-full": Job((784, 512, 256, 10), "adamw", 20_000, 20_000, 20),
}


def estimator_fit(module: Any, job: Job, x: Any, y: Any, **settings: Any) -> Fit:
    kind = module.MLPRegressor if job.regression else module.MLPClassifier
    model = kind(
        hidden_layer_sizes=job.widths[1:-1],
        batch_size=job.batch,
        max_iter=job.epochs,
        n_iter_no_change=job.epochs,
        learning_rate_init=2 * SGD_RATE if job.optimizer == "sgd" else 1e-3,
        momentum=0,
        alpha=0,
        random_state=0,
        **settings,
    )
    return lambda: model.fit(x, y)


def indwell_fits(job: Job, device: str, threads: int) -> Iterator[Fit]:
    import indwell

    x, y = job.data()
    if device == "cuda":
        import torch

        x = torch.from_numpy(x).cuda()
    yield estimator_fit(indwell, job, x, y, solver=job.optimizer, device=device, threads=threads)


def sklearn_fits(job: Job, device: str, threads: int) -> Iterator[Fit]:
    from sklearn import neural_network
    from threadpoolctl import threadpool_limits

    solver = "sgd" if job.optimizer == "sgd" else "adam"  # it has no AdamW, and Adam is less work
    for count in {1, threads} if device == "cpu" else ():
        with threadpool_limits(count):
            yield estimator_fit(neural_network, job, *job.data(), solver=solver, shuffle=False)


def torch_fits(job: Job, device: str, threads: int) -> Iterator[Fit]:
    import torch

    torch.set_float32_matmul_precision("high")  # TF32, as JAX
    x, y = (torch.from_numpy(part).to(device) for part in job.data())
    batches = list(
        zip(x.split(job.batch), (y[:, None] if job.regression else y).split(job.batch), strict=True)
    )
    layers = [layer for pair in pairwise(job.widths) for layer in (torch.nn.Linear(*pair), torch.nn.ReLU())]
    net = torch.nn.Sequential(*layers[:-1]).to(device)
    loss = torch.nn.MSELoss() if job.regression else torch.nn.CrossEntropyLoss()
    optimizer = (
        torch.optim.SGD(net.parameters(), SGD_RATE, fused=True)
        if job.optimizer == "sgd"
        else torch.optim.AdamW(net.parameters(), fused=True, capturable=device == "cuda")
    )

    def epoch() -> None:
        for features, targets in batches:
            optimizer.zero_grad()
            loss(net(features), targets).backward()
            optimizer.step()

    def repeat(one_epoch: Fit) -> None:
        for _ in range(job.epochs):
            one_epoch()
        if device == "cuda":
            torch.cuda.synchronize()

    if device == "cpu":
        for count in {1, threads}:
            torch.set_num_threads(count)
            yield lambda: repeat(epoch)
        return
    with torch.cuda.stream(torch.cuda.Stream()):
        epoch()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        epoch()
    yield lambda: repeat(graph.replay)


def jax_fits(job: Job, device: str, threads: int) -> Iterator[Fit]:
    os.environ["JAX_PLATFORMS"] = device
    import jax
    import numpy as np
    import optax

    batches = tuple(jax.device_put(part.reshape(-1, job.batch, *part.shape[1:])) for part in job.data())
    rng = np.random.default_rng(0)
    start = jax.device_put(
        [(rng.normal(0, a**-0.5, (a, b)).astype("f4"), np.zeros(b, "f4")) for a, b in pairwise(job.widths)]
    )
    rule = optax.sgd(SGD_RATE) if job.optimizer == "sgd" else optax.adamw(1e-3)

    def loss(layers: Any, x: Any, y: Any) -> Any:
        for weights, biases in layers[:-1]:
            x = jax.nn.relu(x @ weights + biases)
        z = x @ layers[-1][0] + layers[-1][1]
        if job.regression:
            return ((z[:, 0] - y) ** 2).mean()
        return optax.softmax_cross_entropy_with_integer_labels(z, y).mean()

    def step(state: Any, batch: Any) -> Any:
        updates, moments = rule.update(jax.grad(loss)(state[0], *batch), state[1], state[0])
        return (optax.apply_updates(state[0], updates), moments), None

    def compiled(unroll: int) -> Fit:
        @jax.jit
        def train(layers: Any, data: Any) -> Any:
            def epoch(_: int, state: Any) -> Any:
                return jax.lax.scan(step, state, data, unroll=unroll)[0]

            epoch_unroll = unroll if job.batch == job.rows else 1
            return jax.lax.fori_loop(0, job.epochs, epoch, (layers, rule.init(layers)), unroll=epoch_unroll)[
                0
            ]

        return lambda: jax.block_until_ready(train(start, batches))

    yield from map(compiled, (1, 10))


CONTESTANTS = {"indwell": indwell_fits, "jax": jax_fits, "torch": torch_fits, "sklearn": sklearn_fits}


def median_ms(fit: Fit) -> float:
    """After one call to warm up: three calls, and more while they have taken under 0.3 s."""
    fit()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.3:
        start = time.perf_counter()
        fit()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def best_times(name: str, jobs: list[str], device: str, threads: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    times = {job: [median_ms(fit) for fit in CONTESTANTS[name](JOBS[job], device, threads)] for job in jobs}
    return {job: min(variants) for job, variants in times.items() if variants}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--only", choices=CONTESTANTS, help="time one of them, and print JSON")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    if args.only:
        print(json.dumps(best_times(args.only, args.jobs, args.device, args.threads)))
        return

    results = {}
    for name in CONTESTANTS:
        if find_spec(name) is None:
            print(f"skipped {name}: it is not installed", file=sys.stderr)
        elif times := json.loads(subprocess.check_output([sys.executable, *sys.argv, "--only", name])):
            results[name] = times
    print("| job | " + " | ".join(f"{name}, ms" for name in results) + " | fastest peer / indwell |")
    print("|---" * (len(results) + 2) + "|")
    for job in args.jobs:
        peers = [times[job] for name, times in results.items() if name != "indwell"]
        ratio = f"{min(peers) / results['indwell'][job]:.2f}" if peers and "indwell" in results else ""
        print(
            f"| {JOBS[job]} | "
            + " | ".join(f"{times[job]:.1f}" for times in results.values())
            + f" | {ratio} |"
        )


if __name__ == "__main__":
    main()
