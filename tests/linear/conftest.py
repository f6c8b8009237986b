import numpy as np
import pytest


@pytest.fixture
def blobs():
    """Make overlapping classes, off centre so that the intercept matters."""

    def make(n_rows=60, n_features=5, n_classes=3, seed=0):
        rng = np.random.default_rng(seed)
        y = rng.permutation(np.arange(n_rows) % n_classes)
        centres = rng.normal(size=(n_classes, n_features)) * (np.arange(n_features) < 3)
        return centres[y] + rng.normal(size=(n_rows, n_features)) + 0.5, y

    return make
