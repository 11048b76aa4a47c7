"""The matrix product: sends float32 arrays straight to the core, and prepares anything else."""

from typing import Any

from indwell import _core
from indwell._arrays import HOST, place_of, share, shared_place
from indwell._core import quick_matmul


def matmul(
    a: Any,
    b: Any,
    out: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    precision: str = "float32",
    device: object = "auto",
    threads: int | None = None,
) -> Any:
    """Give `alpha * (a @ b) + beta * out` in float32, with NumPy's rules for vectors and batches.

    Parameters
    ----------
    a, b : NumPy, PyTorch, CuPy or JAX arrays, or anything that NumPy can make an array of
        Float32 is read in place, whatever its strides. Other real types are converted to it.
    out : array, optional
        A writable float32 array of the product's shape, which may overlap `a` or `b`.
    alpha, beta : float
        A `beta` other than 0 needs `out`.
    precision : {"float32", "tf32", "bfloat16"}
        The last two let a GPU round the operands to 11 or 8 significant bits, where that is faster.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        "auto" is the GPU that holds the arrays or, for host arrays, whichever device finishes first.
    threads : int, optional
        CPU threads. By default all that the process may use, and at most OMP_NUM_THREADS.

    Returns
    -------
    `out`, or a new array of the inputs' library on their device. On a GPU, the work is queued on PyTorch's
    or CuPy's current stream.
    """
    settings = (alpha, beta, precision, device, threads)
    product = quick_matmul(a, b, out, settings)
    return _prepare_and_multiply(a, b, out, settings) if product is None else product


def _prepare_and_multiply(a: Any, b: Any, out: Any, settings: "_core.MatmulSettings") -> Any:
    places = {"a": place_of(a), "b": place_of(b)} | ({} if out is None else {"out": place_of(out)})
    place = shared_place(places, leader="out" if out is not None else "b" if places["a"] is HOST else "a")
    a, b = places["a"].as_floats(a, "a"), places["b"].as_floats(b, "b")
    left, right = share(a, place), share(b, place)

    if out is not None:
        target = place.as_target(out)
    elif place.mutable:
        target = place.empty(_core.product_shape(left, right))
    else:
        return place.adopt(_core.finished_matmul(left, right, settings))

    if not _core.matmul_into(left, right, place.share(target), settings, place.stream):
        target = place.copy(target)  # it overlaps an input
        _core.matmul_into(left, right, place.share(target), settings, place.stream)
    if out is None:
        return target[()] if place is HOST and target.ndim == 0 else target
    place.store(target, out)
    return out
