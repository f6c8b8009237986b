"""The thresholds, against exact probabilities of made-up leads."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polymargin.validation.conformal import (
    HeldOutLeads,
    leads_of_probabilities,
    leads_of_scores,
    matching_scale,
)


def record(leads, is_wrong=None, **options):
    """Rows that predict class 0 with these leads, and belong to class 1 where `is_wrong`."""
    y = np.zeros(len(leads), int) if is_wrong is None else is_wrong.astype(int)
    both = np.column_stack([leads, np.negative(leads)]).astype(np.float32)
    return HeldOutLeads.of(both, np.zeros_like(y), y, **options)


def test_a_lead_is_the_gap_to_the_strongest_rival():
    leads = leads_of_scores(np.array([[3.0, 1, -4], [1, 1, -2]]))
    assert leads.tolist() == [[2, -2, -7], [0, 0, -3]]


def test_log_odds_tell_apart_probabilities_that_round_to_one():
    leads = leads_of_probabilities(
        np.array([[1, 1e-30, 1e-30], [1e-40, 1, 1e-300], [0.5, 0.3, 0.2]])
    )
    assert_allclose(leads.max(axis=1), [np.log(0.5e30), np.log(1e40), 0], atol=1e-5)
    assert_allclose(leads[2], np.log([1, 3 / 7, 1 / 4]), atol=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "coverage", "n_covered"), [(9, 0.9, 9), (19, 0.5, 10), (30, 0.8, 25)]
)
def test_leaving_each_row_out_covers_the_exact_share(n_rows, coverage, n_covered):
    leads = np.arange(n_rows + 1.0)
    covered = [lead >= record(leads[leads != lead]).set_threshold(coverage) for lead in leads]
    assert sum(covered) == n_covered


def test_ties_only_add_coverage():
    leads = np.random.default_rng(0).integers(3, size=41)
    for coverage in (0.3, 0.5, 0.9):
        thresholds = [record(np.delete(leads, i)).set_threshold(coverage) for i in range(41)]
        assert np.mean(leads >= thresholds) >= coverage


def test_too_few_rows_promise_nothing():
    with pytest.warns(UserWarning, match=r"8 held-out rows are too few .* 90% .* at least 9\)"):
        assert record(np.arange(8)).set_threshold(0.9) == -np.inf
    with pytest.warns(UserWarning, match=r"too few .* 2% .* at least 114\)"):
        assert record(np.arange(113), is_exact=True).answer_threshold(0.02) == np.inf
    assert record(np.arange(114), is_exact=True).answer_threshold(0.02) == -np.inf


def test_a_model_that_is_never_sure_enough_answers_nothing():
    with pytest.warns(UserWarning, match="Even the surest of the 1,000"):
        assert record(np.arange(1000), np.arange(1000) % 5 == 0).answer_threshold(0.02) == np.inf


def test_weights_move_the_quantile_and_copies_add_no_evidence():
    leads = np.linspace(0, 1, 4001)
    assert record(leads, weights=leads).set_threshold(0.75) == pytest.approx(0.5, abs=0.002)
    copied = record(np.repeat(np.arange(8), 10), copies=np.repeat(np.arange(8), 10))
    with pytest.warns(UserWarning, match="8 held-out rows are too few"):
        copied.set_threshold(0.9)


@pytest.mark.parametrize(
    "chances",
    [np.linspace(0.2, 0, 200), np.linspace(0.2, 0, 4), np.full(200, 0.051), np.r_[0.2, 0, 0, 0.12]],
    ids=["falling", "tied", "just too high", "surest rows err"],
)
def test_the_guaranteed_error_holds_in_nine_of_ten_draws(chances):
    rng, n_broken = np.random.default_rng(0), 0
    for _ in range(300):
        leads = rng.integers(len(chances), size=800)
        held_out = record(leads, rng.random(800) < chances[leads], is_exact=True)
        with warnings.catch_warnings(action="ignore"):
            answered = chances[np.arange(len(chances)) > held_out.answer_threshold(0.05)]
        n_broken += len(answered) and answered.mean() > 0.05
    assert n_broken <= 30


@pytest.mark.parametrize("is_exact", [True, False])
def test_many_rows_answer_nearly_all_that_can_be(is_exact):
    rng = np.random.default_rng(0)
    leads = rng.random(200_000)
    held_out = record(leads, rng.random(len(leads)) < 0.2 * (1 - leads), is_exact=is_exact)
    assert held_out.n_rows == 50_000
    assert 0.47 < held_out.answer_threshold(0.05) < 0.61  # the error is 5% above a lead of 0.5


def test_the_matching_scale_undoes_a_stretch():
    scores = np.random.default_rng(0).normal(size=(50, 4))
    assert matching_scale(scores, 1.5 * scores) == pytest.approx(1.5)
    assert matching_scale(0 * scores, scores) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"weights": np.zeros(3, np.float32)},
        {"weights": np.float32([1, -1, 1])},
        {"of_label": np.float32([1, np.nan, 1])},
        {"is_wrong": np.zeros(2, bool)},
    ],
)
def test_a_damaged_record_is_refused(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        replace(record(np.arange(3)), **fields)
