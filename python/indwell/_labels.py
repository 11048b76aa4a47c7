"""Class labels: from a user's values to class numbers, and to and from their spelling in a model file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from indwell._core import LabelType, Target, Task

_KINDS = {"b": LabelType.boolean, "i": LabelType.integer, "u": LabelType.integer, "f": LabelType.real}
_READERS: dict[LabelType, Callable[[str], Any]] = {
    LabelType.text: str,
    LabelType.integer: int,
    LabelType.real: float,
    LabelType.boolean: lambda label: label.lower() == "true",
}


def find_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the sorted classes, and the position of each of `y` among them."""
    if y.dtype.kind != "i" or y.size == 0 or y.min() < 0 or y.max() > y.size:
        return np.unique(y, return_inverse=True)
    # Counting, as sorting the labels can take as long as a GPU takes to train on them.
    present = np.bincount(y) > 0
    return np.flatnonzero(present).astype(y.dtype), (np.cumsum(present) - 1)[y]


def class_numbers(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give the position of each of `y` in the sorted `classes`."""
    unknown = np.setdiff1d(y, classes)
    if unknown.size > 0:
        raise ValueError(f"y has classes that are not in classes_: {unknown} are not among {classes}.")
    return np.searchsorted(classes, y)


def spell(classes: np.ndarray) -> Target:
    labels = classes.astype(str) if classes.dtype.kind == "S" else classes
    return Target(
        Task.classify, [str(label) for label in labels], _KINDS.get(classes.dtype.kind, LabelType.text)
    )


def read(target: Target, dtype: str | None) -> np.ndarray:
    """Undo `spell`. `dtype` is that of the original classes, if Python saved them."""
    return np.array([_READERS[target.label_type](label) for label in target.labels], dtype)
