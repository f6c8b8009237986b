"""Tables on which defaults that follow the shape alone, and not what the fit sees, go wrong."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from polymargin import DiscreteBoostClassifier, GentleBoostClassifier, MarginBoostClassifier
from polymargin.boosting.fitting import fit_forest
from polymargin.boosting.settings import Shape, choose_settings
from polymargin.boosting.stopping import Check, Monitor
from polymargin.losses import LOSS_NAMES, get_loss
from polymargin.validation.calibration import log_losses


def mistakes(X, y, n_train, **parameters):
    model = MarginBoostClassifier(**parameters).fit(X[:n_train], y[:n_train])
    return model.predict(X[n_train:]) != y[n_train:]


def sharp_rules(rng, n_rows):
    X = rng.random((n_rows, 4))
    y = np.where(X[:, 0] > 0.613, X[:, 1] > 0.271, 2 + (X[:, 2] > 0.437))
    return X, np.where((X[:, 3] > 0.83) & (X[:, 0] > 0.2), 4, y)


def noisy_rows(rng, n_rows, n_columns=6):
    X = rng.normal(size=(n_rows, n_columns))
    return X, (3 * X[:, :3] + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)


EXTRA_COLUMNS = {
    "noise": lambda rng, X: rng.normal(size=(len(X), 97)),
    "one-hot": lambda rng, X: np.eye(600)[rng.integers(600, size=len(X))],
    "duplicates": lambda rng, X: np.repeat(X[:, :1], 60, axis=1),
}


@pytest.mark.parametrize("make", [sharp_rules, noisy_rows])
@pytest.mark.parametrize("extra", EXTRA_COLUMNS)
def test_useless_columns_cost_next_to_nothing(make, extra):
    rng = np.random.default_rng(0)
    X, y = make(rng, 12_000)
    wide = np.hstack([X, EXTRA_COLUMNS[extra](rng, X)])
    assert mistakes(wide, y, 4000).mean() < 1.05 * mistakes(X, y, 4000).mean() + 0.002


@pytest.mark.parametrize(("count", "value"), [(97, 2024.0), (509, 0.0), (5, np.nan)])
def test_constant_columns_change_nothing(count, value):
    X, y = sharp_rules(np.random.default_rng(0), 3000)
    wide = np.hstack([X, np.full((len(X), count), value)])
    plain, padded = (MarginBoostClassifier(n_estimators=9).fit(A, y) for A in (X, wide))
    assert_array_equal(padded.margin_vectors(wide), plain.margin_vectors(X))


def test_dense_columns_and_a_wide_sparse_block_both_count():
    rng = np.random.default_rng(0)
    words = sp.random_array((6000, 20_000), density=0.001, rng=rng, format="lil")
    x, has_word = rng.random(6000), rng.random(6000) < 0.06
    words[has_word, 777] = 1
    x[::10] = np.nan
    y = np.where(has_word, 2, x > 0.618)
    assert mistakes(sp.hstack([x[:, None], words], "csr"), y, 3000).mean() < 0.005


def test_a_rare_class_at_one_exact_value_is_found_in_a_wide_table():
    rng = np.random.default_rng(0)
    X, y = noisy_rows(rng, 8000, 120)
    is_rare = rng.random(8000) < 0.01
    X[:, 50], y[is_rare] = np.where(is_rare, 0, 100 * rng.random(8000)), 3
    assert not mistakes(X, y, 4000)[is_rare[4000:]].any()


def test_ten_rows_that_stand_clear_make_a_class():
    missed = []
    for rng in map(np.random.default_rng, range(3)):
        X, y = noisy_rows(rng, 15_000, 10)
        X[::500, 5], y[::500] = rng.normal(6, 1, 30), 3
        missed.extend(mistakes(X, y, 5000)[::500])
    assert np.mean(missed) < 0.4


@pytest.mark.parametrize("seed", range(3))
def test_the_one_useful_column_of_thousands_is_found(seed):
    X = np.random.default_rng(seed).standard_normal((1400, 5000), np.float32)
    assert mistakes(X, np.digitize(X[:, 7], [-0.43, 0.43]), 1000, random_state=seed).mean() <= 0.02


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_columns", [30, 100])
def test_a_pure_interaction_is_learned(seed, n_columns):
    X = np.random.default_rng(seed).normal(size=(4000, n_columns))
    assert mistakes(X, (X[:, 0] > 0) ^ (X[:, 1] > 0), 2000, random_state=seed).mean() <= 0.02


def test_a_fit_on_a_million_rows_goes_on_only_while_it_gains_fast():
    def last_round(curve):
        settings = choose_settings(Shape(10**6, 10, 0, 3), {})
        monitor = Monitor(settings, 10**4, [], has_offsets=False)
        for rounds in range(settings.n_estimators):
            monitor.checks.append(Check(rounds, curve(1 + rounds), 1.0))
            if rounds and monitor.has_stalled:
                break
        return rounds

    assert last_round(lambda r: r**-0.5) > 150
    assert last_round(lambda r: 0.7 + 0.4 * r**-0.5) < 50


@pytest.mark.parametrize("seed", range(3))
def test_noise_of_many_values_ranks_below_a_weak_flag(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5000, 6))
    X[:, 1], X[:, 2] = rng.integers(2, size=5000), rng.integers(30, size=5000)
    y = X[:, 0] + 0.5 * X[:, 1] + rng.logistic(size=5000) > 0
    model = MarginBoostClassifier(categorical_features=[2]).fit(X, y)
    assert model.feature_importances_[2:].max() < 0.5 * model.feature_importances_[1]


@pytest.mark.parametrize(
    "model",
    [
        *(MarginBoostClassifier(loss) for loss in LOSS_NAMES),
        GentleBoostClassifier(n_estimators=30),
        DiscreteBoostClassifier(n_estimators=30),
    ],
    ids=repr,
)
def test_a_class_without_rows_is_all_but_ruled_out(model):
    X, y = noisy_rows(np.random.default_rng(0), 3000)
    labels = np.where(np.arange(600) < 20, 3, y[:600])
    model.fit(X[:600], labels, labels < 3)
    assert np.mean(model.predict(X) != y) < 0.27
    assert (model.predict(X) < 3).all()
    if model.loss_.is_smooth:  # a loss that needs centred scores can only get there by steps
        is_ruled_out = model.loss_.shift_invariant or hasattr(model, "calibrate")
        assert model.predict_proba(X)[:, 3].mean() < (1e-4 if is_ruled_out else 0.05)


def fit_from_offsets(X, y, offsets):
    return fit_forest(
        X,
        y,
        np.ones(len(y)),
        n_classes=3,
        n_levels=np.zeros(X.shape[1], int),
        loss=get_loss("logit"),
        held_out=np.arange(0, len(y), 5),
        offsets=(offsets - offsets.mean(axis=1, keepdims=True)).astype(np.float32),
    )


def test_trees_add_what_the_offsets_lack_and_report_honest_held_out_scores():
    X, y = noisy_rows(np.random.default_rng(0), 4000)
    offsets, loss = 3 * X[:, :3] * [1, 0, 0], get_loss("logit")
    fit = fit_from_offsets(X[:, 1:], y, offsets)
    assert not fit.forest.baseline.any()
    rows, labels, _, scores = fit.held_out
    assert_array_equal(rows, np.arange(0, 4000, 5))
    reached, best = (log_losses(loss, each, labels).mean() for each in (scores, 3 * X[rows, :3]))
    assert best < reached < 1.1 * best
    assert reached == pytest.approx(fit.curve[:, 1].min(), abs=0.002)


def test_offsets_that_say_it_all_are_left_alone():
    X, y = noisy_rows(np.random.default_rng(0), 2000)
    fit = fit_from_offsets(X[:, 3:], y, 3 * X[:, :3])
    assert fit.curve[-1, 0] < 12
    assert_allclose(fit.forest.scores(X[:, 3:], 1), 0)
