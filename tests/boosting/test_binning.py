import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from polymargin.boosting.binning import Bins
from polymargin.boosting.codes import Codes
from polymargin.boosting.summary import Summary


def bins_of(X, max_bins=255, y=None):
    n_rows, n_columns = X.shape
    y = np.zeros(n_rows, int) if y is None else y
    summary = Summary.of_rows(X, y, np.ones(n_rows), 10**5, 0, 1)
    return Bins.of_summary(summary, np.zeros(n_columns, int), max_bins)


def codes_of(X, bins):
    return Codes.of(X, bins, np.arange(X.shape[1]), 2).by_row[: X.shape[0]]


@pytest.mark.parametrize("max_bins", [2, 7, 64, 255])
def test_codes_match_searchsorted_for_dense_and_sparse(max_bins):
    rng = np.random.default_rng(max_bins)
    X = rng.standard_cauchy((700, 5)).round(2) * (rng.random((700, 5)) < 0.6)
    X[rng.random(X.shape) < 0.1] = np.nan
    bins = bins_of(X, max_bins)
    assert bins.n_codes.max() <= max_bins + 1
    for j, codes in enumerate(codes_of(X, bins).T):
        edges = bins.edges[bins.starts[j] : bins.starts[j + 1]]
        assert (np.diff(edges) > 0).all()
        assert_array_equal(codes, np.where(np.isnan(X[:, j]), 0, 1 + edges.searchsorted(X[:, j])))
    sparse = sp.csr_array(X)
    assert_array_equal(bins_of(sparse, max_bins).edges, bins.edges)
    assert_array_equal(codes_of(sparse, bins), codes_of(X, bins))


@pytest.mark.parametrize(
    "values",
    [
        1.7e18 + 256 * np.arange(5.0),  # neighbouring floats
        1.7e9 + np.arange(200.0),  # seconds that float32 cannot tell apart
        np.array([-1.7e308, -5e-324, 0, 5e-324, 1.7e308]),
    ],
)
def test_few_distinct_values_get_a_bin_each(values):
    X = values[:, None]
    assert_array_equal(codes_of(X, bins_of(X))[:, 0], 1 + np.arange(len(values)))


def test_a_common_value_and_an_outlier_do_not_use_up_the_bins():
    X = np.concatenate([np.zeros(9000), np.linspace(1, 2, 999), [1e12]])[:, None]
    assert len(bins_of(X, 32).edges) >= 28
