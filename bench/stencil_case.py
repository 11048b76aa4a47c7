"""What stencil.py and its peers share. Each peer's module has `prepare(case, grid)`, which gives an Entry."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from timing import Call

COEFFICIENTS = (0.4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1)


@dataclass(frozen=True)
class Case:
    shape: tuple[int, int, int]
    dtype: str = "float32"
    boundary: str = "fixed"
    steps: int = 100

    @staticmethod
    def parse(text: str) -> "Case":
        extents, *words = text.split(",")
        nz, ny, nx = map(int, extents.split("x") if "x" in extents else [extents] * 3)
        case = Case((nz, ny, nx))
        for word in words:
            if word in ("float32", "float64"):
                case = replace(case, dtype=word)
            elif word in ("fixed", "zero", "periodic", "insulated"):
                case = replace(case, boundary=word)
            else:
                case = replace(case, steps=int(word))
        return case

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape))},{self.dtype},{self.boundary},{self.steps}"


@dataclass(frozen=True)
class Entry:
    run: Call  # takes all the steps, from whatever the last run left
    result: Callable[[], Any]  # of all the steps from the case's grid
    settings: str
