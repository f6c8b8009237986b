"""Theorems 7 to 10 and the table of minimisers."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polymargin.losses import (
    Constrained,
    Exponential,
    Hinge,
    Logistic,
    OwnMargin,
    Pairwise,
    SquaredHinge,
    get_loss,
)
from polymargin.theory import is_consistent, population_minimiser

TWINS = {
    "lee_lin_wahba": "constrained_coherence",
    "weston_watkins": "pairwise_coherence",
    "crammer_singer": "coherence",
}
TABLE = {  # in thirds, in the order of TWINS
    (0.6, 0.3, 0.1): [(6, -3, -3), (3, 0, -3), (2, -1, -1)],
    (0.45, 0.3, 0.25): [(6, -3, -3), (2, -1, -1), (0, 0, 0)],
    (0.4, 0.35, 0.25): [(6, -3, -3), (1, 1, -2), (0, 0, 0)],
}
SMOOTH = [
    *(get_loss(name, T) for name in TWINS.values() for T in (1e-3, 0.3, 1, 100)),
    *(kind(eta()) for kind in (Pairwise, Constrained) for eta in (Exponential, Logistic)),
    Pairwise(SquaredHinge()),
    Constrained(SquaredHinge()),
    get_loss("logit"),
    get_loss("exponential"),
]


def draw(n_classes, n_points=200):
    return np.random.default_rng(n_classes).dirichlet(np.ones(n_classes), n_points)


@pytest.mark.parametrize("P", TABLE)
@pytest.mark.parametrize(("column", "hinge"), list(enumerate(TWINS)))
def test_table_of_minimisers_is_the_cold_limit_of_the_twins(P, column, hinge):
    expected, order = np.array(TABLE[P][column]) / 3, [1, 2, 0]
    found = population_minimiser(get_loss(hinge, margin=2), np.take(P, order))
    assert_allclose(found.scores, 2 * expected[order], atol=1e-9)
    assert found.unique
    assert found.consistent == (expected[0] > expected[1])
    cold = population_minimiser(get_loss(TWINS[hinge], 1e-4), P)
    assert_allclose(cold.scores, expected, atol=1e-3)
    assert_allclose(2 * cold.risk, found.risk, atol=2e-3)
    assert cold.consistent


@pytest.mark.parametrize("n_classes", [2, 3, 4, 7])
def test_theorems_7_and_8(n_classes):
    P = draw(n_classes)
    second, first = np.sort(P)[:, -2:].T
    assert is_consistent("lee_lin_wahba", P).all()
    assert_array_equal(is_consistent("crammer_singer", P), first > 1 / 2)
    promised = (first > 1 / 2) | (second < 1 / n_classes)
    assert is_consistent("weston_watkins", P)[promised].all()
    assert n_classes != 3 or not is_consistent("weston_watkins", P)[~promised].any()
    for point in P[promised][:3]:
        assert_allclose(
            np.diff(np.sort(population_minimiser("weston_watkins", point).scores))[-1], 1
        )


@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("loss", SMOOTH, ids=repr)
def test_theorems_9_and_10_and_the_link_inverts_the_minimiser(loss, n_classes):
    points = draw(n_classes, 30)
    assert is_consistent(loss, points).all()
    found = population_minimiser(loss, points[0])
    assert found.unique
    assert_array_equal(found.scores.argsort(), points[0].argsort())
    assert_allclose(found.scores.sum(), 0, atol=1e-9)
    assert_allclose(loss.probabilities([found.scores])[0], points[0], atol=2e-7)


def test_logit_minimiser_is_the_centred_logarithm_even_for_rare_classes():
    P = np.array([1e-9, 1e-4, 0.3, 0.7 - 1e-4 - 1e-9])
    for name in ("logit", "exponential"):
        assert_allclose(population_minimiser(name, P).scores, np.log(P) - np.log(P).mean(), 1e-5)


@pytest.mark.parametrize(
    ("loss", "P", "scores", "unique", "top", "consistent"),
    [
        ("crammer_singer", (0.5, 0.3, 0.2), (0, 0, 0), False, (0, 1, 2), False),
        ("crammer_singer", (0.500001, 0.3, 0.199999), (2, -1, -1), True, (0,), True),
        ("crammer_singer", (0, 1, 0), (-1, 2, -1), False, (1,), True),
        ("weston_watkins", (5 / 12, 1 / 3, 1 / 4), (1, 1, -2), False, (0, 1), False),
        ("lee_lin_wahba", (0.4, 0.2, 0.4), (1.5, -3, 1.5), False, (0, 2), True),
        (OwnMargin(Hinge()), (0.6, 0.3, 0.1), (3, 3, -6), True, (0, 1), False),
        ("coherence", (1 / 3, 1 / 3, 1 / 3), (0, 0, 0), True, (0, 1, 2), True),
    ],
)
def test_ties_and_sets_of_minimisers_are_reported(loss, P, scores, unique, top, consistent):
    found = population_minimiser(loss, P)
    assert_allclose(3 * found.scores, scores, atol=1e-9)
    assert (found.unique, found.top_classes, found.consistent) == (unique, top, consistent)
    assert is_consistent(loss, P) == consistent


@pytest.mark.parametrize(
    ("loss", "P", "message"),
    [
        ("logit", [0.5, 0.6], "sum to one"),
        ("logit", [np.nan, 1], "sum to one"),
        ("logit", [1], "two or more"),
        ("logit", [[0.5, 0.5]], "one vector"),
        ("logit", [1, 0], "positive"),
        ("logit", np.full(1000, 0.001), "limit"),
        (replace(get_loss("weston_watkins"), costs=1 - np.eye(2)), [0.5, 0.5], "without costs"),
    ],
)
def test_bad_input_is_refused(loss, P, message):
    with pytest.raises(ValueError, match=message):
        population_minimiser(loss, P)
