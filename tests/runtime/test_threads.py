import subprocess
import sys
import threading
import time
import weakref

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


def test_every_thread_asked_for_joins_each_call():
    all_here = threading.Barrier(2)
    for _ in range(200):
        assert sorted(run_tasks(all_here.wait, [30, 30], threads=2)) == [0, 1]


def test_nothing_keeps_the_items_afterwards():
    items = [set() for _ in range(8)]
    alive = weakref.ref(items[0])
    run_tasks(len, items, threads=8)
    del items
    for _ in range(500):  # a helper may still be leaving
        if alive() is not None:
            time.sleep(0.01)
    assert alive() is None


@pytest.mark.parametrize("warm_up", ["", "run_tasks(abs, range(9), 2)"])
def test_a_thread_can_outlive_the_main_one(warm_up):
    code = f"""
import threading
from polymargin.runtime.threads import run_tasks
{warm_up}
def late():
    threading.main_thread().join()
    print(run_tasks(abs, [-1, -2, -3], 2))
threading.Thread(target=late).start()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("[1, 2, 3]\n", "")
