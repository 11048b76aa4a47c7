"""Times calls on the host, or on PyTorch's current stream. PyTorch is imported only for that."""

import time
from collections.abc import Callable

Call = Callable[[], object]


def host_seconds(call: Call, count: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def gpu_seconds(call: Call, count: int) -> float:
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    host_seconds(call, count)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / count


def as_graph(call: Call, count: int = 1) -> Call:
    """The call must have run before, as a capture allows no compiling."""
    import torch

    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()  # torch.cuda.graph may also collect garbage, which outlasts the timing
    host_seconds(call, count)
    graph.capture_end()
    return graph.replay
