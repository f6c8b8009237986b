"""Propositions 5 and 6, against their formulas in exact arithmetic."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polymargin.losses import get_loss
from polymargin.theory import diagnose


def draw(n_classes, n_rows=2000):
    rng = np.random.default_rng(n_classes)
    scores = rng.normal(size=(n_rows, n_classes)) ** 3
    return scores - scores.mean(axis=1, keepdims=True), rng.integers(n_classes, size=n_rows)


def chain(found):
    names = "own_not_positive", "error", "any_rival_positive", "n_rivals_positive"
    return np.array([getattr(found, name) for name in names], int)


@pytest.mark.parametrize("n_classes", [2, 3, 7, 40])
def test_each_count_follows_its_formula(n_classes):
    g, y = draw(n_classes)
    is_own = np.eye(n_classes, dtype=bool)[y]
    own, rivals, found = g[is_own], np.where(is_own, -np.inf, g), diagnose(g, y)
    assert_array_equal(found.own_not_positive, own <= 0)
    assert_array_equal(found.error, g.argmax(axis=1) != y)
    assert_array_equal(found.any_rival_positive, (rivals > 0).any(axis=1))
    assert_array_equal(found.n_rivals_positive, (rivals > 0).sum(axis=1))
    assert_array_equal(found.n_rivals_ahead, (rivals > own[:, None]).sum(axis=1))
    assert_array_equal(found.one_positive, (g > 0).sum(axis=1) == 1)
    assert_array_equal(found.margins, own - rivals.max(axis=1))
    assert not found.tied.any()


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (0.1, 0.7), (1e-300, 0), (2**-52, 1)])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_propositions_5_and_6_hold_with_ties_and_the_zero_vector(n_classes, unit, shift):
    g = np.array(list(product(range(-2, 3), repeat=n_classes))) * unit + shift
    tight = np.ones(len(g), bool)
    for c in range(n_classes):
        found = diagnose(g, np.full(len(g), c))
        assert_array_equal(found.error, g.argmax(axis=1) != c)
        assert (np.diff(chain(found), axis=0) >= 0).all()
        assert (found.error <= found.n_rivals_ahead).all()
        tight &= np.ptp(chain(found), axis=0) == 0
    assert_array_equal(found.one_positive, tight)
    assert_array_equal(found.tied, (g == g.max(axis=1, keepdims=True)).sum(axis=1) > 1)


def test_the_papers_example_is_an_error_that_the_exponential_loss_misses():
    found = diagnose([[2, 3, -5]], [0])
    assert chain(found).ravel().tolist() == [0, 1, 1, 1]
    assert (found.one_positive[0], found.margins[0]) == (False, -1)
    assert get_loss("exponential").value([[2, 3, -5]], [0]) < found.error


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_centring_does_not_turn_zeros_positive(dtype):
    g = np.array([[3, 0, -1, -2]]) / 10 + np.linspace(-5, 5, 101)[:, None]
    assert diagnose(g.astype(dtype), np.ones(101, int)).one_positive.all()


def test_a_binary_decision_function_is_the_second_class_lead():
    assert_array_equal(diagnose([2.0, -1.0, 0.0], [1, 1, 0]).margins, [2, -1, 0])


def test_weights_act_as_repeats():
    g, y = draw(5)
    repeats = np.random.default_rng(0).integers(4, size=len(y))
    weighted = diagnose(g, y).rates(repeats)
    assert weighted == pytest.approx(diagnose(g.repeat(repeats, 0), y.repeat(repeats)).rates())
    assert_allclose(weighted["error"], np.average(g.argmax(axis=1) != y, weights=repeats))


@pytest.mark.parametrize(
    ("scores", "y", "weights", "message"),
    [
        ([[0, np.nan]], [0], None, "finite"),
        ([[0, 1]], [2], None, "y must"),
        ([[0, 1]], [0], [-1], "not negative"),
        ([[0, 1]], [0], [1, 1], "1 weights"),
    ],
)
def test_bad_input_is_refused(scores, y, weights, message):
    with pytest.raises(ValueError, match=message):
        diagnose(scores, y).rates(weights)
