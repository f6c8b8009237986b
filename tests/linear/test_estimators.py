from itertools import count

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from polymargin import LinearMarginClassifier, LinearMarginClassifierCV, load


@parametrize_with_checks(
    [
        LinearMarginClassifier(),
        LinearMarginClassifier("weston_watkins", standardize=True),
        LinearMarginClassifierCV(Cs=3, cv=3),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_standardised_coefficients_are_in_the_original_units(blobs, n_classes):
    X, y = blobs(n_classes=n_classes)
    X = X * [1e-4, 1, 50, 1e5, 2] + [0, 7, 0, 1e9, 0]
    scaler = StandardScaler().fit(X)
    inside = LinearMarginClassifier(standardize=True).fit(X, y)
    outside = LinearMarginClassifier(C=1).fit(scaler.transform(X), y)
    assert_allclose(inside.coef_, outside.coef_ / scaler.scale_, rtol=1e-6)
    scores = np.squeeze(X @ inside.coef_.T + inside.intercept_)
    assert_allclose(inside.decision_function(X), scores, atol=1e-8)
    assert_allclose(outside.decision_function(scaler.transform(X)), scores, atol=1e-6)


@pytest.mark.parametrize("loss", ["coherence", "crammer_singer", "constrained_coherence"])
def test_sparse_penalties_give_exact_zeros(blobs, loss):
    X, y = blobs(150, 20)
    grouped = LinearMarginClassifier(loss, penalty="group", C=0.05).fit(X, y).coef_ != 0
    assert_array_equal(grouped.any(axis=0), grouped.all(axis=0))
    lasso = LinearMarginClassifier(loss, penalty="l1", C=0.08).fit(X, y).coef_ != 0
    for used in grouped, lasso:
        assert used[:, :3].any()
        assert used[:, 3:].mean() < 0.3


def test_frames_are_one_hot_encoded_and_gaps_take_the_mean(blobs):
    X, y = blobs()
    colour = np.array(["red", "blue", None], object)[(y + (X[:, 4] > 1)) % 3]
    size = np.where(np.arange(len(y)) % 7, X[:, 0], np.nan)
    model = LinearMarginClassifier().fit(pd.DataFrame({"colour": colour, "size": size}), y)
    indicators = [colour == level for level in ("blue", "red", None)]
    by_hand = np.column_stack([*indicators, np.nan_to_num(size, nan=np.nanmean(size))])
    assert model.coef_names_ == ["colour=blue", "colour=red", "colour=(missing)", "size"]
    assert_allclose(model.coef_, LinearMarginClassifier().fit(by_hand, y).coef_, atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "n_features"), [("coherence", 5), ("crammer_singer", 5), ("weston_watkins", 400)]
)
def test_a_warm_start_takes_fewer_iterations(blobs, loss, n_features):
    X, y = blobs(100, n_features)
    warm = LinearMarginClassifier(loss, warm_start=True, standardize=True).fit(X, y)
    warm.set_params(C=1.05).fit(X, y)
    cold = LinearMarginClassifier(loss, C=1.05, standardize=True).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    assert warm.objective_ == pytest.approx(cold.objective_, rel=2e-4)
    assert warm.fit(X[:50, :4], y[:50] > 0).coef_.shape == (1, 4)


@pytest.mark.parametrize("loss", ["coherence", "crammer_singer"])
def test_threads_change_nothing_when_there_are_many_chunks(blobs, loss):
    X, y = blobs(9000, 4, 30)
    first, second = (LinearMarginClassifier(loss, tol=1e-2, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(first.coef_, second.coef_)


def test_many_sparse_columns_stay_sparse():
    y = np.arange(20_000) % 2
    X = sp.csr_array((np.ones(len(y)), y * 199_999, np.arange(len(y) + 1)))  # 32 GB if dense
    model = LinearMarginClassifier(standardize=True).fit(X, y)
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [("coherence", "l1"), ("constrained_coherence", "l1"), ("logit", "group")],
)
def test_a_path_starts_where_features_enter_and_matches_single_fits(blobs, loss, penalty):
    X, y = blobs(61, 80)
    model = LinearMarginClassifier(loss, penalty=penalty, tol=1e-9)
    path = model.path(X, y, Cs=12)
    assert np.abs(path.coefs[0]).max() < 1e-5
    assert model.set_params(C=1.05 * path.Cs[0]).fit(X, y).coef_.any()
    model.set_params(C=path.Cs[6]).fit(X, y)
    assert_allclose(path.coefs[6], model.coef_, atol=1e-3)
    assert_allclose(path.intercepts[6], model.intercept_, atol=1e-3)


def test_cross_validation_equals_fitting_each_candidate(blobs, tmp_path):
    X, y = blobs(90)
    grid = {"Cs": [0.01, 0.3, 100], "temperatures": [0.5, 2], "l1_ratios": [0, 1]}
    model = LinearMarginClassifierCV(**grid, cv=KFold(3), tol=1e-9).fit(X, y)
    assert model.scores_.shape == (3, 2, 2, 3)
    one = LinearMarginClassifier(temperature=2, l1_ratio=0, C=0.3, tol=1e-9)
    expected = cross_val_score(one, X, y, cv=KFold(3), scoring="neg_log_loss")
    assert_allclose(model.scores_[:, 1, 0, 1], expected, rtol=1e-5)

    best = np.unravel_index(model.scores_.mean(axis=0).argmax(), (2, 2, 3))
    chosen = {"temperature": model.temperature_, "l1_ratio": model.l1_ratio_, "C": model.C_}
    assert list(chosen.values()) == [[0.5, 2][best[0]], best[1], grid["Cs"][best[2]]]
    assert_allclose(
        model.predict_proba(X), one.set_params(**chosen).fit(X, y).predict_proba(X), 1e-4
    )
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.path_.coefs[best[2]], model.coef_)
    assert log_loss(y, loaded.predict_proba(X)) == log_loss(y, model.predict_proba(X))


def test_cross_validation_takes_scorers_groups_and_hinge_losses(blobs):
    X, y = blobs(90)
    labels, groups = np.array(list("abc"))[y], np.arange(90) % 4
    settings = {"loss": "weston_watkins", "Cs": [1e-3, 1], "cv": GroupKFold(2)}
    default = LinearMarginClassifierCV(**settings).fit(X, labels, groups=groups)
    named = LinearMarginClassifierCV(**settings, scoring="accuracy").fit(X, labels, groups=groups)
    assert_allclose(named.scores_, 1 + default.scores_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"Cs": [1, -1]}, "positive"),
        ({"l1_ratios": [2]}, "from 0 to 1"),
        ({"temperatures": [1], "loss": "logit"}, "coherence loss"),
        ({"cv": 1}, "cv"),
    ],
)
def test_bad_grids_are_named(blobs, settings, message):
    with pytest.raises(ValueError, match=message):
        LinearMarginClassifierCV(**settings).fit(*blobs())


def test_an_interrupt_in_one_fold_stops_the_others(blobs):
    calls = count()

    def interrupting(estimator, X, y):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return 0.0

    with pytest.raises(KeyboardInterrupt):
        LinearMarginClassifierCV(Cs=2000, scoring=interrupting, n_jobs=2).fit(*blobs())
    assert next(calls) < 1000
