"""The weights, the folds and the projections, each against what it should be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polymargin.blending.folds import choose_splits
from polymargin.blending.projections import WeightedRegressors
from polymargin.blending.weights import Judge
from polymargin.linear.preparation.standardizing import Layout
from polymargin.losses import get_loss
from polymargin.stacking.labelled import Labelled
from polymargin.validation import Splitter


def splitter_of(n_rows, **units):
    return Splitter.of(np.arange(n_rows, dtype=float)[:, None], np.arange(n_rows) % 3, **units)


def judge_of(y, groups=None):
    X = np.arange(len(y), dtype=float)[:, None]
    data = Labelled(X, y, np.ones(len(y)), y.max() + 1, Splitter.of(X, y, groups))
    return Judge.of(data, np.arange(len(y)))


def test_shares_recover_the_true_logits_and_drop_noise():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 20_000, 4)) * [[[1]], [[5]], [[1]]]
    y = (1.5 * scores[0] + 0.1 * scores[1] + rng.gumbel(size=(20_000, 4))).argmax(axis=1)
    shares = judge_of(y).shares(list(scores), np.ones(3))
    assert_allclose(shares, [1.5 / 1.6, 0.1 / 1.6, 0], atol=0.01)
    assert shares[2] == 0


def test_the_prior_decides_between_members_that_the_rows_cannot_tell_apart():
    y = np.arange(30) % 3
    scores = 2 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(30, 3))
    shares = judge_of(y).shares([scores, scores], np.array([3.0, 1.0]))
    assert_allclose(shares, [0.75, 0.25], atol=0.05)


def test_a_hopeless_member_gets_nothing_beside_a_flawless_one():
    rng, y = np.random.default_rng(0), np.arange(1000) % 3
    flawless, weak = (size * np.eye(3)[y] + rng.normal(size=(1000, 3)) for size in (30, 1))
    assert judge_of(y).shares([flawless, weak], np.ones(2)).tolist() == [1, 0]


@pytest.mark.parametrize("n_rows", [100, 2000])
def test_rows_without_an_error_leave_the_doubt_of_one_random_label(n_rows):
    y, logit = np.arange(n_rows) % 2, get_loss("logit")
    scores = 10 * (2 * np.eye(2)[y] - 1)
    doubt = logit.probabilities(judge_of(y).cautious_scale(logit, scores) * scores).min()
    assert 0.1 < doubt * n_rows < 1  # half of the random label is wrong


def test_three_groups_shrink_the_true_scale_by_a_quarter():
    rng, logit = np.random.default_rng(0), get_loss("logit")
    scores = rng.normal(size=(30_000, 3))
    y = (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    judges = judge_of(y), judge_of(y, groups=np.arange(30_000) % 3)
    assert_allclose([judge.cautious_scale(logit, scores) for judge in judges], [2, 1.5], rtol=0.04)


def test_the_rows_of_a_group_count_as_their_root():
    rows = np.arange(2000)
    assert judge_of(rows % 2, groups=rows // 100).weights.sum() == pytest.approx(20 * 10)


@pytest.mark.parametrize(
    ("n_rows", "effort", "n_splits"), [(20, 1, 0), (100, 1, 5), (50_000, 1, 1), (10_000, 4, 3)]
)
def test_large_tables_get_one_held_out_share_and_effort_buys_more(n_rows, effort, n_splits):
    assert len(choose_splits(splitter_of(n_rows), effort, seed=0)) == n_splits


def test_few_groups_are_all_held_out_in_turn_and_time_starts_with_the_latest_rows():
    rows = np.arange(50_000)
    splits = choose_splits(splitter_of(50_000, groups=rows // 5000), 1, seed=0)
    assert sum(len(split.held_out) for split in splits) == 50_000
    [(train, held_out)] = choose_splits(splitter_of(50_000, times=rows), 1, seed=0)
    assert (train.max() + 1, held_out.max()) == (held_out.min(), 49_999)


def test_the_metric_rounds_the_classes_and_shrinks_features_without_gain():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    X = rng.normal(size=(3000, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]] + np.outer(y, [1, 0, 0])
    data = Labelled(1e3 * X + 1e6, y, np.ones(3000), 2, Splitter.of(X, y))
    layout = Layout(np.zeros(3, int))
    rounded = WeightedRegressors(data, layout, np.ones(3)).metric(1.0).transform(data.X)
    assert np.linalg.cond(np.cov(rounded[y == 0].T)) < 1.5
    assert rounded.var(axis=0).sum() == pytest.approx(1)
    matrix = WeightedRegressors(data, layout, np.array([1.0, 1.0, 0.0])).metric(0.0).matrix
    lengths = np.linalg.norm(matrix, axis=1)
    assert lengths[2] < lengths[1] / 3


def test_a_difference_cancels_the_noise_that_two_columns_share():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(size=(2000, 12))
    X[:, 7] = 100 * (X[:, 2] + 0.05 * y + 0.01 * X[:, 7])
    data, layout = Labelled(X, y, np.ones(2000), 2, Splitter.of(X, y)), Layout(np.zeros(12, int))
    features = WeightedRegressors(data, layout, np.ones(12)).differences().transform(X)
    assert_allclose(features[:, :12], X)
    correlations = np.abs(np.corrcoef(y, features.T)[0, 1:])
    assert correlations[:12].max() < 0.1
    assert correlations[12:].max() > 0.9
