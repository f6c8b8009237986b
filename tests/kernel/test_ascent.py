"""Dual ascent against Newton's method on the exact factor, which CVXPY vouches for."""

import numpy as np
import pytest
from scipy.special import wrightomega
from sklearn.metrics.pairwise import rbf_kernel

from polymargin import KernelMarginClassifier
from polymargin.kernel.ascent import _omega

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def clusters(n_rows, n_classes, spread):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    return spread * rng.normal(size=(n_classes, 4))[y] + rng.normal(size=(n_rows, 4)), y


def test_wrights_omega():
    points = np.r_[np.linspace(-20, 20, 200), 1e3, 1e8]
    assert list(map(_omega.py_func, points)) == pytest.approx(wrightomega(points), rel=0.01)


@pytest.mark.parametrize("first_rows", [2500, 40], ids=["all rows", "growing set"])
@pytest.mark.parametrize(
    ("loss", "temperature", "C", "n_classes", "spread"),
    [
        ("coherence", 1, 0.01, 3, 1),
        ("coherence", 0.2, 5, 2, 1),
        ("logit", 1, 30, 25, 2),
        ("coherence", 3, 1000, 4, 4),
    ],
)
def test_the_gap_is_a_bound(monkeypatch, first_rows, loss, temperature, C, n_classes, spread):
    monkeypatch.setattr("polymargin.kernel.working_set._FEW_ROWS", first_rows)
    X, y = clusters(250, n_classes, spread)
    weights, given = 1 + np.arange(250) % 3, {"C": C, "gamma": 0.2, "temperature": temperature}
    rough, exact = (
        KernelMarginClassifier(loss, tol=tol, **given).fit(X, y, weights) for tol in (0.01, 1e-7)
    )
    model = rough.model_
    norm = np.vdot(model.coefficients, rbf_kernel(model.landmarks, gamma=0.2) @ model.coefficients)
    objective = C * weights @ rough.loss_.value(rough.margin_vectors(X), y) + norm / 2
    assert rough.objective_ == pytest.approx(objective, rel=1e-4)
    assert objective * (1 - rough.gap_) <= exact.objective_ * (1 + 1e-4)
    assert exact.objective_ < objective


def test_too_many_rows_that_matter_go_to_the_factor(monkeypatch):
    monkeypatch.setattr("polymargin.kernel.working_set._FEW_ROWS", 40)
    monkeypatch.setattr("polymargin.kernel.working_set.MOST_ROWS", 100)
    X, y = clusters(300, 3, 0.5)
    rough, exact = (KernelMarginClassifier(C=1, tol=tol).fit(X, y) for tol in (0.01, 1e-7))
    assert rough.objective_ == pytest.approx(exact.objective_, rel=0.01)


def test_threads_and_the_order_of_rows_change_nothing():
    X, y = clusters(2600, 5, 2)
    one = KernelMarginClassifier(n_jobs=1).fit(X, y).predict_proba(X[:99])
    assert (KernelMarginClassifier(n_jobs=3).fit(X, y).predict_proba(X[:99]) == one).all()
    turned = KernelMarginClassifier().fit(X[::-1], y[::-1]).predict_proba(X[:99])
    assert turned == pytest.approx(one, abs=1e-3)
