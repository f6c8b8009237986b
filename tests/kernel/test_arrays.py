"""The learners' own entry points, which take encoded rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from polymargin.kernel.fitting import KernelMachine, KernelSettings
from polymargin.linear.fitting import fit_linear
from polymargin.losses import get_loss

LOSS = get_loss("coherence")


@pytest.mark.parametrize(
    "learn", [fit_linear, lambda *rows, **task: KernelMachine(*rows, **task).fit()]
)
def test_words_levels_and_numbers_with_gaps_in_one_sparse_matrix(learn):
    rng = np.random.default_rng(0)
    level, number, word = rng.integers(3, size=900), rng.normal(size=900), rng.integers(2, size=900)
    y = np.where(level == 0, 0, np.where(number > 0, 1, 2 + word))
    words = (rng.random((900, 400)) < 0.01) * 0.3
    words[:, :3] = 0.3 * word[:, None]
    number = np.where(np.arange(900) % 50, 1e4 * number + 1e5, np.nan)
    X = sp.csr_array(np.c_[level, number, words])
    task = {"n_classes": 4, "n_levels": np.r_[3, np.zeros(401, int)], "blocks": [slice(2, 402)]}
    model = learn(X[:600], y[:600], np.ones(600), loss=LOSS, **task).model
    scores = model.scores(X[600:], 1)
    assert np.mean(scores.argmax(axis=1) == y[600:]) > 0.9
    assert_allclose(model.scores(X[600:].toarray(), 1), scores, atol=1e-5)


def test_held_out_scores_are_those_of_a_fit_without_their_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 3)), rng.integers(3, size=90)
    settings = KernelSettings(C=3, gamma=0.4, standardize=False, tol=1e-9)
    task = {"n_classes": 3, "n_levels": np.zeros(3, int), "loss": LOSS, "settings": settings}
    shared = KernelMachine(X, y, np.ones(90), **task).rough_model(np.arange(60)).scores(X[60:], 1)
    alone = KernelMachine(X[:60], y[:60], np.ones(60), **task).fit().model.scores(X[60:], 1)
    assert_allclose(shared, alone, atol=1e-3)
