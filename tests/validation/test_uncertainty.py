import numpy as np
import pytest
from scipy.stats import binomtest

from polymargin.validation.uncertainty import error_interval


@pytest.mark.parametrize("n_wrong", [0, 3, 500])
def test_independent_rows_get_wilsons_interval(n_wrong):
    expected = binomtest(n_wrong, 2000).proportion_ci(method="wilson")
    found = error_interval(np.arange(2000) < n_wrong, np.ones(2000))
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_interval_covers_the_error_when_groups_fail_together():
    rng, units, n_covered = np.random.default_rng(0), np.arange(1000) % 20, 0
    for _ in range(300):
        is_wrong = rng.random(1000) < rng.beta(0.6, 1.4, size=20)[units]
        low, high = error_interval(is_wrong, np.ones(1000), units)
        n_covered += low <= 0.3 <= high
    assert 0.92 <= n_covered / 300 < 1
