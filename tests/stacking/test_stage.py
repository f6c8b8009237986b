"""The first stage on arrays: its solver against a general one, and where labels may not reach."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, minimize
from scipy.special import softmax
from scipy.stats import dirichlet_multinomial

from polymargin.linear.products import as_row_matrix
from polymargin.losses import get_loss
from polymargin.stacking.ascent import Ascent, Problem
from polymargin.stacking.cross_fitting import FoldPlan, cross_fit, with_counting_machines
from polymargin.stacking.evidence import weigh_evidence
from polymargin.stacking.labelled import FeatureBlocks, Labelled
from polymargin.stacking.learning import fit_stage, honest_inputs
from polymargin.stacking.mixing import fit_mixture
from polymargin.validation import Splitter

LOSS = get_loss("coherence")


def draw(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.fixture(scope="module")
def table():
    """A number, 200 levels, an embedding of 5 and 300 n-grams, which all bear on the label."""
    rng = np.random.default_rng(0)
    levels, dense = rng.integers(200, size=1500), rng.normal(size=(1500, 6))
    ngrams = (rng.random((1500, 300)) < 0.02) * 0.4
    X = np.column_stack([dense[:, 0], levels, dense[:, 1:], ngrams]).astype(np.float32)
    logits = 2 * rng.normal(size=(200, 3))[levels] + dense @ rng.normal(size=(6, 3))
    y = draw(logits + ngrams @ rng.normal(size=(300, 3)) * 2, rng)
    X = sp.csr_array(X)
    layout = FeatureBlocks(np.r_[0, 200, np.zeros(305, int)], [slice(7, 307)], [slice(2, 7)])
    return Labelled(X, y, np.ones(1500), 3, Splitter.of(X, y)), layout


def test_ascent_approaches_the_optimum_of_the_entmax_loss():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(40, 5)) / 2, rng.integers(4, size=40), rng.random(40) + 0.5
    design, own = np.column_stack([X, np.full(40, 0.1**0.5)]), np.eye(4)[y]

    def objective(flat):
        W = flat.reshape(6, 4)
        z = design @ W - 0.25 * own
        levels = [brentq(lambda t, r=r: ((r - t).clip(0) ** 2).sum() - 1, -99, 99) for r in z]
        p = (z - np.array(levels)[:, None]).clip(0) ** 2
        losses = ((p - own) * z - 2 / 3 * p**1.5).sum(axis=1)
        gradient = W + design.T @ (weights[:, None] * (p - own))
        return flat @ flat / 2 + weights @ losses, gradient.ravel()

    best = minimize(objective, np.zeros(24), jac=True).x.reshape(6, 4)
    problem = Problem(as_row_matrix(X.astype(np.float32)), 5, y, weights, 4)
    ascent = Ascent.start(problem)
    ascent.visit(problem, np.arange(40), 1.0, 50, 0)
    assert_allclose(X @ ascent.W[:5, :4] + ascent.W[5, :4], design @ best, atol=0.01)


def test_the_mixture_finds_true_factors_and_none_for_misleading_scores():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 20_000, 4)).astype(np.float32)
    y = draw(0.7 * first - second, rng)
    found = fit_mixture([first, -second], y, np.ones(len(y)), np.arange(len(y)))
    assert_allclose(found.factors, [0.7, 1], atol=0.04)
    own = softmax(0.7 * first - second, axis=1)[np.arange(len(y)), y]
    assert found.log_loss == pytest.approx(-np.log(own).mean(), abs=0.002)
    assert fit_mixture([first, second], y, np.ones(len(y)), np.arange(len(y))).factors[1] == 0


def test_evidence_is_the_bayes_factor_and_ignores_noise_and_identifiers():
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=3000)
    y = draw(rng.normal(size=(300, 3))[codes], rng)
    counts = np.bincount(3 * codes + y).reshape(300, 3)
    shares, sizes = counts.sum(axis=0) / 3000, counts.sum(axis=1)
    likelihoods = [
        dirichlet_multinomial.logpmf(counts, concentration * shares, sizes).sum()
        for concentration in [*2.0 ** np.arange(-2, 13), 1e8]
    ]
    expected = max(likelihoods) - likelihoods[-1]
    assert weigh_evidence(codes, y).log_odds == pytest.approx(expected, abs=0.01)
    assert not weigh_evidence(np.arange(3000), y).is_enough
    assert not any(weigh_evidence(rng.permutation(codes), y).is_enough for _ in range(30))


def test_a_rows_own_label_never_reaches_its_scores(table):
    data = table[0]
    plan = FoldPlan.of(data.splitter, np.arange(100), True, 0)
    problem = Problem(as_row_matrix(data.X[:, 7:]), 300, data.y, data.weights, 3)

    def scores_for(y):
        posed = replace(problem, y=y)
        return with_counting_machines(
            cross_fit(posed, plan, 4.0, False, 1), posed, plan, (0.4, 0.3, 0.3), 1
        ).scores

    scores = scores_for(data.y)
    for rows in plan.held_out, *(fold.held_out for fold in plan.folds):
        y = data.y.copy()
        y[rows] = (y[rows] + 1) % 3
        changed = scores_for(y)
        assert_array_equal(changed[rows], scores[rows])
        assert rows is plan.held_out or not np.allclose(changed, scores)


@pytest.mark.parametrize("joins", [True, False])
def test_held_out_labels_reach_nothing_that_the_trees_see(table, joins):
    data, layout = table
    plan = FoldPlan.of(data.splitter, np.arange(300), joins, 0)
    y = np.r_[np.zeros(300, int), data.y[300:]]
    stage, inputs = fit_stage(data, layout, plan, LOSS, 1)
    other, other_inputs = fit_stage(replace(data, y=y), layout, plan, LOSS, 2)
    assert len(stage.machines) == 3
    assert_array_equal(inputs.X, other_inputs.X)
    assert_array_equal(inputs.offsets, other_inputs.offsets)
    assert np.array_equal(stage.machines[0].W, other.machines[0].W) != joins


def test_a_warm_start_cross_fits_the_rows_that_the_stage_has_seen(table):
    data, layout = table

    def plan(some):
        return FoldPlan.of(some.splitter, np.arange(0), True, 0)

    old, new = data.take(np.arange(1000)), data.take(np.arange(1000, 1500))
    stage, inputs = fit_stage(old, layout, plan(old), LOSS, 1)
    assert_allclose(honest_inputs(stage, old, plan(old), 1).offsets, inputs.offsets, atol=1e-5)
    assert_array_equal(honest_inputs(stage, new, plan(new), 1).X, stage.transform(new.X).X)


def test_a_stage_checks_itself(table):
    data, layout = table
    stage = fit_stage(data, layout, FoldPlan.of(data.splitter, np.arange(0), True, 0), LOSS, 1)[0]
    for change in (
        {"passed": stage.passed + 7},
        {"n_levels": stage.n_levels * 2},
        {"intercept": stage.intercept[:2]},
        {"n_features": 100},
    ):
        with pytest.raises(ValueError, match=r"out of range|not match|other classes"):
            replace(stage, **change)
    with pytest.raises(ValueError, match="coefficients must be"):
        replace(stage.machines[0], coefficients=stage.machines[0].coefficients[1:])
