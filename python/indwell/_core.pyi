import enum
import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

version: str

def default_threads() -> int: ...
def device_problem(device: str, /) -> str: ...
def system_info() -> dict[str, Any]: ...

class Run:
    def __init__(
        self, device: str, threads: int, stream: int, progress: Callable[[int, float], None] | None
    ) -> None: ...

MatmulSettings: TypeAlias = tuple[float, float, str, object, int | None]

def quick_matmul(a: Any, b: Any, out: Any, settings: MatmulSettings) -> Any: ...
def product_shape(a: Any, b: Any, /) -> tuple[int, ...]: ...
def matmul_into(a: Any, b: Any, out: Any, settings: MatmulSettings, stream: int, /) -> bool: ...
def finished_matmul(a: Any, b: Any, settings: MatmulSettings, /) -> Any: ...

Boundary = enum.Enum("Boundary", "fixed zero periodic insulated")

class StencilOptions:
    def __init__(
        self,
        coefficients: list[float] | None,
        boundaries: list[Boundary] | None,
        steps: int | None,
        until: float | None,
        snapshot_every: int,
        check_finite: bool,
    ) -> None: ...

class StencilResult:
    device: str
    steps: int
    change: float
    converged: bool

def heat(rate: float, /) -> list[float]: ...
def quick_stencil(
    u: Any, out: Any, source: Any, options: StencilOptions, run: Run
) -> tuple[Any, StencilResult] | None: ...
def stencil_into(
    u: Any, out: Any, source: Any, options: StencilOptions, snapshot: Callable[[int], None], run: Run
) -> StencilResult: ...
def empty_grid_like(u: Any, /) -> Any: ...
def wait_for(array: Any, /) -> None: ...

Activation = enum.Enum("Activation", "identity relu tanh sigmoid gelu")
Loss = enum.Enum("Loss", "squared_error poisson binary_cross_entropy softmax_cross_entropy")
Initializer = enum.Enum("Initializer", "glorot he")
Optimizer = enum.Enum("Optimizer", "sgd momentum nesterov rmsprop adam adamw nadam")
Schedule = enum.Enum("Schedule", "constant cosine warm_restarts inverse_scaling adaptive")
Task = enum.Enum("Task", "regress classify multilabel")
LabelType = enum.Enum("LabelType", "text integer real boolean")

class TrainingOptions:
    seed: int
    optimizer: Optimizer
    def __setattr__(self, field: str, value: Any) -> None: ...

class FitReport:
    device: str
    loss_curve: list[float]
    validation_scores: list[float]
    converged: bool
    def take_state(self) -> dict[str, Any]: ...

class Network:
    widths: list[int]
    @staticmethod
    def random(
        widths: list[int], activation: Activation, loss: Loss, bias: bool, seed: int, init: Initializer, /
    ) -> Network: ...
    @staticmethod
    def from_layers(
        weights: list[np.ndarray], biases: list[np.ndarray], activation: Activation, loss: Loss, bias: bool, /
    ) -> Network: ...
    def layers(self) -> tuple[list[np.ndarray], list[np.ndarray]]: ...
    def train(
        self,
        features: Any,
        targets: Any,
        weights: Any,
        options: TrainingOptions,
        state: dict[str, Any] | None,
        run: Run,
    ) -> FitReport: ...
    def predict(self, features: Any, run: Run, /) -> Any: ...
    def classify(self, features: Any, run: Run, /) -> Any: ...

class Table:
    def add_numbers(self, name: str, cells: np.ndarray, /) -> None: ...
    def add_text(self, name: str, cells: list[str], /) -> None: ...

class Target:
    task: Task
    labels: list[str]
    label_type: LabelType
    def __init__(self, task: Task, labels: list[str], label_type: LabelType, /) -> None: ...

class Prediction:
    notes: list[str]
    columns: int
    def take_values(self) -> np.ndarray: ...
    def take_probabilities(self) -> Any: ...

class Model:
    target: Target
    parameters: str
    named: bool
    is_identity: bool
    feature_names: list[str]
    takes_numbers: list[bool]
    def __init__(self, network: Network, names: list[str], target: Target, parameters: str, /) -> None: ...
    @staticmethod
    def load(path: str | os.PathLike[str], /) -> Model: ...
    def save(self, path: str | os.PathLike[str], /) -> None: ...
    @staticmethod
    def from_bytes(content: bytes, /) -> Model: ...
    def to_bytes(self) -> bytes: ...
    def match_features(self, names: list[str], named: bool, /) -> list[int]: ...
    def predict_table(self, table: Table, probabilities: bool, run: Run, /) -> Prediction: ...
    def predict_matrix(self, numbers: Any, probabilities: bool, run: Run, /) -> Prediction: ...
    def predict_file(self, path: str | os.PathLike[str], probabilities: bool, run: Run, /) -> Prediction: ...

WeightType = enum.Enum("WeightType", "f32 f16 bf16 int8")

class GenerateOptions:
    def __init__(
        self, max_tokens: int, temperature: float, top_p: float, top_k: int, seed: int | None, stop: bool, /
    ) -> None: ...

class TokenStream:
    def next(self) -> str | None: ...

class LanguageModel:
    shape: dict[str, int]
    weights: WeightType
    device: str
    @staticmethod
    def load(
        path: str | os.PathLike[str],
        tokenizer: str | os.PathLike[str],
        weights: WeightType | None,
        run: Run,
        /,
    ) -> LanguageModel: ...
    def tokenize(self, text: bytes, begin: bool, /) -> list[int]: ...
    def tokenize_prompt(self, text: bytes, /) -> list[int]: ...
    def detokenize(self, tokens: list[int], /) -> str: ...
    def logits(self, tokens: list[int], /) -> Any: ...
    def generate(self, prompt: list[int], options: GenerateOptions, /) -> str: ...
    def stream(self, prompt: list[int], options: GenerateOptions, /) -> TokenStream: ...
