import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from polymargin.features import Schema
from polymargin.features.design import Design, Scaling

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


def dense(X):
    return X.toarray() if sp.issparse(X) else X


@LAYOUTS
def test_gaps_take_the_weighted_mean_of_present_values(layout):
    X = layout(np.array([[1, 0, np.nan], [np.nan, 6, np.nan], [4, np.nan, np.nan]]))
    design = Design.learn(X, np.array([2.0, 1, 1]), Schema.learn(X))
    assert_allclose(dense(design.transform(X)), [[1, 0, 0], [2, 6, 0], [4, 2, 0]])


@LAYOUTS
def test_scaling_counts_weights_as_repeats_and_spares_constant_columns(layout):
    X = np.array([[0, 0.1, 1e9 + 1], [0, 0.1, 1e9 + 2], [3, 0.1, 1e9 + 4]])
    repeats = np.array([3, 1, 2])
    scaling = Scaling.learn(layout(X), repeats * 1.0, True, np.ones(3, bool))
    scaled = np.repeat(dense(scaling.apply(layout(X))), repeats, axis=0)
    assert_allclose(scaled.std(axis=0), [1, 0, 1], atol=1e-6)
    assert_allclose(scaled.mean(axis=0)[1:], 0, atol=1e-6)
    assert (scaled[0, 0] == 0) == (layout is sp.csr_array)  # mostly empty columns keep their zeros


def test_values_whose_squares_would_overflow_are_refused():
    X = np.array([[1.0], [np.nan], [-1e200]])
    with pytest.raises(ValueError, match="rescale"):
        Design.learn(X, np.ones(3), Schema.learn(X))
