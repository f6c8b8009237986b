import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from polymargin import MarginBoostClassifier, load
from polymargin.losses import LOSS_NAMES


def known_odds(n_rows, seed=0, sharpness=2.0):
    """Return features, labels and true probabilities; the last two features are noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    P = softmax(sharpness * X[:, :3], axis=1)
    return X, (rng.random((n_rows, 1)) > P.cumsum(axis=1)).sum(axis=1), P


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_every_loss_comes_near_the_bayes_error(loss):
    (X, y, _), (X_test, _, P) = known_odds(4000), known_odds(4000, seed=1)
    model = MarginBoostClassifier(loss).fit(X, y)
    assert P[np.arange(4000), model.predict(X_test)].mean() > P.max(axis=1).mean() - 0.025
    assert_allclose(model.margin_vectors(X_test).sum(axis=1), 0, atol=1e-12)
    assert hasattr(model, "predict_proba") == model.loss_.is_smooth


def test_cooling_lowers_the_hinge_loss_itself():
    X, y, _ = known_odds(1000)
    hinge = MarginBoostClassifier("crammer_singer", n_estimators=150).fit(X, y)
    values = [hinge.loss_.value(scores, y).mean() for scores in hinge.staged_margin_vectors(X)]
    assert values[-1] < 0.7 * values[20] < 0.7 * values[0]


@pytest.mark.parametrize("sharpness", [0.5, 2, 6])
def test_default_probabilities_are_close_to_the_truth(sharpness):
    (X, y, _), (X_test, _, P) = known_odds(6000, 0, sharpness), known_odds(3000, 1, sharpness)
    model = MarginBoostClassifier().fit(X, y)
    assert (P * np.log(P / model.predict_proba(X_test))).sum(axis=1).mean() < 0.035
    assert_allclose(model.predict_proba(X), model.loss_.probabilities(model.margin_vectors(X)))


def test_costs_bring_decisions_near_the_bayes_cost():
    costs = np.array([[0, 1, 1], [6, 0, 1], [2, 9, 0]])
    (X, y, _), (X_test, _, P) = known_odds(30_000), known_odds(5000, seed=1)
    risks = P @ costs
    predicted = MarginBoostClassifier(cost_matrix=costs).fit(X, y).predict(X_test)
    assert risks[np.arange(5000), predicted].mean() < 1.05 * risks.min(axis=1).mean()


def test_stops_soon_on_noise_and_leaves_no_row_unused():
    X, y, _ = known_odds(4000, sharpness=0)
    model = MarginBoostClassifier().fit(X, y)
    assert model.n_iter_ < 20
    assert np.abs(model.predict_proba(X) - 1 / 3).mean() < 0.05
    assert model.model_.covers[model.model_.starts[-2] :].sum() == 4000


def test_a_validation_set_chooses_the_rounds_and_is_not_trained_on():
    (X, y, _), (X_val, y_val, _) = known_odds(1500), known_odds(800, seed=1)
    model = MarginBoostClassifier().fit(X, y, X_val=X_val, y_val=y_val)
    rounds, losses = model.validation_curve_.T
    assert model.n_iter_ == rounds[losses.argmin()]
    assert rounds[-1] < model.settings_["n_estimators"] / 5
    actual = -model.predict_log_proba(X_val)[np.arange(800), y_val].mean()
    assert losses.min() == pytest.approx(actual, abs=0.003)
    blind = MarginBoostClassifier(n_estimators=model.n_iter_).fit(X, y)
    assert_array_equal(blind.predict(X_val), model.predict(X_val))


def test_a_label_only_in_validation_is_named_and_left_out():
    (X, y, _), (X_val, y_val, _) = known_odds(500), known_odds(200, seed=1)
    plain = MarginBoostClassifier().fit(X, y, X_val=X_val[5:], y_val=y_val[5:])
    y_val[:5] = 77
    with pytest.warns(UserWarning, match="77"):
        model = MarginBoostClassifier().fit(X, y, X_val=X_val, y_val=y_val)
    assert_array_equal(model.validation_curve_, plain.validation_curve_)


@pytest.mark.parametrize("loss", ["coherence", "weston_watkins"])
def test_a_warm_start_equals_one_longer_fit_even_through_a_file(loss, tmp_path):
    X, y, _ = known_odds(600)
    X = np.hstack([X, np.random.default_rng(0).normal(size=(600, 300))])  # wide: columns rotate
    whole = MarginBoostClassifier(loss, n_estimators=12).fit(X, y)
    MarginBoostClassifier(loss, n_estimators=5, warm_start=True).fit(X, y).save(tmp_path / "m")
    resumed = load(tmp_path / "m")
    stages = list(whole.staged_margin_vectors(X))
    assert len(stages) == 12
    assert_array_equal(stages[4], resumed.margin_vectors(X))
    assert_array_equal(stages[-1], resumed.set_params(n_estimators=12).fit(X, y).margin_vectors(X))
    with pytest.raises(ValueError, match="at least the 12 rounds"):
        resumed.set_params(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="cannot add classes"):
        resumed.set_params(n_estimators=13).fit(X, y + 1)


def test_importances_find_the_useful_features():
    importances = MarginBoostClassifier().fit(*known_odds(3000)[:2]).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[:3].min() > 2 * importances[3:].max()


def test_missing_values_take_a_learned_direction_or_follow_most_rows():
    x = np.linspace(0, 1, 400)
    y = (x > 0.8).astype(int)
    model = MarginBoostClassifier()
    assert model.fit(x[:, None], y).predict([[np.nan]]) == 0
    assert model.fit(-x[:, None], y).predict([[np.nan]]) == 0
    assert model.fit(np.where(x > 0.9, np.nan, x)[:, None], y).predict([[np.nan]]) == 1
    assert model.fit(np.where(y, np.nan, 5.0)[:, None], y).score([[np.nan], [5]], [1, 0]) == 1


def test_wide_sparse_data_stays_sparse_and_finds_its_few_words():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=3000)
    words = np.column_stack(
        [rng.integers(100_000, size=(3000, 20)), 1000 * y + rng.integers(3, size=3000)]
    )
    X = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(3001) * 21), (3000, 100_000))
    model = MarginBoostClassifier(n_estimators=8).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.99
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 100_000 / 5


def test_a_mostly_zero_table_gives_the_same_model_dense_or_sparse():
    X = np.random.default_rng(0).random((300, 900))
    X[X < 0.97] = 0
    y = (X[:, :100].sum(axis=1) > X[:, 100:200].sum(axis=1)).astype(int)
    dense, sparse = (MarginBoostClassifier(n_estimators=5).fit(A, y) for A in (X, sp.csr_array(X)))
    assert_array_equal(dense.margin_vectors(X), sparse.margin_vectors(sp.csr_array(X)))


def test_verbose_draws_on_standard_error_only(capsys):
    MarginBoostClassifier(n_estimators=7, verbose=1).fit(*known_odds(100)[:2])
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "7/7" in printed.err


def test_a_validated_warm_start_with_no_round_to_add_keeps_the_model():
    X, y, _ = known_odds(200)
    model = MarginBoostClassifier(n_estimators=5, warm_start=True).fit(X, y)
    before = model.margin_vectors(X)
    assert_array_equal(model.fit(X, y, X_val=X, y_val=y).margin_vectors(X), before)


def test_a_class_of_weight_zero_may_be_left_out_beside_a_validation_set():
    X, y, _ = known_odds(200)
    model = MarginBoostClassifier(class_weight={0: 0}).fit(X, y, X_val=X[y > 0], y_val=y[y > 0])
    assert_array_equal(model.classes_, [0, 1, 2])
    assert model.predict_proba(X)[:, 0].max() < 1e-4


def test_small_numpy_integers_act_as_python_integers():
    X, y, _ = known_odds(200)
    plain, small = (
        MarginBoostClassifier(trees_per_round=kind(2), n_estimators=kind(9)).fit(X, y)
        for kind in (int, np.int8)
    )
    assert_array_equal(small.margin_vectors(X), plain.margin_vectors(X))
