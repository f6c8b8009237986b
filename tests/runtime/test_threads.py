import pytest

from polymargin.runtime.threads import run_tasks


def test_nested_tasks_keep_their_order_and_do_not_deadlock():
    def row(i):
        return run_tasks(lambda j: i * j, range(9), threads=8)

    assert run_tasks(row, range(30), threads=8) == [[i * j for j in range(9)] for i in range(30)]


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda i: 1 / (i - 5), range(100), threads=4)
