import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from polymargin.features.design import NO_LIMIT, Design, dense
from polymargin.linear.preparation.standardizing import Layout, Regressors
from polymargin.linear.preparation.sums import RowPart

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


def prepared(X, weights=None, standardize=False, n_levels=None, blocks=()):
    n_rows, n_features = X.shape
    part = RowPart(X, np.arange(n_rows) % 2, np.ones(n_rows) if weights is None else weights, 2)
    n_levels = np.zeros(n_features, int) if n_levels is None else n_levels
    return Regressors(part.ask, Layout(n_levels, blocks), standardize)


@LAYOUTS
def test_gaps_take_the_weighted_mean_of_present_values(layout):
    X = layout(np.array([[1, 0, np.nan], [np.nan, 6, np.nan], [4, np.nan, np.nan]]))
    design = prepared(X, np.array([2.0, 1, 1])).design
    assert_allclose(dense(design.transform(X)), [[1, 0, 0], [2, 6, 0], [4, 2, 0]])


@pytest.mark.parametrize("n_zeros", [0, 40], ids=["dense", "sparse"])
def test_scaling_counts_weights_as_repeats_and_spares_constant_features(n_zeros):
    X = np.c_[[[0, 0.1, 1e9 + 1], [0, 0.1, 1e9 + 2], [3, 0.1, 1e9 + 4]], np.zeros((3, n_zeros))]
    repeats = np.array([3, 1, 2])
    scaling = prepared(X, repeats * 1.0, True).scaling(centre=True)
    scaled = np.repeat(scaling.apply(X), repeats, axis=0)[:, :3]
    assert_allclose(scaled.std(axis=0), [1, 0, 1], atol=1e-6)
    assert_allclose(scaled.mean(axis=0)[1:], 0, atol=1e-6)
    assert (scaled[0, 0] == 0) == (n_zeros > 0)  # mostly empty features keep their zeros


def test_values_whose_squares_would_overflow_are_refused():
    with pytest.raises(ValueError, match="rescale"):
        prepared(np.array([[1.0], [np.nan], [-1e200]]))


@LAYOUTS
def test_levels_gaps_and_limits_of_one_matrix(layout):
    limits = np.array([[-NO_LIMIT, 1, -NO_LIMIT], [NO_LIMIT, 9, NO_LIMIT]])
    design = Design(
        np.array([2, 0, 0]), np.array([0, 5.0, 7]), limits, np.full((2, 3), [[3.0], [8]])
    )
    X = np.array([[0, 0, 0], [1, np.nan, 2], [np.nan, 99, np.nan], [0, 4, 0]])
    expected = [[1, 0, 0, 3, 0], [0, 1, 0, 5, 2], [0, 0, 1, 8, 7], [1, 0, 0, 4, 0]]
    assert_array_equal(dense(design.transform(layout(X))), expected)


@pytest.mark.parametrize("standardize", [True, "robust"])
def test_a_block_keeps_one_unit_and_its_zeros(standardize):
    rng = np.random.default_rng(0)
    words = sp.random_array((200, 300), density=0.03, random_state=rng) * rng.uniform(1, 9, 300)
    X = sp.hstack([np.c_[rng.integers(3, size=200), rng.normal(50, 9, 200)], words], format="csr")
    n_levels = np.r_[3, np.zeros(301, int)]
    regressors = prepared(sp.csr_array(X), None, standardize, n_levels, [slice(2, 302)])
    scaling = regressors.scaling(centre=True)
    assert scaling.scales[4] == pytest.approx(9, rel=0.2)
    assert not np.ptp(scaling.scales[5:])
    assert not scaling.centres[5:].any()
