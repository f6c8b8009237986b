"""Gentle and discrete boosting against plain versions on scikit-learn's exact trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from polymargin import DiscreteBoostClassifier, GentleBoostClassifier

M = 4
RNG = np.random.default_rng(3)
X = RNG.normal(size=(200, 4)).astype(np.float32)
Y = (X + RNG.normal(size=X.shape)).argmax(axis=1)
WEIGHTS = RNG.uniform(0.5, 2, len(Y))  # uneven, so that no two splits tie
IS_OWN = np.eye(M)[Y]
EXACT = {"n_estimators": 6, "max_bins": 255, "calibrate": False}  # a bin for every value


def gentle_c(scores, T, u):
    w = softmax((scores + u * (1 - IS_OWN)) / T, axis=1)
    return T * np.clip((IS_OWN - w) / (w * (1 - w)), -4, 4), w * (1 - w), (M - 1) / M


def gentle_exponential(scores, T, u):
    code = IS_OWN - 1 / M
    return 1 / code, code**2 * np.exp(-(scores * IS_OWN).sum(axis=1, keepdims=True)), 1


@pytest.mark.parametrize(
    ("loss", "rule", "T", "u"),
    [
        ("coherence", gentle_c, 1, 1),
        ("coherence", gentle_c, 0.5, 0.7),
        ("logit", gentle_c, 1, 0),
        ("exponential", gentle_exponential, 1, 0),
    ],
)
def test_gentle_boosting_round_by_round(loss, rule, T, u):
    model = GentleBoostClassifier(loss, temperature=T, margin=u, max_leaf_nodes=4, **EXACT)
    scores = np.zeros((len(Y), M))
    for staged in model.fit(X, Y, WEIGHTS).staged_margin_vectors(X):
        responses, weights, factor = rule(scores, T, u)
        tree = DecisionTreeRegressor(max_leaf_nodes=4)
        outputs = np.transpose(
            [tree.fit(X, responses[:, j], WEIGHTS * weights[:, j]).predict(X) for j in range(M)]
        )
        scores += factor * (outputs - outputs.mean(axis=1, keepdims=True))
        assert_allclose(staged, scores, atol=1e-4)
    assert model.n_iter_ == 6


@pytest.mark.parametrize(
    ("loss", "value", "slope"),
    [
        ("logistic", lambda g: np.logaddexp(0, -g), lambda g: expit(-g)),
        ("exponential", lambda g: np.exp(-g), lambda g: np.exp(-g)),
    ],
)
def test_discrete_boosting_round_by_round(loss, value, slope):
    model = DiscreteBoostClassifier(loss, max_leaf_nodes=5, **EXACT).fit(X, Y, WEIGHTS)
    assert ((model.model_.values > 0).sum(axis=1) == 1).all()
    scores, own = np.zeros((len(Y), M)), IS_OWN == 1
    for staged in model.staged_margin_vectors(X):
        tree = DecisionTreeClassifier(max_leaf_nodes=5).fit(X, Y, WEIGHTS * slope(scores[own]))
        votes = np.where(np.eye(M)[tree.predict(X)], ((M - 1) / M) ** 0.5, -((M * (M - 1)) ** -0.5))
        along = minimize_scalar(lambda t, g=scores[own], v=votes[own]: WEIGHTS @ value(g + t * v))
        scores += along.x * votes
        assert_allclose(staged, scores, atol=1e-3)
    if loss == "logistic":
        odds = 1 + np.exp(model.margin_vectors(X))
        assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("kind", [GentleBoostClassifier, DiscreteBoostClassifier])
def test_hinge_losses_are_refused(kind):
    with pytest.raises(ValueError, match="smooth loss"):
        kind("crammer_singer").fit(X, Y)


def test_gentle_boosting_refuses_a_model_too_large_to_save():
    labels = np.tile(np.arange(1500), 2)
    with pytest.raises(ValueError, match="14,400,000,000 bytes of leaf values"):
        GentleBoostClassifier().fit(labels[:, None], labels)


@pytest.mark.parametrize("kind", [GentleBoostClassifier, DiscreteBoostClassifier])
def test_calibration_mends_the_probabilities_and_changes_nothing_else(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3400, 4))
    y = (2 * X + rng.gumbel(size=X.shape)).argmax(axis=1)
    model, plain = (kind(calibrate=c).fit(X[:400], y[:400]) for c in (True, False))
    assert_array_equal(model.model_.nodes, plain.model_.nodes)
    assert_array_equal(model.predict(X), plain.predict(X))
    best, fitted, raw = (
        log_loss(y[400:], P[400:])
        for P in (softmax(2 * X, axis=1), model.predict_proba(X), plain.predict_proba(X))
    )
    assert fitted < 1.35 * best < np.log(4) < raw


@pytest.mark.parametrize("unit", ["groups", "time"])
def test_calibration_holds_out_whole_subjects(unit):
    """A subject's rows are alike and share a label, which says nothing about other subjects."""
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(120), 5)
    X = rng.normal(size=(120, 4))[subjects] + 0.01 * rng.normal(size=(600, 4))
    y, new = rng.integers(3, size=120)[subjects], rng.normal(size=(500, 4))
    told, untold = (
        GentleBoostClassifier(n_estimators=60).fit(X, y, **given).predict_proba(new).max(axis=1)
        for given in ({unit: subjects}, {})
    )
    assert told.mean() < 0.5 < 0.7 < untold.mean()
