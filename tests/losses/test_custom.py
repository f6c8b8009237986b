"""A user's own surrogate: what is accepted, what is refused, and the general links."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polymargin.losses import Constrained, CustomSurrogate, Logistic, Pairwise, SquaredHinge
from polymargin.theory import find_counterexample, population_minimiser

# Typed as a user would, with no care for overflow.
LOGISTIC = (
    lambda z: np.log2(1 + np.exp(-z)),
    lambda z: -1 / (1 + np.exp(z)) / np.log(2),
    lambda z: np.exp(z) / (1 + np.exp(z)) ** 2 / np.log(2),
)
SQUARED = (
    lambda z: np.maximum(1 - z, 0) ** 2,
    lambda z: -2 * np.maximum(1 - z, 0),
    lambda z: 2 * (z < 1),
)
HYPERBOLA = (
    lambda z: np.hypot(1, z) - z,
    lambda z: z / np.hypot(1, z) - 1,
    lambda z: np.hypot(1, z) ** -3,
)
LINEAR_THEN_EXPONENTIAL = (
    lambda z: np.where(z < 0, 1 - z, np.exp(-z)),
    lambda z: -np.exp(-np.maximum(z, 0)),
    lambda z: np.where(z < 0, 0, np.exp(-z)),
)


def exponential(rate=1.0, height=1.0, shift=0.0):
    return (
        lambda z: height * np.exp(-rate * z) + shift,
        lambda z: -height * rate * np.exp(-rate * z),
        lambda z: height * rate**2 * np.exp(-rate * z),
    )


@pytest.mark.parametrize("spread", [1, 1e6])
@pytest.mark.parametrize("comparison", [Pairwise, Constrained])
@pytest.mark.parametrize(("functions", "eta"), [(LOGISTIC, Logistic()), (SQUARED, SquaredHinge())])
def test_agrees_with_the_shipped_surrogate(functions, eta, comparison, spread):
    rng = np.random.default_rng(0)
    scores, y = rng.uniform(-spread / 2, spread / 2, (50, 4)), rng.integers(4, size=50)
    custom, shipped = comparison(CustomSurrogate(*functions)), comparison(eta)
    assert_allclose(custom.value(scores, y), shipped.value(scores, y), atol=1e-12)
    assert_allclose(custom.derivatives(scores, y), shipped.derivatives(scores, y), atol=1e-12)
    assert_allclose(custom.probabilities(scores), shipped.probabilities(scores), atol=1e-9)


@pytest.mark.parametrize("comparison", [Pairwise, Constrained])
@pytest.mark.parametrize("functions", [HYPERBOLA, LINEAR_THEN_EXPONENTIAL, exponential(rate=20)])
def test_bounds_the_error_and_its_link_recovers_the_probabilities(functions, comparison):
    loss, P = comparison(CustomSurrogate(*functions)), [0.15, 0.4, 0.35, 0.1]
    assert find_counterexample(loss, 4) is None
    assert_allclose(loss.probabilities([population_minimiser(loss, P).scores])[0], P, atol=1e-7)
    far = np.array([[1e6, 0, -1e6]], np.float32)
    for result in (loss.value(far, [2]), *loss.derivatives(far, [2])):
        assert result.dtype == np.float32
        assert np.isfinite(result).all()


def test_a_linear_stretch_can_leave_the_minimiser_open():
    loss = Constrained(CustomSurrogate(*LINEAR_THEN_EXPONENTIAL))
    assert not population_minimiser(loss, [0.45, 0.45, 0.1]).unique
    assert population_minimiser(loss, [0.5, 0.4, 0.1]).unique


@pytest.mark.parametrize(
    ("functions", "problem", "point"),
    [
        (exponential(height=0.9), "no upper bound", 0),
        (exponential(height=2, shift=-2 * np.exp(-3)), "no upper bound", 3),
        ((LOGISTIC[0], *exponential()[1:]), "slope is not", 0),
        ((*LOGISTIC[:2], lambda z: 1.01 * LOGISTIC[2](z)), "curvature is not", 0),
        ((*SQUARED[:2], lambda z: 2), "curvature is not", 1),
        ((lambda z: (1 - z) ** 2, lambda z: 2 * (z - 1), lambda z: 2), "must decrease", 1),
        ((lambda z: 1, lambda z: 0, lambda z: 0), "must decrease", 0),
        ((lambda z: 1 - np.tanh(z), lambda z: -(np.cosh(z) ** -2), np.sin), "convex", 0),
        ((lambda z: np.maximum(1.234 - z, 0), lambda z: -1.0 * (z < 1.234), abs), "smooth", 1.234),
        ((lambda z: np.sqrt(4 - z), *SQUARED[1:]), "eta is nan", 4),
    ],
)
def test_a_faulty_surrogate_is_refused_with_the_point(functions, problem, point):
    with pytest.raises(ValueError, match=problem) as caught:
        CustomSurrogate(*functions)
    assert float(re.search(r"z = (\S+):", str(caught.value))[1]) == pytest.approx(point, abs=0.011)
