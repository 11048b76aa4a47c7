"""Passes NumPy, PyTorch, CuPy and JAX arrays to the core and back, each on its own device and stream."""

import sys
from typing import Any

import numpy as np

LEGACY_STREAM = 1  # how DLPack spells CUDA's default stream


class Place:
    """An array library and a device: where an input lives, and where its answers go. This one is NumPy's."""

    xp: Any = np
    device: Any = None
    stream = 0

    def lend(self, array: Any) -> Any:
        """Give the core a dense float32 matrix, which is `array`'s own memory if that is one already."""
        return np.ascontiguousarray(array, np.float32)

    def adopt(self, result: Any) -> Any:
        """Wrap a matrix from the core, without a copy."""
        return np.asarray(result)

    def to_host(self, array: Any) -> np.ndarray:
        return np.asarray(array)

    def from_host(self, array: np.ndarray) -> Any:
        return array

    def integers(self, array: Any) -> Any:
        return array.astype(int)

    def can_hold(self, values: np.ndarray) -> bool:
        return True


class Framework(Place):
    """A library whose arrays may be on a GPU."""

    def __init__(self, module: Any, array: Any) -> None:
        self.xp = module
        self.device = array.device

    def adopt(self, result: Any) -> Any:
        return self.xp.from_dlpack(result)

    def can_hold(self, values: np.ndarray) -> bool:
        return values.dtype.kind in "biuf"


class Torch(Framework):
    def __init__(self, module: Any, array: Any) -> None:
        super().__init__(module, array)
        if array.is_cuda:
            self.stream = module.cuda.current_stream(self.device).cuda_stream

    def lend(self, array: Any) -> Any:
        return self.xp.to_dlpack(array.detach().float().contiguous())

    def to_host(self, array: Any) -> np.ndarray:
        array = array.float() if array.dtype == self.xp.bfloat16 else array
        return np.asarray(array.numpy(force=True))

    def from_host(self, array: np.ndarray) -> Any:
        return self.xp.tensor(array, device=self.device)

    def integers(self, array: Any) -> Any:
        return array.long()

    def can_hold(self, values: np.ndarray) -> bool:
        # PyTorch cannot index its wider unsigned types.
        return values.dtype.kind in "bif" or values.dtype == np.uint8


class CuPy(Framework):
    def __init__(self, module: Any, array: Any) -> None:
        super().__init__(module, array)
        with self.device:
            self.stream = module.cuda.get_current_stream().ptr

    def lend(self, array: Any) -> Any:
        with self.device:
            return self.xp.ascontiguousarray(array, np.float32).__dlpack__(
                stream=self.stream or LEGACY_STREAM
            )

    def to_host(self, array: Any) -> np.ndarray:
        with self.device:
            return np.asarray(array.get())

    def from_host(self, array: np.ndarray) -> Any:
        with self.device:
            return self.xp.asarray(array)


class Jax(Framework):
    """JAX has no current stream, so its inputs are waited for."""

    def __init__(self, module: Any, array: Any) -> None:
        super().__init__(module.numpy, array)

    def lend(self, array: Any) -> Any:
        return array.astype(np.float32).block_until_ready().__dlpack__()

    def from_host(self, array: np.ndarray) -> Any:
        return self.xp.asarray(array, device=self.device)

    def can_hold(self, values: np.ndarray) -> bool:
        # By default JAX narrows 64-bit values in silence.
        return super().can_hold(values) and np.array_equal(self.xp.asarray(values), values)


HOST = Place()
_FRAMEWORKS = (("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy), ("jax", "Array", Jax))


def place_of(array: Any) -> Place:
    """Find where `array` lives, without importing any framework."""
    if type(array) is not np.ndarray:
        for name, array_type, framework in _FRAMEWORKS:
            module = sys.modules.get(name)
            if isinstance(array, getattr(module, array_type, ())):
                return framework(module, array)
    return HOST


def on_host(array: Any) -> Any:
    """Give a framework's array, or any that has only DLPack, as NumPy's; and leave anything else as it is."""
    place = place_of(array)
    if place is not HOST:
        return place.to_host(array)
    return (
        np.from_dlpack(array) if hasattr(array, "__dlpack__") and not hasattr(array, "__array__") else array
    )


def lives_in(array: Any, place: Place) -> bool:
    """Tell whether `array` is a framework's, and ordered on the same stream as `place`."""
    own = place_of(array)
    return place is not HOST and own.xp is place.xp and own.device == place.device


def is_real(array: Any) -> bool:
    return "complex" not in str(array.dtype)


def look_up(labels: np.ndarray, positions: Any, place: Place) -> Any:
    """Give the label at each position: in `place` if it can hold such labels, else in NumPy."""
    if place.can_hold(labels):
        return place.from_host(labels)[place.integers(positions)]
    return labels[place.to_host(positions).astype(int)]
