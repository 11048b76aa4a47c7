"""The seven-point stencil: reads its parameters, and prepares arrays that cannot go straight to the core."""

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from indwell import _core
from indwell._arrays import HOST, Place, on_host, place_of, share, shared_place
from indwell._rules import AMOUNT, FLAG, Rule, check, is_integer, number
from indwell._run import run_options

_BOUNDARIES = _core.Boundary.__members__
_RATE = number("a number from 0 to 1/6", lambda value: not is_integer(value) or abs(value) < sys.maxsize)
_STEPS = Rule("an integer, at least 0", lambda value: is_integer(value) and 0 <= value <= sys.maxsize)
_PERIOD = Rule(
    "a positive integer, if on_snapshot is given", lambda value: _STEPS.allows(value) and value > 0
)
_SNAPSHOT = Rule("a function of the step and the grid, if snapshot_every is given", callable)
_PROGRESS = Rule("a function of the step and the change", callable)


def stencil(
    u: Any,
    coefficients: Any = None,
    *,
    heat: float | None = None,
    steps: int | None = None,
    until: float | None = None,
    boundary: str | Sequence[str] | None = None,
    source: Any = None,
    out: Any = None,
    check_finite: bool = True,
    snapshot_every: int | None = None,
    on_snapshot: Callable[[int, Any], object] | None = None,
    return_info: bool = False,
    progress: Callable[[int, float], None] | None = None,
    device: object = "auto",
    threads: int | None = None,
) -> Any:
    """Step a 3D grid with a seven-point stencil. By default, apply the Laplacian once.

    Parameters
    ----------
    u : a NumPy, PyTorch, CuPy or JAX array with three axes, each at least 3 long
        Float32 and float64 keep their type. Narrower floats become float32, and other real types float64.
    coefficients : seven numbers, optional
        The weights of the cell, then of its neighbours at -1 and +1 along axis 0, axis 1 and axis 2.
    heat : float, optional
        Stands for the coefficients `1 - 6 * heat` and six times `heat`. At most 1/6.
    steps : int, optional
        By default 1. With `until` it is a limit, and by default there is none.
    until : float, optional
        Stop after the first step that changes no cell by more than this.
    boundary : {"fixed", "zero", "periodic", "insulated"}, or one for each axis
        By default "fixed", or "zero" for the Laplacian.
    source : number or array, optional
        Added in each step. It is broadcast to `u`'s shape.
    out : array, optional
        A writable array of the result's shape and type, which may be `u`.
    check_finite : bool
        Whether NaN or infinity in the result is an error. The check waits for a GPU.
    snapshot_every, on_snapshot : int and function, optional
        After each multiple of that many steps, `on_snapshot(step, grid)` gets a copy of the grid.
    return_info : bool
        Whether to give a dict too, of `device`, `steps`, `change` and `converged`.
    progress : function, optional
        `progress(step, change)` is called about ten times a second. The change is 0 without `until`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        "auto" is the GPU that holds the arrays or, for host arrays, whichever device finishes first.
    threads : int, optional
        CPU threads. By default all that the process may use, and at most OMP_NUM_THREADS.

    Returns
    -------
    `out`, or a new array of `u`'s library on its device. On a GPU, the work is queued on PyTorch's or CuPy's
    current stream.
    """
    check("check_finite", check_finite, FLAG)
    for name, value, rule in (
        ("steps", steps, _STEPS),
        ("until", until, AMOUNT),
        ("progress", progress, _PROGRESS),
    ):
        if value is not None:
            check(name, value, rule)
    if snapshot_every is not None or on_snapshot is not None:
        check("snapshot_every", snapshot_every, _PERIOD)
        check("on_snapshot", on_snapshot, _SNAPSHOT)
    options = _core.StencilOptions(
        _weights(coefficients, heat),
        _boundaries(boundary),
        steps,
        until,
        snapshot_every or 0,
        bool(check_finite),
    )

    def run_in(place: Place) -> _core.Run:
        return run_options(device, threads, place, progress)

    done = _core.quick_stencil(u, out, source, options, run_in(HOST)) if on_snapshot is None else None
    grid, result = done or _prepare_and_step(u, out, source, options, on_snapshot, run_in)

    if return_info:
        change, converged = (None, None) if until is None else (result.change, result.converged)
        return grid, {
            "device": result.device,
            "steps": result.steps,
            "change": change,
            "converged": converged,
        }
    if until is not None and not result.converged:
        warnings.warn(
            f"the grid has not converged: after {result.steps} steps the largest change is "
            f"{result.change:.3g}, and until is {until}; allow more steps",
            RuntimeWarning,
            stacklevel=2,
        )
    return grid


def _weights(coefficients: Any, heat: float | None) -> list[float] | None:
    if heat is not None:
        if coefficients is not None:
            raise ValueError("heat stands for a set of coefficients; give only one of the two")
        check("heat", heat, _RATE)
        return _core.heat(float(heat))
    if coefficients is None:
        return None
    values = HOST.as_floats(coefficients, "coefficients", "float64")
    if values.shape != (7,):
        raise ValueError(
            f"coefficients has shape {values.shape}; give 7 numbers, for the cell and then its neighbours "
            "at -1 and +1 along each axis"
        )
    return list(values.tolist())


def _boundaries(boundary: Any) -> list[_core.Boundary] | None:
    if boundary is None:
        return None
    names = boundary.split(",") if isinstance(boundary, str) else boundary
    names = [str(name).strip().lower() for name in names] if isinstance(names, (Sequence, np.ndarray)) else []
    if len(names) not in (1, 3) or not _BOUNDARIES.keys() >= {*names}:
        raise ValueError(
            f"The 'boundary' parameter must be one of {', '.join(map(repr, _BOUNDARIES))}, or three of them; "
            f"got {boundary!r}."
        )
    return [_BOUNDARIES[name] for name in names] * (3 // len(names))


def _prepare_and_step(
    u: Any,
    out: Any,
    source: Any,
    options: _core.StencilOptions,
    on_snapshot: Callable[[int, Any], object] | None,
    run_in: Callable[[Place], _core.Run],
) -> tuple[Any, _core.StencilResult]:
    given = {"u": u, "out": out, "source": source}
    places = {name: place_of(array) for name, array in given.items() if name == "u" or array is not None}
    place = shared_place(places, leader="u" if out is None else "out")
    u = on_host(u) if places["u"] is HOST else u
    kind = places["u"].float_type_for(u)
    u = places["u"].as_floats(u, "u", kind)
    if u.ndim != 3:
        raise ValueError(f"u has shape {tuple(u.shape)}; pass a grid with 3 axes")
    if source is not None:
        source = _spread(places["source"].as_floats(source, "source", kind), tuple(u.shape), place)

    if out is not None:
        target = place.as_target(out, kind)
        if target.shape != u.shape:
            raise ValueError(
                f"u has shape {tuple(u.shape)} and out has {tuple(out.shape)}; give out the shape of u"
            )
    elif place.mutable:
        target = place.empty(tuple(u.shape), kind)
    else:
        target = _core.empty_grid_like(place.share(u))

    def snapshot(step: int) -> None:
        if on_snapshot is not None:
            on_snapshot(step, place.copy(target if place.mutable else place.adopt(target)))

    written = place.share(target) if place.mutable else target.__dlpack__()
    added = None if source is None else share(source, place)
    result = _core.stencil_into(share(u, place), written, added, options, snapshot, run_in(place))
    if not place.mutable:
        _core.wait_for(written)
        return place.adopt(target), result
    if out is None:
        return target, result
    place.store(target, out)
    return out, result


def _spread(source: Any, shape: tuple[int, ...], place: Place) -> Any:
    """Broadcast a source on the grid's device, so that only its own values travel there."""
    own = tuple(source.shape)
    if own == shape:
        return source
    if len(own) > 3 or any(
        extent not in (1, full) for extent, full in zip(own[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"u has shape {shape} and source has {own}; give a source that broadcasts to u")
    if isinstance(source, np.ndarray):
        source = place.from_host(source.copy())
    return place.xp.broadcast_to(source, shape)
