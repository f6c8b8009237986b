import threading
import time

import pytest

from polymargin.runtime.threads import run_tasks


def test_nested_tasks_keep_their_order_and_do_not_deadlock():
    def row(i):
        return run_tasks(lambda j: i * j, range(9), threads=8)

    assert run_tasks(row, range(30), threads=8) == [[i * j for j in range(9)] for i in range(30)]


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda i: 1 / (i - 5), range(100), threads=4)


@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_an_interruption_stops_long_tasks_at_their_next_nested_call(fails_in_caller):
    caller, both_started, finished = threading.current_thread(), threading.Barrier(2), []

    def task(_):
        both_started.wait(timeout=30)
        if (threading.current_thread() is caller) == fails_in_caller:
            raise KeyboardInterrupt
        for _ in range(1000):
            run_tasks(time.sleep, [0.01], threads=1)
        finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        run_tasks(task, range(2), threads=2)
    assert not finished
    assert run_tasks(abs, [-1, -2], threads=2) == [1, 2]
