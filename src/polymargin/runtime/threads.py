"""A thread pool for serial kernels.

Numba's own threading layers abort under concurrent callers or after a fork; this does neither.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from itertools import count
from queue import SimpleQueue
from typing import Any, TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# What a thread of the pool enters before it helps the current one, to take on its settings.
helper_context: ContextVar[Callable[[], AbstractContextManager[Any]]] = ContextVar(
    "helper_context", default=nullcontext
)
# The errors so far of each `run_tasks` call that the running task is part of.
_enclosing: ContextVar[tuple[list[BaseException], ...]] = ContextVar("enclosing", default=())


class _Job:
    """Work that several threads may join. It must not raise."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work = work
        self.n_helpers = 0
        self.deserted: SimpleQueue[None] = SimpleQueue()  # hears when the last helper leaves


class _Pool:
    """Daemon threads that join jobs.

    `concurrent.futures` costs a future for each helper, and refuses work once the main thread ends.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._has_seats = threading.Condition(self._lock)
        self._seats: deque[_Job] = deque()  # a job once for each helper that it still wants
        self._n_idle = 0
        self._n_unstarted = max(_usable_cores(), os.cpu_count() or 1)

    def open(self, job: _Job, n_helpers: int) -> None:
        with self._lock:
            self._seats.extend([job] * n_helpers)
            self._has_seats.notify(n_helpers)
            while self._n_unstarted and self._n_idle < len(self._seats):
                self._n_unstarted -= 1
                self._n_idle += 1
                with suppress(RuntimeError):  # no thread can start; the caller does the work
                    threading.Thread(target=self._serve, name="polymargin", daemon=True).start()

    def close(self, job: _Job) -> None:
        """Let no more helpers join, and wait for those who did."""
        with self._lock:
            for _ in range(self._seats.count(job)):
                self._seats.remove(job)
        while job.n_helpers:
            job.deserted.get()

    def _serve(self) -> None:
        while True:
            with self._lock:
                while not self._seats:
                    self._has_seats.wait()
                job = self._seats.popleft()
                job.n_helpers += 1
                self._n_idle -= 1
            job.work()
            with self._lock:
                job.n_helpers -= 1
                self._n_idle += 1
                if not job.n_helpers:
                    job.deserted.put(None)
            del job  # and with it the rows


@cache
def _usable_cores() -> int:
    # Schedulers and joblib set this variable to give each process its share of the machine.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(share)) if share.isdigit() else cpu_count()


@cache
def _pool() -> _Pool:
    return _Pool()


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
    context = helper_context.get()

    def work() -> None:
        token = _enclosing.set((*enclosing, errors))
        try:
            while not errors and (index := next(tickets)) < len(items):
                results[index] = task(items[index])
        finally:
            _enclosing.reset(token)

    def help_out() -> None:
        try:
            with context():
                work()
        except BaseException as error:
            errors.append(error)

    pool, job = _pool(), _Job(help_out)
    try:
        pool.open(job, min(threads, len(items)) - 1)
        work()
        pool.close(job)
        if errors:
            raise errors[0]
    except BaseException as error:  # Ctrl-C can also come while this thread only waits
        errors.append(error)
        pool.close(job)
        errors.clear()  # or the traceback would keep itself, and the rows, alive
        raise
    return results
