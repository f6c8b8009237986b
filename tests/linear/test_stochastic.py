import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from polymargin import LinearMarginClassifier
from polymargin.linear.rows import LocalRows
from polymargin.linear.stochastic import stochastic_start
from polymargin.losses import get_loss

LOGIT = get_loss("logit")


@pytest.fixture
def text():
    rng = np.random.default_rng(0)
    X = normalize(sp.random_array((600, 1500), density=0.01, random_state=rng, format="csr"))
    return sp.csr_array(X), (X @ rng.normal(size=(1500, 4)) + [0.3, 0, 0, 0]).argmax(axis=1)


def objective(X, y, W, intercept=0):
    return 5 * LOGIT.value(X @ W + intercept, y).sum() + np.square(W).sum() / 2


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csr_array.toarray])
def test_passes_over_nearly_orthogonal_rows_come_close_to_the_optimum(text, layout):
    X, y = text
    best = LogisticRegression(C=5, fit_intercept=False, tol=1e-8).fit(X, y).coef_.T
    W = stochastic_start(LocalRows(layout(X), y, np.ones(len(y)), 4, 1), LOGIT, 5, 0, seed=0)
    assert objective(X, y, W) < 1.01 * objective(X, y, best)


def test_passes_over_nearly_equal_rows_are_discarded(text):
    X, y = text[0].toarray() + 1, text[1]
    assert not stochastic_start(LocalRows(X, y, np.ones(len(y)), 4, 1), LOGIT, 5, 0, seed=0).any()


def test_newton_finishes_what_the_passes_start(text):
    ours, theirs = (
        objective(*text, model.fit(*text).coef_.T, model.intercept_)
        for model in (LinearMarginClassifier("logit", C=5), LogisticRegression(C=5, tol=1e-8))
    )
    assert ours == pytest.approx(theirs, rel=1e-5)
