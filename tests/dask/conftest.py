import os
from unittest import mock

import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.datasets import make_classification


@pytest.fixture(scope="module")
def shared_client():
    with (
        mock.patch.dict(os.environ),  # Dask sets thread limits for the workers in this process too
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # for Dask's health routes
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    """Two worker processes; one that a test killed has been replaced."""
    shared_client.wait_for_workers(2, timeout=60)
    return shared_client


@pytest.fixture(scope="module")
def data():
    """Training rows sorted by class, then test rows."""
    X, y = make_classification(
        8000, 8, n_informative=6, n_classes=4, n_clusters_per_class=2, random_state=0
    )
    order = np.argsort(y[:4000], kind="stable")
    return X[order], y[order], X[4000:], y[4000:]
