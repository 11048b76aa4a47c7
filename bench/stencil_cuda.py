"""Times work on PyTorch's current stream."""

import torch
from stencil_case import Call, host_seconds


def seconds(call: Call, count: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    host_seconds(call, count)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / count


def as_graph(call: Call) -> Call:
    call()  # compiles, which a capture does not allow
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    call()
    graph.capture_end()
    return graph.replay
