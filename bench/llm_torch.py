"""Greedy decoding by torch.compile under a CUDA graph, as a process that llm.py starts.

    python bench/llm_torch.py stories15M bfloat16 256

It prints a line once it has compiled, and then its tokens a second for each line that it reads. This is its
best case: the projections are concatenated, and no token goes to the host.
"""

import sys
import time
from typing import NamedTuple

import torch
import torch._inductor.config
from llm_models import SHAPES, VOCABULARY, Shape
from torch import Tensor
from torch.nn.functional import linear, silu


class Layer(NamedTuple):
    attention_gains: Tensor
    qkv: Tensor
    output: Tensor
    ffn_gains: Tensor
    gate_up: Tensor
    down: Tensor
    keys: Tensor  # by head and position
    values: Tensor


def normalised(x: Tensor, gains: Tensor) -> Tensor:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype) * gains


def turned(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    even, odd = x[..., ::2], x[..., 1::2]
    return torch.stack([even * cosines - odd * sines, even * sines + odd * cosines], -1).flatten(-2)


@torch.compile(fullgraph=True, dynamic=False)
def run_layer(x: Tensor, layer: Layer, position: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    heads, positions, head_size = layer.keys.shape
    turn = cosines[position], sines[position]
    query, key, value = linear(normalised(x, layer.attention_gains), layer.qkv).view(3, heads, 1, head_size)
    layer.keys[:, position] = turned(key, *turn)
    layer.values[:, position] = value
    # Written as sums, these products fuse with their neighbours.
    scores = (turned(query, *turn) * layer.keys).sum(-1) * head_size**-0.5
    unseen = torch.arange(positions, device=x.device) > position
    shares = scores.masked_fill(unseen, -torch.inf).softmax(-1)
    x = x + linear((shares.unsqueeze(-1) * layer.values).sum(1).view(1, -1), layer.output)
    gate, up = linear(normalised(x, layer.ffn_gains), layer.gate_up).chunk(2, -1)
    return x + linear(silu(gate) * up, layer.down)


@torch.compile(fullgraph=True, dynamic=False)
def advance(x: Tensor, gains: Tensor, classifier: Tensor, token: Tensor, position: Tensor) -> None:
    token.copy_(linear(normalised(x, gains), classifier).argmax(-1))
    position.add_(1)


class Decoder:
    def __init__(self, shape: Shape, dtype: torch.dtype, positions: int, device: str = "cuda") -> None:
        def normal(*size: int) -> Tensor:
            return (0.02 * torch.randn(size, device=device)).to(dtype)

        width, hidden, head_size = shape.width, shape.hidden, shape.width // shape.heads
        self.embedding, self.final_gains = normal(VOCABULARY, width), 1 + normal(width)
        self.layers = [
            Layer(
                attention_gains=1 + normal(width),
                qkv=normal(3 * width, width),
                output=normal(width, width),
                ffn_gains=1 + normal(width),
                gate_up=normal(2 * hidden, width),
                down=normal(width, hidden),
                keys=normal(shape.heads, positions, head_size),
                values=normal(shape.heads, positions, head_size),
            )
            for _ in range(shape.layers)
        ]
        angles = torch.outer(torch.arange(positions), 1e4 ** (-torch.arange(0, head_size, 2) / head_size))
        self.turns = angles.cos().to(device, dtype), angles.sin().to(device, dtype)
        self.token = torch.ones(1, dtype=torch.long, device=device)
        self.position = torch.zeros_like(self.token)

    def step(self) -> None:
        x = self.embedding[self.token]
        for layer in self.layers:
            x = run_layer(x, layer, self.position, *self.turns)
        advance(x, self.final_gains, self.embedding, self.token, self.position)


@torch.no_grad()
def main(shape: str, dtype: str, tokens: int) -> None:
    # Besides tuning, this turns the matrix-vector products into reductions, which fuse with their neighbours.
    torch._inductor.config.coordinate_descent_tuning = True
    decoder = Decoder(SHAPES[shape], getattr(torch, dtype), tokens)
    for _ in range(3):
        decoder.position.zero_()
        decoder.step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        decoder.step()

    def rate() -> float:
        decoder.position.zero_()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(tokens):
            graph.replay()
        torch.cuda.synchronize()
        return tokens / (time.perf_counter() - start)

    print(rate(), flush=True)
    for _ in sys.stdin:
        print(max(rate(), rate()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
