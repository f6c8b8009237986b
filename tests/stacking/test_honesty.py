"""The booster's probabilities on new rows, when rows are copied, grouped or ordered in time."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from polymargin import MarginBoostClassifier


def noisy_rows(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    return X, (X @ rng.normal(size=(6, 3)) / 2 + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)


def subjects(n_groups, size, seed):
    """Each subject has one class and a signature of its own, which says little about the class."""
    rng = np.random.default_rng(seed)
    classes = np.arange(n_groups) % 3
    centres = rng.normal(size=(n_groups, 8)) + np.eye(3, 8)[classes]
    groups = np.arange(n_groups).repeat(size)
    return centres[groups] + 0.1 * rng.normal(size=(len(groups), 8)), classes[groups], groups


def test_copies_are_weights():
    X, y = noisy_rows(2000)
    once = MarginBoostClassifier().fit(X[:1000], y[:1000])
    often = MarginBoostClassifier().fit(np.tile(X[:1000], (5, 1)), np.tile(y[:1000], 5))
    assert_allclose(often.predict_proba(X[1000:]), once.predict_proba(X[1000:]))
    counts = np.arange(1000) % 4 + 1
    weighed = MarginBoostClassifier().fit(X[:1000], y[:1000], counts)
    repeated = MarginBoostClassifier().fit(X[:1000].repeat(counts, 0), y[:1000].repeat(counts))
    assert_allclose(repeated.predict_proba(X[1000:]), weighed.predict_proba(X[1000:]))


@pytest.mark.parametrize(("n_groups", "size"), [(30, 30), (400, 6)])
def test_groups_give_honest_probabilities_for_new_groups(n_groups, size):
    X, y, groups = subjects(n_groups, size, 0)
    X_new, y_new, _ = subjects(1500, 1, 1)
    blind = MarginBoostClassifier().fit(X, y)
    model = MarginBoostClassifier().fit(X, y, groups=[f"subject {k}" for k in groups])
    loss = log_loss(y_new, model.predict_proba(X_new))
    assert loss < min(1.15, 0.8 * log_loss(y_new, blind.predict_proba(X_new)))
    assert model.validation_curve_[:, 1].min() > 0.5 > blind.validation_curve_[:, 1].min()
    covered = [
        each.predict_set(X_new, 0.9)[np.arange(1500), y_new].mean() for each in (model, blind)
    ]
    assert covered[0] > max(covered[1] + 0.2, 0.85 * (n_groups > 30))
    assert n_groups > 30 or model.score(X, y) == 1  # every group is trained on


@pytest.mark.parametrize("n_moments", [8, 3000])
def test_time_gives_honest_probabilities_for_later_rows(n_moments):
    rng, time = np.random.default_rng(0), np.arange(3600) / 300
    X = np.column_stack([rng.normal(size=3600), time])
    turns = np.where(np.arange(12) % 2, 1, -1)[time.astype(int)]  # the rule keeps flipping
    y = X[:, 0] * turns > 0
    order = rng.permutation(3000)
    given = time[order] * n_moments // 10
    blind = MarginBoostClassifier().fit(X[order], y[order])
    model = MarginBoostClassifier().fit(X[order], y[order], time=given)
    losses = [log_loss(y[3000:], each.predict_proba(X[3000:])) for each in (model, blind)]
    assert losses[0] < min(0.9, losses[1] / 2)


def test_groups_follow_metadata_routing():
    X, y, groups = subjects(30, 10, 0)
    expected = MarginBoostClassifier().fit(X, y, groups=groups).predict_proba(X)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(MarginBoostClassifier().set_fit_request(groups=True))
        assert_allclose(pipeline.fit(X, y, groups=groups).predict_proba(X), expected)


@pytest.mark.filterwarnings("ignore:groups has only one value")
def test_one_group_or_one_for_each_class_still_fits():
    X, y = noisy_rows(300)
    for groups in np.zeros(300), y:
        assert MarginBoostClassifier().fit(X, y, groups=groups).score(X, y) > 0.5
