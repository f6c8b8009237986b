"""What the pictures show, read back from their artists."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from polymargin import LinearMarginClassifier
from polymargin.plots import plot_consistency, plot_losses, plot_margins


def test_curves_fall_toward_the_hinge():
    ax = plot_losses([0.1, 1], margin=2)
    z = ax.lines[0].get_xdata()
    warm, cold, hinge = (line.get_ydata() for line in ax.lines[:3])
    pyplot.close(ax.figure)
    assert_allclose(warm, np.log1p(np.exp(2 - z)))
    assert (warm > cold).all()
    assert (cold >= hinge - 1e-12).all()
    assert_allclose(hinge, np.maximum(2 - z, 0))


@pytest.mark.parametrize(
    ("loss", "area"), [("crammer_singer", 3 / 4), ("lee_lin_wahba", 1), ("coherence", 1)]
)
def test_consistent_share_of_the_simplex(loss, area):
    ax = Figure().subplots()
    assert plot_consistency(loss, resolution=12, ax=ax) is ax
    cells = ax.collections[0].get_array()
    assert (len(cells), cells.mean()) == (12**2, area)


def test_margin_histogram_splits_at_the_weighted_error_and_counts_unknown_labels():
    X, y = load_iris(return_X_y=True)
    X, weights = X[:, :2], np.arange(150) % 3 + 1
    model = LinearMarginClassifier().fit(X, y + 5)
    labels = np.where(np.arange(150) < 10, 99, y + 5)
    with pytest.warns(UserWarning, match="99"):
        ax = plot_margins(model, X, labels, weights, ax=Figure().subplots())
    wrong, right = (patch.get_data() for patch in ax.patches)
    accuracy = model.score(X, labels, weights)
    assert_allclose(right.values.sum(), accuracy)
    assert_allclose(wrong.values.sum(), 1 - accuracy - weights[:10].sum() / weights.sum())
    assert not wrong.values[wrong.edges[:-1] >= 0].any()
    assert f"{1 - accuracy:.1%}" in ax.get_legend().get_texts()[0].get_text()
