"""Random weights at the shapes of the TinyStories models, in each program's file format."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

VOCABULARY, CONTEXT = 32_000, 1024
MATRICES = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down", "ffn_up"]  # in file order


@dataclass(frozen=True)
class Shape:
    width: int
    hidden: int
    layers: int
    heads: int


SHAPES = {
    "stories15M": Shape(288, 768, 6, 6),
    "stories42M": Shape(512, 1376, 8, 8),
    "stories110M": Shape(768, 2048, 12, 12),
}


class RandomModel:
    """Writes each of its files into `folder` when it is first asked for."""

    def __init__(self, shape: Shape, folder: Path) -> None:
        self.shape, self.folder = shape, folder
        generator = np.random.default_rng(0)

        def normal(*size: int) -> Floats:
            return 0.02 * generator.standard_normal(size, np.float32)

        width, hidden = shape.width, shape.hidden
        sizes = {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
        self.embedding = normal(VOCABULARY, width)
        self.embedding[1:3] *= 0.01  # so that the tokens that end a text are never the likeliest
        self.matrices = {name: normal(shape.layers, *sizes.get(name, (width, width))) for name in MATRICES}
        self.gains = {name: 1 + normal(shape.layers, width) for name in ("attn_norm", "ffn_norm")}
        self.final_gains = 1 + normal(width)

    def dimensions(self) -> bytes:
        shape = self.shape
        sizes = shape.width, shape.hidden, shape.layers, shape.heads, shape.heads, VOCABULARY, CONTEXT
        return struct.pack("<7i", *sizes)

    def write(self, name: str, parts: list[bytes | NDArray[np.generic]]) -> Path:
        with (self.folder / name).open("wb") as file:
            file.writelines(parts)
        return self.folder / name

    @cached_property
    def tokenizer(self) -> Path:
        pieces = ["<unk>", "\n<s>\n", "\n</s>\n", *(f"<0x{byte:02X}>" for byte in range(256)), " "]
        pieces += [f" w{token}" for token in range(len(pieces), VOCABULARY)]
        entries = [struct.pack("<fI", 0, len(piece)) + piece.encode() for piece in pieces]
        return self.write("tokenizer.bin", [struct.pack("<I", max(map(len, pieces))), *entries])

    @cached_property
    def legacy(self) -> Path:
        matrices = list(self.matrices.values())
        unused = np.zeros((CONTEXT, self.shape.width // self.shape.heads), np.float32)
        attention, ffn = [self.gains["attn_norm"], *matrices[:4]], [self.gains["ffn_norm"], *matrices[4:]]
        parts = [self.dimensions(), self.embedding, *attention, *ffn, self.final_gains, unused]
        return self.write("legacy.bin", parts)

    @cached_property
    def int8(self) -> Path:
        group = 64 if self.shape.width % 64 == 0 else 32
        header = struct.pack("<Ii", 0x616B3432, 2) + self.dimensions() + struct.pack("<Bi", 1, group)
        parts = [header.ljust(256, b"\0"), *self.gains.values(), self.final_gains]
        for matrix in [self.embedding, *(layer for layers in self.matrices.values() for layer in layers)]:
            groups = matrix.reshape(-1, group)
            scales = np.abs(groups).max(1, keepdims=True) / 127
            parts += [np.rint(groups / scales).astype(np.int8), scales]
        return self.write("int8.bin", parts)

    def named_tensors(self) -> Iterator[tuple[str, Floats]]:
        yield "token_embd", self.embedding
        yield "output_norm", self.final_gains
        for layer in range(self.shape.layers):
            for name, layers in (self.gains | self.matrices).items():
                yield f"blk.{layer}.{name}", layers[layer]

    def gguf(self, kind: str) -> Path:
        """With matrices of `kind`, such as Q8_0."""
        import gguf

        path = self.folder / f"{kind}.gguf"
        if path.exists():
            return path
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_context_length(CONTEXT)
        writer.add_embedding_length(self.shape.width)
        writer.add_feed_forward_length(self.shape.hidden)
        writer.add_block_count(self.shape.layers)
        writer.add_head_count(self.shape.heads)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_vocab_size(VOCABULARY)
        writer.add_tokenizer_model("none")
        for name, values in self.named_tensors():
            stored = gguf.GGMLQuantizationType[kind if values.ndim == 2 else "F32"]
            writer.add_tensor(f"{name}.weight", gguf.quantize(values, stored), raw_dtype=stored)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path
