import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from polymargin.boosting.binned import BinnedMatrix, FeatureKinds, Pool
from polymargin.boosting.binning import Bins
from polymargin.boosting.quantiles import Summary


def bins_of(X, max_bins=255):
    n_rows, n_columns = X.shape
    summary = Summary.of_rows(X, np.arange(n_rows), 1)
    return Bins.of_summary(summary, np.zeros(n_columns, int), max_bins)


def encoded(X, bins):
    blocks = bins.empty_blocks(*X.shape)
    bins.encode(X, slice(0, X.shape[0]), np.arange(X.shape[1]), blocks)
    return np.hstack(blocks).T[: X.shape[0]]


@pytest.mark.parametrize("max_bins", [2, 7, 64, 255])
def test_bins_match_searchsorted_for_dense_and_sparse(max_bins):
    rng = np.random.default_rng(max_bins)
    X = rng.standard_cauchy((700, 5)).round(2) * (rng.random((700, 5)) < 0.6)
    X[rng.random(X.shape) < 0.1] = np.nan
    bins = bins_of(X, max_bins)
    assert bins.n_bins.max() <= max_bins + 1
    for j, own in enumerate(encoded(X, bins).T):
        edges = bins.edges[bins.starts[j] : bins.starts[j + 1]]
        assert (np.diff(edges) > 0).all()
        assert_array_equal(own, np.where(np.isnan(X[:, j]), 0, 1 + edges.searchsorted(X[:, j])))
    sparse = sp.csr_array(X)
    assert_array_equal(bins_of(sparse, max_bins).edges, bins.edges)
    assert_array_equal(encoded(sparse, bins), encoded(X, bins))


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
    assert_array_equal(encoded(X, bins_of(X))[:, 0], 1 + np.arange(len(values)))


def test_a_common_value_and_an_outlier_do_not_use_up_the_bins():
    X = np.concatenate([np.zeros(9000), np.linspace(1, 2, 999), [1e12]])[:, None]
    assert len(bins_of(X, 32).edges) >= 28


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("sizes", [(20, 70), (7, 70), (20, 9), (3, 66)])
@pytest.mark.parametrize("n_levels", [5, 300])
def test_a_pool_has_the_bins_of_its_features_in_both_layouts(store, sizes, n_levels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 92))
    X[:, 20:90] *= rng.random((700, 70)) < 0.04
    X[:, 0], X[:, 90], X[:, 91] = rng.integers(n_levels, size=700), 0, 2024
    X[:, :90][rng.random((700, 90)) < 0.01] = np.nan
    levels, summary = np.eye(92, dtype=int)[0] * n_levels, Summary.of_rows(X, np.arange(700), 1)
    bins, usable = Bins.of_summary(summary, levels, 50), FeatureKinds.of(summary, levels, 0.1)
    assert_array_equal(usable.dense, range(20))
    assert_array_equal(usable.sparse, range(20, 90))
    binned = BinnedMatrix(store(X), bins, usable, sizes, 2)
    for _ in range(2):
        drawn = [np.sort(rng.permutation(kind)[:n]) for kind, n in zip(usable, sizes, strict=True)]
        features = np.concatenate(drawn)
        blocks, by_row = binned.select(Pool.of(bins, FeatureKinds(*drawn), *map(np.ones, sizes)))
        assert_array_equal(by_row[:700, : len(features)], encoded(X, bins)[:, features])
        assert_array_equal(np.hstack(blocks).T[:700], by_row[:700])
