"""Small models, trained and run resident on a GPU, or with SIMD on a CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from indwell import _core

if TYPE_CHECKING:
    from indwell._matmul import matmul
    from indwell._stencil import stencil
    from indwell.language_model import LanguageModel
    from indwell.model import Model, load
    from indwell.neural_network import MLPClassifier, MLPRegressor

__all__ = ["LanguageModel", "MLPClassifier", "MLPRegressor", "Model", "info", "load", "matmul", "stencil"]
__version__ = _core.version

# Imported on first use, as scikit-learn takes a second to import.
_HOMES = {
    "LanguageModel": "language_model",
    "MLPClassifier": "neural_network",
    "MLPRegressor": "neural_network",
    "Model": "model",
    "load": "model",
    "matmul": "_matmul",
    "stencil": "_stencil",
}


def info() -> dict[str, Any]:
    """Describe this build and machine: `devices` lists those usable, and `gpu_problem` says why no GPU is."""
    return _core.system_info()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'indwell' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"indwell.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
