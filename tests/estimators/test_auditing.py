"""The audit finds planted wrong labels, and leaves sound ones alone."""

import numpy as np
import pandas as pd
import pytest

import polymargin as pm
from polymargin import audit

NAMES = np.array(["ant", "bee", "cat", "dog"])


def noisy_rows(sharpness, n_rows=1500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    return X, (sharpness * X + rng.gumbel(size=X.shape)).argmax(axis=1)


def flipped_clusters():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=1000)
    y = np.where(np.arange(1000) < 30, (truth + rng.integers(1, 4, 1000)) % 4, truth)
    return pd.DataFrame(5 * np.eye(4)[truth] + rng.normal(size=(1000, 4))), NAMES[y], NAMES[truth]


@pytest.mark.parametrize(
    "estimator",
    [None, pm.LinearMarginClassifier(loss="crammer_singer", class_weight={"ant": 50})],
    ids=["default", "weighted hinge"],
)
def test_flipped_labels_are_listed_worst_first_with_the_true_ones(estimator):
    X, y, truth = flipped_clusters()
    found = audit(X, y, estimator)
    assert (found.rows < 30).sum() >= 28
    assert len(found.rows) <= 33
    assert (np.diff(found.doubt[found.rows]) <= 0).all()
    assert np.mean(found.likeliest[:30] == truth[:30]) > 0.9


@pytest.mark.parametrize("sharpness", [0, 1, 3, 100])
def test_noise_that_the_model_expects_is_not_listed(sharpness):
    assert len(audit(*noisy_rows(sharpness)).rows) <= 5


def test_rare_classes_that_the_columns_hardly_reveal_are_not_listed():
    X, _ = noisy_rows(0, 3000)
    noise = np.random.default_rng(1).gumbel(size=X.shape)
    for strength in (0, 0.5, 1, 2):
        assert len(audit(X, (strength * X + [5, 2, 1, 0] + noise).argmax(axis=1)).rows) <= 15


def test_a_small_noisy_table_gets_a_short_list():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        y = rng.integers(3, size=150)
        assert len(audit(rng.normal(size=(150, 3)) + 1.5 * np.eye(3)[y], y).rows) <= 4


def test_many_wrong_labels_are_found_too():
    X, y, truth = flipped_clusters()
    y[:300] = np.random.default_rng(1).permutation(y[:300])
    is_listed = np.isin(np.arange(1000), audit(X, y).rows)
    assert np.mean(is_listed == (y != truth)) > 0.95


def test_slips_that_always_go_the_same_way_are_found():
    X, y, truth = flipped_clusters()
    y[:30] = NAMES[np.searchsorted(NAMES, truth[:30]) - 1]
    assert (audit(X, y).rows < 30).sum() >= 27


def test_a_class_of_one_row_is_not_judged():
    X, y, _ = flipped_clusters()
    y[30] = "fox"
    found = audit(X, y)
    assert (found.rows < 30).sum() >= 25
    assert (found.doubt[30], found.likeliest[30]) == (0, "fox")


def test_copies_of_a_wrong_row_do_not_vouch_for_it():
    X, y, _ = flipped_clusters()
    found = audit(pd.concat([X] * 3), np.tile(y, 3))
    assert (found.rows % 1000 < 30).sum() >= 3 * 28


@pytest.mark.parametrize("steering", ["groups", "time"])
def test_a_subject_that_is_wrong_throughout_does_not_vouch_for_itself(steering):
    X, y, _ = flipped_clusters()
    subjects = np.repeat(np.arange(1000), 5)
    visits = X.to_numpy()[subjects] + np.random.default_rng(0).normal(0, 0.001, (5000, 4))
    when = np.random.default_rng(0).permutation(1000)[subjects]
    found = audit(visits, y[subjects], **{steering: when})
    assert (subjects[found.rows] < 30).sum() >= 5 * 26


def test_subjects_that_are_misjudged_as_a_whole_are_not_taken_for_slips():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(48), 15)
    y = subjects % 4
    X = 2 * np.eye(4)[y] + rng.normal(size=(48, 4))[subjects] + rng.normal(0, 0.2, (720, 4))
    assert len(audit(X, y, groups=subjects).rows) <= 15


def test_too_few_rows_and_foreign_estimators_are_refused():
    with pytest.raises(ValueError, match="too few rows"):
        audit([[0.0], [1.0]], [0, 1])
    with pytest.raises(TypeError, match="polymargin estimator"):
        audit(*noisy_rows(1), estimator="boost")
