"""How a call into the core runs."""

import os
from collections.abc import Callable

from indwell import _core
from indwell._arrays import Place
from indwell._rules import COUNT, check


def run_options(
    device: object, threads: int | None, place: Place, progress: Callable[[int, float], None] | None = None
) -> _core.Run:
    if threads is None:
        # joblib sets this in its workers, so that a parallel search does not oversubscribe the cores.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        threads = min(int(limit), _core.available_threads()) if limit.isdecimal() else 0
    else:
        check("threads", threads, COUNT)
    return _core.Run(str(device), int(threads), place.stream, progress)
