"""How a call into the core runs."""

from collections.abc import Callable

from indwell import _core
from indwell._arrays import Place
from indwell._rules import COUNT, check


def run_options(
    device: object, threads: int | None, place: Place, progress: Callable[[int, float], None] | None = None
) -> _core.Run:
    if threads is None:
        threads = _core.default_threads()
    else:
        check("threads", threads, COUNT)
    return _core.Run(str(device), int(threads), place.stream, progress)
