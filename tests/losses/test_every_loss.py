"""One suite over all named losses, against formulas, finite differences and a general optimiser."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from polymargin.losses import LOSS_NAMES, get_loss

SMOOTH = [name for name in LOSS_NAMES if get_loss(name).is_smooth]
TWINS = {
    "crammer_singer": "coherence",
    "weston_watkins": "pairwise_coherence",
    "lee_lin_wahba": "constrained_coherence",
}
CHECK_POINT = np.array([[2.0, 3.0, -5.0]])


def draw(n_classes, spread=2.0, n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, spread, (n_rows, n_classes))
    return scores - scores.mean(axis=1, keepdims=True), rng.integers(n_classes, size=n_rows)


def formula(name, g, c, T, u):
    rivals = np.delete(g, c)
    return {
        "crammer_singer": max(0, u + rivals.max() - g[c]),
        "coherence": T * logsumexp([0, *(u + rivals - g[c]) / T]),
        "weston_watkins": np.maximum(0, u + rivals - g[c]).sum(),
        "pairwise_coherence": T * np.logaddexp(0, (u + rivals - g[c]) / T).sum(),
        "lee_lin_wahba": np.maximum(0, u + rivals).sum(),
        "constrained_coherence": T * np.logaddexp(0, (u + rivals) / T).sum(),
        "logit": logsumexp(g) - g[c],
        "exponential": np.exp(min(-g[c], 700)),
    }[name]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("coherence", 2.1272234419),
        ("pairwise_coherence", 2.1294036962),
        ("constrained_coherence", 4.0362998558),
    ],
)
def test_check_values(name, value):
    assert_allclose(get_loss(name).value(CHECK_POINT, [0]), value, atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("coherence", [0.36192869, 0.63767375, 0.00039755]),
        ("pairwise_coherence", [0.36172892, 0.63753329, 0.00073779]),
        ("logit", softmax(CHECK_POINT[0])),
        ("exponential", softmax(CHECK_POINT[0])),
    ],
)
def test_check_probabilities(name, expected):
    assert_allclose(get_loss(name).probabilities(CHECK_POINT)[0], expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize("n_classes", [2, 3, 16, 17, 40])
@pytest.mark.parametrize("name", LOSS_NAMES)
class TestEveryLoss:
    def test_value_follows_the_formula(self, name, n_classes):
        scores, y = draw(n_classes)
        expected = [formula(name, g, c, 0.7, 1.3) for g, c in zip(scores, y, strict=True)]
        assert_allclose(get_loss(name, 0.7, 1.3).value(scores, y), expected, atol=1e-12)

    def test_derivatives_match_finite_differences(self, name, n_classes):
        loss, (scores, y) = get_loss(name, 0.7, 1.3), draw(n_classes)
        gradient, curvature = loss.derivatives(scores, y)
        for j, step in enumerate(1e-6 * np.eye(n_classes)):
            rise = loss.value(scores + step, y) - loss.value(scores - step, y)
            bend = loss.gradient(scores + step, y) - loss.gradient(scores - step, y)
            assert_allclose(gradient[:, j], rise / 2e-6, atol=1e-6, rtol=1e-6)
            assert_allclose(curvature[:, j], bend[:, j] / 2e-6, atol=1e-6, rtol=1e-6)

    def test_lies_above_its_tangents(self, name, n_classes):
        loss, (scores, y), (others, _) = get_loss(name), draw(n_classes), draw(n_classes, seed=1)
        tangent = loss.value(scores, y) + (loss.gradient(scores, y) * (others - scores)).sum(axis=1)
        assert (loss.value(others, y) >= tangent - 1e-10).all()

    def test_float32_agrees_with_float64(self, name, n_classes):
        loss, (scores, y) = get_loss(name), draw(n_classes)
        single = loss.derivatives(scores.astype(np.float32), y)
        assert single[0].dtype == single[1].dtype == np.float32
        assert_allclose(single, loss.derivatives(scores, y), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("temperature", [1e-4, 1e-2, 1, 1e4])
@pytest.mark.parametrize("spread", [1e-3, 1, 30, 1e6])
@pytest.mark.parametrize("name", LOSS_NAMES)
def test_extreme_scores_and_temperatures(name, spread, temperature):
    loss, (scores, y) = get_loss(name, temperature), draw(5, spread)
    assert np.isfinite(loss.value(scores, y)).all()
    assert np.isfinite(loss.derivatives(scores, y)).all()
    if name != "exponential":
        expected = [formula(name, g, c, temperature, 1) for g, c in zip(scores, y, strict=True)]
        assert_allclose(loss.value(scores, y), expected, rtol=1e-9, atol=1e-12)
    if loss.is_smooth:
        probabilities = loss.probabilities(scores)
        assert (probabilities > 0).all()
        assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)
        assert (probabilities.argmax(axis=1) == scores.argmax(axis=1)).all()
        rising = np.take_along_axis(probabilities, scores.argsort(axis=1), axis=1)
        assert (np.diff(rising, axis=1) >= -1e-11 * rising[:, 1:]).all()


@pytest.mark.parametrize("name", [*TWINS, *TWINS.values()])
def test_bounds_the_error(name):
    scores, y = draw(4, n_rows=5000)
    assert (get_loss(name, 0.3).value(scores, y) >= (scores.argmax(axis=1) != y)).all()


@pytest.mark.parametrize("n_classes", [2, 3, 8])
def test_propositions_11_and_12(n_classes):
    scores, y = draw(n_classes, n_rows=500)
    hinge = get_loss("crammer_singer").value(scores, y)
    previous = hinge
    for T in [1e-3, 0.1, 1, 10]:
        C, G = (get_loss(name, T).value(scores, y) for name in ("coherence", "pairwise_coherence"))
        assert (previous - 1e-12 <= C).all()
        assert (np.minimum(G, hinge + T * np.log(n_classes)) + 1e-12 >= C).all()
        assert n_classes > 2 or np.allclose(C, G)
        previous = C
    hot = get_loss("coherence", 1e6).value(scores, y) - 1e6 * np.log(n_classes)
    assert_allclose(hot, (n_classes - 1) / n_classes - scores[np.arange(500), y], atol=1e-4)


@pytest.mark.parametrize(("hinge", "twin"), TWINS.items())
def test_two_classes_give_the_binary_losses(hinge, twin):
    scores, y = draw(2)
    own = scores[np.arange(len(y)), y]
    z = own if hinge == "lee_lin_wahba" else 2 * own
    assert_allclose(get_loss(hinge).value(scores, y), np.maximum(0, 1 - z), atol=1e-12)
    assert_allclose(get_loss(twin).value(scores, y), np.log1p(np.exp(1 - z)))


@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("temperature", [0.4, 1, 3])
@pytest.mark.parametrize("name", SMOOTH)
def test_link_recovers_the_probabilities(name, temperature, n_classes):
    loss, y = get_loss(name, temperature), np.arange(n_classes)
    P = np.random.default_rng(n_classes).dirichlet(np.full(n_classes, 3.0))
    basis = null_space(np.ones((1, n_classes)))

    def risk(x):
        scores = np.tile(basis @ x, (n_classes, 1))
        return P @ loss.value(scores, y), P @ loss.gradient(scores, y) @ basis

    best = minimize(risk, np.zeros(n_classes - 1), jac=True, options={"gtol": 1e-10}).x
    assert_allclose(loss.probabilities([basis @ best])[0], P, atol=1e-6)


@pytest.mark.parametrize("spread", [0.1, 3])
def test_pairwise_link_is_stationary_with_many_classes(spread):
    scores, _ = draw(150, spread, n_rows=4)
    for g, P in zip(scores, get_loss("pairwise_coherence").probabilities(scores), strict=True):
        rates = expit(1 + g[None, :] - g[:, None])
        assert_allclose(P @ rates, P * rates.sum(axis=1), rtol=1e-9)


def test_costs_are_margins_or_term_weights():
    costs = np.array([[0, 2, 9], [1, 0, 1], [3, 1, 0.0]])
    for name, expected in {"crammer_singer": 3, "weston_watkins": 5, "lee_lin_wahba": 8}.items():
        loss = replace(get_loss(name), costs=costs)
        assert_allclose(loss.value(CHECK_POINT, [0]), expected)
        cold = loss.smoothed(1e-3).gradient(CHECK_POINT, [0])
        assert_allclose(cold, loss.gradient(CHECK_POINT, [0]), atol=1e-9)


@pytest.mark.parametrize("y", [[3], [-1], [0.5], [0, 1]])
def test_bad_labels_are_refused(y):
    with pytest.raises(ValueError, match="y must"):
        get_loss("coherence").gradient(CHECK_POINT, y)


def test_hinge_losses_have_no_probabilities():
    with pytest.raises(ValueError, match="no probabilities"):
        get_loss("weston_watkins").probabilities(CHECK_POINT)
