"""Passes NumPy, PyTorch, CuPy and JAX arrays to the core and back, each on its own device and stream."""

import sys
from numbers import Complex, Number, Real
from typing import Any

import numpy as np

UNORDERED = -1  # tells DLPack to order no streams: the core works on the library's own


class Place:
    """An array library and a device: where an input lives, and where its answers go. This one is NumPy's."""

    xp: Any = np
    device: Any = None
    stream = 0
    mutable = True

    def __str__(self) -> str:
        return "a NumPy array"

    def same_as(self, other: "Place") -> bool:
        return self.xp is other.xp and self.device == other.device

    def lend(self, array: Any) -> Any:
        """Give the core a dense float32 matrix, which is `array`'s own memory if that is one already."""
        return np.ascontiguousarray(array, np.float32)

    def as_floats(self, array: Any, name: str, kind: str = "float32") -> Any:
        """Give aligned values of type `kind` and any strides, in `array`'s own memory if it holds such."""
        _refuse_unless_dense(array, name)
        array = np.asarray(on_host(array))
        for held in set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}:
            if not (np.can_cast(held, kind, "same_kind") or _is_real_object(held)):
                raise _not_real(name, held.__name__)
        try:
            with np.errstate(all="ignore", over="raise"):
                return array.astype(kind, copy=not array.flags.aligned)
        except (FloatingPointError, OverflowError):
            raise ValueError(f"{name} holds a value beyond {kind}'s range; scale it down") from None

    def float_type_for(self, array: Any) -> str:
        """Name the narrower of float32 and float64 that suits `array`'s values."""
        dtype = getattr(array, "dtype", None)
        is_float = "float" in str(getattr(dtype, "name", dtype))
        return "float32" if is_float and getattr(dtype, "itemsize", 8) <= 4 else "float64"

    def as_target(self, out: Any, kind: str = "float32") -> Any:
        """Give an array for the core to write `out`'s values to: `out`, or else a copy for `store`."""
        _refuse_unless_dense(out, "out")
        if not isinstance(out, np.ndarray) or out.dtype != kind:
            raise _not_a_target(out, kind)
        if not out.flags.writeable:
            raise ValueError("out is read-only; pass a writable array")
        return out if out.flags.aligned else self.copy(out)

    def store(self, target: Any, out: Any) -> None:
        if target is not out:
            out[...] = target

    def share(self, array: Any) -> Any:
        """Give the core a float array's own memory."""
        return array

    def empty(self, shape: tuple[int, ...], kind: str = "float32") -> Any:
        return np.empty(shape, kind)

    def copy(self, array: Any) -> Any:
        return array.copy()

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

    library: str

    def __init__(self, module: Any, array: Any) -> None:
        self.xp = module
        self.device = array.device

    def __str__(self) -> str:
        return f"a {self.library} array on {self.device}"

    def as_floats(self, array: Any, name: str, kind: str = "float32") -> Any:
        if not is_real(array):
            raise _not_real(name, array.dtype)
        # NumPy's conversion finds the values that overflow. On a GPU, that would mean a wait.
        if array.dtype == self.xp.float64 and kind == "float32" and not self.on_gpu(array):
            return HOST.as_floats(self.to_host(array), name)
        return self.cast(array, kind)

    def as_target(self, out: Any, kind: str = "float32") -> Any:
        if not self.mutable:
            raise ValueError(f"a {self.library} array cannot be written to; leave out at None")
        if out.dtype != getattr(self.xp, kind):
            raise _not_a_target(out, kind)
        return self.cast(out, kind)

    def on_gpu(self, array: Any) -> bool:
        return True

    def cast(self, array: Any, kind: str = "float32") -> Any:
        """Do `as_floats`'s conversion, with none of its checks."""
        return array.astype(kind)

    def adopt(self, result: Any) -> Any:
        return self.xp.from_dlpack(result)

    def can_hold(self, values: np.ndarray) -> bool:
        return values.dtype.kind in "biuf"


class Torch(Framework):
    library = "PyTorch"

    def __init__(self, module: Any, array: Any) -> None:
        super().__init__(module, array)
        if array.is_cuda:
            self.stream = module.cuda.current_stream(self.device).cuda_stream

    def lend(self, array: Any) -> Any:
        return self.share(self.cast(array).contiguous())

    def as_floats(self, array: Any, name: str, kind: str = "float32") -> Any:
        self._check(array, name)
        return super().as_floats(array, name, kind)

    def as_target(self, out: Any, kind: str = "float32") -> Any:
        self._check(out, "out")
        return super().as_target(out, kind)

    def _check(self, tensor: Any, name: str) -> None:
        torch = self.xp
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise ValueError(f"{name} is a sparse, nested or quantized tensor; pass a plain dense one")
        if not (tensor.is_cpu or tensor.is_cuda):
            raise ValueError(f"{name} is on {tensor.device}; move it to the CPU or an NVIDIA GPU")
        if hasattr(getattr(torch, "jit", None), "trace") and torch.jit.is_tracing():
            raise ValueError(
                "torch.jit.trace cannot record indwell's work; use PyTorch's operations in a traced model"
            )
        has_tangent = torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
        if has_tangent or (tensor.requires_grad and torch.is_grad_enabled()):
            raise ValueError(
                f"{name} requires a gradient, which indwell does not compute; detach it, or use PyTorch"
            )

    def on_gpu(self, array: Any) -> bool:
        return bool(array.is_cuda)

    def cast(self, array: Any, kind: str = "float32") -> Any:
        # A negated view keeps its sign in a flag, which DLPack drops.
        return array.to(getattr(self.xp, kind)).resolve_neg()

    def store(self, target: Any, out: Any) -> None:
        super().store(target, out)
        self.xp.autograd.graph.increment_version(out)

    def share(self, array: Any) -> Any:
        return self.xp.to_dlpack(array.detach())

    def empty(self, shape: tuple[int, ...], kind: str = "float32") -> Any:
        return self.xp.empty(shape, dtype=getattr(self.xp, kind), device=self.device)

    def copy(self, array: Any) -> Any:
        return array.clone()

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
    library = "CuPy"

    def __init__(self, module: Any, array: Any) -> None:
        super().__init__(module, array)
        with self.device:
            self.stream = module.cuda.get_current_stream().ptr

    def lend(self, array: Any) -> Any:
        with self.device:
            dense = self.xp.ascontiguousarray(array, np.float32)
        return self.share(dense)

    def cast(self, array: Any, kind: str = "float32") -> Any:
        if array.dtype == kind:
            return array
        with self.device:
            return array.astype(kind)

    def store(self, target: Any, out: Any) -> None:
        with self.device:
            super().store(target, out)

    def share(self, array: Any) -> Any:
        # DLPack counts strides in values, and CuPy rounds any that it cannot.
        if any(stride % array.itemsize for stride in array.strides):
            raise ValueError("a CuPy array's strides are not whole values; pass a copy of it")
        return array.__dlpack__(stream=UNORDERED)

    def empty(self, shape: tuple[int, ...], kind: str = "float32") -> Any:
        with self.device:
            return self.xp.empty(shape, kind)

    def copy(self, array: Any) -> Any:
        with self.device:
            return array.copy()

    def to_host(self, array: Any) -> np.ndarray:
        with self.device:
            return np.asarray(array.get())

    def from_host(self, array: np.ndarray) -> Any:
        with self.device:
            return self.xp.asarray(array)


class Jax(Framework):
    """JAX has no current stream, so its inputs are waited for."""

    library = "JAX"
    mutable = False

    def __init__(self, module: Any, array: Any) -> None:
        if isinstance(array, module.core.Tracer):
            raise ValueError("a traced JAX array has no values yet; call indwell outside jit, grad and vmap")
        super().__init__(module.numpy, array)

    def lend(self, array: Any) -> Any:
        return self.share(self.cast(array))

    def float_type_for(self, array: Any) -> str:
        # By default JAX has no float64.
        return super().float_type_for(array) if self.xp.result_type(float) == np.float64 else "float32"

    def copy(self, array: Any) -> Any:
        return array.copy().block_until_ready()

    def on_gpu(self, array: Any) -> bool:
        return all(device.platform != "cpu" for device in array.devices())

    def share(self, array: Any) -> Any:
        if len(array.devices()) > 1:
            raise ValueError("a JAX array is spread over several devices; put it on one with jax.device_put")
        return array.block_until_ready().__dlpack__()

    def adopt(self, result: Any) -> Any:
        return self.xp.from_dlpack(result, device=self.device)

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


def shared_place(places: dict[str, Place], leader: str) -> Place:
    """Find the one library and device of a call. Inputs of NumPy's may stand beside any other's."""
    place = places[leader]
    for name, own in places.items():
        if own is not HOST and not own.same_as(place):
            raise ValueError(f"{name} is {own} and {leader} is {place}; move them to one library and device")
    return place


def share(array: Any, place: Place) -> Any:
    """Give the core the memory of an array that is `place`'s or NumPy's."""
    return array if isinstance(array, np.ndarray) else place.share(array)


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
    return place is not HOST and place_of(array).same_as(place)


def is_real(array: Any) -> bool:
    return "complex" not in str(array.dtype)


def _is_real_object(kind: type) -> bool:
    # Decimal, as databases give, is a Number but not a Complex. NumPy's timedelta counts as an integer.
    is_number = issubclass(kind, Real) or (issubclass(kind, Number) and not issubclass(kind, Complex))
    return is_number and not issubclass(kind, np.generic)


def _refuse_unless_dense(array: Any, name: str) -> None:
    if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise ValueError(f"{name} is a masked array, whose mask would be lost; pass {name}.filled(0)")
    if hasattr(type(array), "todense"):
        raise ValueError(f"{name} is a sparse matrix; make it dense")


def _not_real(name: str, kind: object) -> ValueError:
    return ValueError(f"{name} holds {kind} values; pass only real numbers")


def _not_a_target(out: Any, kind: str) -> ValueError:
    given = f"an array of {out.dtype}" if hasattr(out, "__dlpack__") else f"a {type(out).__name__} object"
    return ValueError(f"out must be a {kind} array; got {given}")


def look_up(labels: np.ndarray, positions: Any, place: Place) -> Any:
    """Give the label at each position: in `place` if it can hold such labels, else in NumPy."""
    if place.can_hold(labels):
        return place.from_host(labels)[place.integers(positions)]
    return labels[place.to_host(positions).astype(int)]
