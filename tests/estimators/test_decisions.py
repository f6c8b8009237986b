"""Top classes, sets and abstention, through the estimators."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polymargin as pm
from polymargin.estimators.cross_validation import keep_folds, out_of_fold
from polymargin.validation import Split, Splitter

RNG = np.random.default_rng(0)
X = RNG.normal(size=(9000, 4))
Y = (3 * X + [3, 0, 0, -2] + RNG.gumbel(size=X.shape)).argmax(axis=1)
NAMES = np.array(list("abcd"))
TRAIN, CALIBRATE, TEST = slice(1000), slice(1000, 4000), slice(4000, None)
COSTS = (1 - np.eye(4)) * [[1], [1], [1], [8]]


def assert_promises_hold(model, slack=0.02):
    sets = model.predict_set(X[TEST], coverage=0.9)
    assert sets[np.arange(len(sets)), Y[TEST]].mean() == pytest.approx(0.9, abs=slack)
    assert sets.sum(axis=1).mean() < 2
    answered = model.is_confident(X[TEST], max_error=0.1)
    assert answered.mean() > 0.2
    assert (model.predict(X[TEST]) != Y[TEST])[answered].mean() <= 0.1


def test_every_estimator_keeps_its_promises(make):
    assert_promises_hold(make().fit(X[TRAIN], Y[TRAIN]).conformalize(X[CALIBRATE], Y[CALIBRATE]))


@pytest.mark.parametrize(
    "options",
    [{"loss": "crammer_singer"}, {"cost_matrix": COSTS}, {"class_weight": {3: 20}}],
    ids=["hinge", "costs", "class weights"],
)
def test_promises_hold_for_any_objective(options):
    model = pm.LinearMarginClassifier(**options).fit(X[TRAIN], Y[TRAIN])
    assert_promises_hold(model.conformalize(X[CALIBRATE], Y[CALIBRATE]))
    assert_array_equal(model.predict_top(X, 2)[:, 0], model.predict(X))


@pytest.mark.parametrize(
    "options", [{}, {"loss": "crammer_singer"}, {"class_weight": {3: 20}}], ids=str
)
def test_a_default_boosted_fit_estimates_its_coverage(options):
    model = pm.MarginBoostClassifier(**options).fit(X[:4000], Y[:4000])
    sets = model.predict_set(X[TEST], 0.9)
    assert sets[np.arange(len(sets)), Y[TEST]].mean() == pytest.approx(0.9, abs=0.04)
    assert model.held_out_.weights == pytest.approx(1)
    assert not model.held_out_.is_exact


def test_abstention_on_text_rests_on_all_rows_until_it_is_conformalized(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=6000)
    topics = np.where(rng.random((6000, 6)) < 0.4, y[:, None], rng.integers(4, size=(6000, 6)))
    words = np.array(["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(80)])
    rows = [{"text": " ".join(words[20 * row + rng.integers(20, size=6)])} for row in topics]
    pm.MarginBoostClassifier(text_features=["text"]).fit(rows[:3000], y[:3000]).save(tmp_path / "m")
    model = pm.load(tmp_path / "m")
    assert model.cross_fitted_.n_rows == pytest.approx(3000, rel=0.01)
    answered = model.is_confident(rows[3000:], 0.1)
    assert 0.06 < (model.predict(rows[3000:]) != y[3000:])[answered].mean() < 0.115
    with pytest.warns(UserWarning, match="10 held-out rows are too few"):
        assert not model.conformalize(rows[-10:], y[-10:]).is_confident(rows, 0.1).any()


def test_top_labels_are_in_order_of_probability_or_expected_cost():
    plain, costly = (
        pm.LinearMarginClassifier(cost_matrix=costs).fit(X[TRAIN], NAMES[Y[TRAIN]])
        for costs in (None, COSTS)
    )
    assert_array_equal(plain.predict_top(X), NAMES[np.argsort(-plain.predict_proba(X))[:, :3]])
    assert_array_equal(costly.predict_top(X, 9), NAMES[np.argsort(costly.predict_proba(X) @ COSTS)])
    assert plain.predict_top(X[:1], 1).shape == (1, 1)


def test_decisions_are_saved_and_a_new_fit_forgets_them(tmp_path):
    model = pm.MarginBoostClassifier(n_estimators=5, warm_start=True).fit(X[TRAIN], Y[TRAIN])
    model.conformalize(X[CALIBRATE], Y[CALIBRATE]).save(tmp_path / "model.pm")
    loaded = pm.load(tmp_path / "model.pm")
    assert_array_equal(loaded.predict_set(X), model.predict_set(X))
    assert_array_equal(loaded.is_confident(X, 0.1), model.is_confident(X, 0.1))
    with pytest.raises(ValueError, match="Call conformalize"):
        loaded.set_params(n_estimators=10).fit(X[TRAIN], Y[TRAIN]).predict_set(X)


def test_a_file_of_the_first_format_has_no_held_out_rows():
    assert pm.load(Path(__file__).parents[1] / "storage/fixtures/v1-boost.pm").held_out_ is None


def test_labels_that_training_lacked_count_as_misses():
    known = Y[TRAIN] != 2
    model = pm.LinearMarginClassifier().fit(X[TRAIN][known], Y[TRAIN][known])
    with pytest.warns(UserWarning, match=r"\[2\] did not occur"):
        model.conformalize(X[CALIBRATE], Y[CALIBRATE])
    holds_label = model.predict_set(X[TEST], 0.7) & (model.classes_ == Y[TEST, None])
    assert holds_label.any(axis=1).mean() == pytest.approx(0.7, abs=0.025)
    with pytest.warns(UserWarning, match="out of reach"):
        assert model.predict_set(X[TEST], 0.99).all()
    with pytest.raises(ValueError, match="none of the model's classes"):
        model.conformalize(X, NAMES[Y])


@pytest.mark.parametrize("share", [0, 1, 90, np.nan, "0.9"])
def test_a_share_must_be_one(share):
    model = pm.LinearMarginClassifier().fit(X[TRAIN], Y[TRAIN])
    for decide in (model.predict_set, model.is_confident):
        with pytest.raises(ValueError, match="above 0 and below 1"):
            decide(X, share)


def test_folds_stand_in_for_the_finished_model_even_at_another_scale():
    rows, labels = X[:3000], Y[:3000]
    bold = pm.LinearMarginClassifier(temperature=3, margin=3)  # its scores are three times as large
    folds = list(out_of_fold(bold, rows, labels, Splitter.of(rows, labels).splits(3, 0)))
    assert sorted(np.concatenate([fold.rows for fold in folds])) == list(range(3000))
    model = pm.LinearMarginClassifier().fit(rows, labels)
    keep_folds(model, folds, rows, labels)
    sets = model.predict_set(X[TEST], 0.9)
    assert sets[np.arange(len(sets)), Y[TEST]].mean() == pytest.approx(0.9, abs=0.02)


def test_a_fold_that_lacks_a_class_never_predicts_it():
    split = Split(np.flatnonzero(Y[TRAIN] != 1), np.arange(1000, 2000))
    (fold,) = out_of_fold(pm.LinearMarginClassifier(cost_matrix=COSTS), X, Y, [split])
    assert (fold.scores.argmax(axis=1) != 1).all()
    assert np.abs(fold.scores.sum(axis=1)).max() < 1e-9
