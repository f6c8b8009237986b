"""The scheduler must count a team as busy, though it sees none of its calls."""

import time
from contextlib import closing

import pytest
from distributed import Client, LocalCluster

from polymargin.dask.team import Team


@pytest.fixture
def cluster():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        yield cluster


def eventually(condition):
    return any(condition() or time.sleep(0.05) for _ in range(600))


def test_an_adaptive_cluster_shrinks_only_after_the_fit(cluster):
    with closing(Team()) as team:
        cluster.adapt(minimum=1, maximum=2, interval="20ms", wait_count=1)
        time.sleep(0.5)
        team.settle(dict, dict.fromkeys(team.threads, ()))
        time.sleep(0.5)
        assert team.call(len) == [0, 0]
    assert eventually(lambda: len(cluster.scheduler.workers) == 1)


def test_the_idle_timeout_starts_only_after_the_fit(cluster):
    def is_idle():
        return any(cluster.sync(check) for _ in range(3))

    async def check():
        return cluster.scheduler.check_idle()

    with closing(Team()) as team:
        team.settle(dict, dict.fromkeys(team.threads, ()))
        time.sleep(0.3)
        assert not is_idle()
        assert team.client.submit(abs, -1).result(30) == 1  # other work goes on meanwhile
    assert eventually(is_idle)
    assert eventually(lambda: not any(worker.state.tasks for worker in cluster.workers.values()))
    assert team.client.direct_to_workers is None
