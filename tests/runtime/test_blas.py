import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from polymargin.runtime import blas
from polymargin.runtime.threads import run_tasks


def blas_threads():
    ours = {library.filepath for library in blas._libraries(per_thread=False).lib_controllers}
    return {info["num_threads"] for info in threadpool_info() if info["filepath"] in ours}


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_overlapping_threads_leave_the_limit_as_it_was(first_to_leave):
    users = [(ThreadPoolExecutor(1), ExitStack()) for _ in range(2)]
    with ThreadPoolExecutor(1) as other:  # a thread that has ended does not control the limit
        before = other.submit(threadpool_limits, 2, "blas").result()
    with before:
        for thread, stack in users:
            thread.submit(stack.enter_context, blas.serial_blas()).result()
        for thread, stack in (users[first_to_leave], users[1 - first_to_leave]):
            assert blas_threads() == {1}
            thread.submit(stack.close).result()
        assert blas_threads() == {2}
        with threadpool_limits(1, "blas"):  # others can set it again
            assert blas_threads() == {1}


def test_a_limit_for_each_thread_reaches_the_helpers_and_is_lifted(monkeypatch):
    limited, both_here = set(), threading.Barrier(2)

    @contextmanager
    def limit(limits):
        limited.add(threading.current_thread())
        yield
        limited.remove(threading.current_thread())

    def is_limited(_):
        both_here.wait(30)
        return threading.current_thread() in limited

    libraries = {True: SimpleNamespace(lib_controllers=["mkl"], limit=limit)}
    libraries[False] = blas._libraries(per_thread=False)
    monkeypatch.setattr(blas, "_libraries", lambda per_thread: libraries[per_thread])
    with blas.serial_blas():
        assert run_tasks(is_limited, range(2), threads=2) == [True, True]
    assert run_tasks(is_limited, range(2), threads=2) == [False, False]
