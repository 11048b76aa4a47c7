"""Text from a Llama-family model."""

import os
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from indwell import _core
from indwell._arrays import HOST
from indwell._core import WeightType
from indwell._rules import AMOUNT, FLAG, MOST, Rule, check, is_integer, number, one_of
from indwell._run import run_options

Prompt: TypeAlias = str | Iterable[int]

_WEIGHT_TYPES = {
    **WeightType.__members__,
    "float32": WeightType.f32,
    "float16": WeightType.f16,
    "bfloat16": WeightType.bf16,
}
_COUNT = Rule("an integer, at least 0", lambda value: is_integer(value) and value >= 0)
_TOP_P = number("from 0 to 1", lambda value: 0 <= value <= 1)
_SEED = Rule(
    "None or an integer from 0 to 2**64 - 1",
    lambda value: value is None or (is_integer(value) and 0 <= int(value) < 2**64),
)


class LanguageModel:
    """A llama2.c checkpoint on a device. Any number of threads may use it at once.

    Parameters
    ----------
    path : the checkpoint, in the legacy format, version 1 or version 2
    tokenizer : by default `tokenizer.bin`, in the working folder or else beside the checkpoint
    weights : "f32", "f16", "bf16" or "int8" converts the weights as they load
    device : "cpu", "cuda", "cuda:N", or "auto" for whichever gives tokens faster
    threads : CPU threads; by default all that the process may use

    Attributes
    ----------
    device, weights : those in use
    shape : a dict of width, hidden, layers, heads, kv_heads, head_size, vocabulary and context
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        tokenizer: str | os.PathLike[str] | None = None,
        *,
        weights: str | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        if weights is not None:
            check("weights", weights, one_of(_WEIGHT_TYPES))
        for file in (path, tokenizer or path):
            Path(file).stat()  # raises FileNotFoundError, as Python's own functions do
        self._model = _core.LanguageModel.load(
            path, tokenizer or "", _WEIGHT_TYPES.get(weights or ""), run_options(device, threads, HOST)
        )

    @property
    def device(self) -> str:
        return self._model.device

    @property
    def weights(self) -> str:
        return self._model.weights.name

    @property
    def shape(self) -> dict[str, int]:
        return self._model.shape

    def __repr__(self) -> str:
        size = "{layers} layers of width {width}".format_map(self.shape)
        return f"<indwell.LanguageModel: {size}, {self.weights}, on {self.device}>"

    def tokenize(self, text: str, *, begin: bool = True) -> list[int]:
        """Give the ids of `text`. With `begin`, the first is the token that starts a text."""
        if not isinstance(text, str):
            raise ValueError(f"The text must be a str; got {type(text).__name__}.")
        return self._model.tokenize(text.encode(), bool(begin))

    def detokenize(self, tokens: Iterable[int]) -> str:
        """Undo `tokenize`. Bytes that form no character become U+FFFD."""
        return self._model.detokenize(_ids(tokens))

    def logits(self, prompt: Prompt) -> np.ndarray:
        """Give a float32 row for each of the prompt's tokens: the scores of the token that follows it."""
        return np.asarray(self._model.logits(self._tokens(prompt)))

    def generate(
        self,
        prompt: Prompt = "",
        max_tokens: int = 256,
        *,
        temperature: float = 1.0,
        top_p: float = 0.9,
        top_k: int = 0,
        seed: int | None = None,
        stop: bool = True,
    ) -> str:
        """Give the text that follows `prompt`, which is text or ids, without the prompt itself.

        It ends after `max_tokens` new tokens, when the context is full or, with `stop`, at the stop token.
        A `temperature` of 0 takes the likeliest token. A `top_k` of 0 and a `top_p` of 1 keep all tokens.
        """
        options = _options(max_tokens, temperature, top_p, top_k, seed, stop)
        return self._model.generate(self._tokens(prompt), options)

    def stream(
        self,
        prompt: Prompt = "",
        max_tokens: int = 256,
        *,
        temperature: float = 1.0,
        top_p: float = 0.9,
        top_k: int = 0,
        seed: int | None = None,
        stop: bool = True,
    ) -> Generator[str, None, None]:
        """As `generate`, but yield each token's text as it comes: "" if it completes no character."""
        options = _options(max_tokens, temperature, top_p, top_k, seed, stop)
        # A generator can be closed, and refuses to run on two threads at once.
        return (text for text in iter(self._model.stream(self._tokens(prompt), options).next, None))

    def _tokens(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return self._model.tokenize_prompt(prompt.encode())
        return _ids(prompt, "The prompt must be a str, or ids")


def _ids(tokens: Iterable[int], rule: str = "Token ids must come") -> list[int]:
    tokens = tokens.tolist() if hasattr(tokens, "tolist") else tokens
    if isinstance(tokens, (str, bytes, bytearray)) or not isinstance(tokens, Iterable):
        raise ValueError(f"{rule} in a list or an array; got {type(tokens).__name__}.")
    ids = list(tokens)
    for token in ids:
        if not is_integer(token) or not -MOST <= int(token) <= MOST:
            raise ValueError(f"{token!r:.40} is not a token; give one flat sequence of integer ids.")
    return list(map(int, ids))


def _options(
    max_tokens: int, temperature: float, top_p: float, top_k: int, seed: int | None, stop: bool
) -> _core.GenerateOptions:
    check("max_tokens", max_tokens, _COUNT)
    check("temperature", temperature, AMOUNT)
    check("top_p", top_p, _TOP_P)
    check("top_k", top_k, _COUNT)
    check("seed", seed, _SEED)
    check("stop", stop, FLAG)
    return _core.GenerateOptions(
        min(int(max_tokens), MOST),
        float(temperature),
        float(top_p),
        min(int(top_k), MOST),
        None if seed is None else int(seed),
        bool(stop),
    )
