"""Keeping BLAS on one thread while `threads.run_tasks` spreads the work.

Two layers of threads would fight for the cores, and BLAS's thread count can change its rounding.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from polymargin.runtime.threads import helper_context

_lock = threading.Lock()
_shared_limit: Any = None
_n_users = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread, for the caller and the threads that help it."""
    with _limit_of_process(), _limit_of_thread():
        yield


@cache
def _libraries(per_thread: bool) -> ThreadpoolController:
    """The libraries that threadpoolctl limits for each thread, or else for the whole process."""
    blas = ThreadpoolController().select(user_api="blas")
    return blas.select(
        filepath=[info["filepath"] for info in blas.info() if _is_per_thread(info) == per_thread]
    )


def _is_per_thread(info: dict[str, Any]) -> bool:
    name = info["internal_api"]
    return name == "mkl" or (name == "openblas" and info["threading_layer"] == "openmp")


@contextmanager
def _limit_of_thread() -> Iterator[None]:
    if not _libraries(per_thread=True).lib_controllers:
        yield
        return
    token = helper_context.set(_limit_of_thread)
    try:
        with _libraries(per_thread=True).limit(limits=1):
            yield
    finally:
        helper_context.reset(token)


@contextmanager
def _limit_of_process() -> Iterator[None]:
    """The first user sets the limit, and the last to leave lifts it."""
    global _n_users, _shared_limit
    with _lock:
        if _n_users == 0:
            _shared_limit = _libraries(per_thread=False).limit(limits=1)
            _give_up_control()
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if _n_users == 0:
                _shared_limit.restore_original_limits()
                _give_up_control()


def _give_up_control() -> None:
    """threadpoolctl ignores all other threads until the one that set a limit leaves a block."""
    with _libraries(per_thread=False).limit(limits=None):
        pass
