"""A thread pool for serial kernels.

Numba's own threading layers abort under concurrent callers or after a fork; this does neither.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache
from itertools import count
from typing import Any, TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# The errors so far of each `run_tasks` call that the running task is part of.
_enclosing: ContextVar[tuple[list[BaseException], ...]] = ContextVar("enclosing", default=())


@cache
def _usable_cores() -> int:
    # Schedulers and joblib set this variable to give each process its share of the machine.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(share)) if share.isdigit() else cpu_count()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_usable_cores(), os.cpu_count() or 1), "polymargin")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs`: None and -1 mean every core, -2 all but one, and so on."""
    if n_jobs is None:
        return _usable_cores()
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0; use 1 for one thread or None for every core.")
    return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


def slices(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def run_tasks(task: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Return `[task(item) for item in items]`, computed on up to `threads` threads.

    The calling thread works too, so nested calls cannot deadlock. An error or Ctrl-C stops
    everything after the tasks in hand, and stops those too at their next nested call.
    """
    enclosing = _enclosing.get()
    for outer_errors in enclosing:
        if outer_errors:
            raise outer_errors[0]
    if threads == 1 or len(items) <= 1:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    tickets = count()

    def work() -> None:
        token = _enclosing.set((*enclosing, errors))
        try:
            while not errors and (index := next(tickets)) < len(items):
                results[index] = task(items[index])
        except BaseException as error:
            errors.append(error)
            raise
        finally:
            _enclosing.reset(token)

    helpers = [_pool().submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as error:  # Ctrl-C can also come while this thread only waits
        errors.append(error)
        wait([helper for helper in helpers if not helper.cancel()])
        errors.clear()  # or the traceback would keep itself, and the rows, alive
        raise
    return results
