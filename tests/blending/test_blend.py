"""The blend as its users meet it."""

import signal
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import polymargin
from polymargin import AutoMarginClassifier, MarginBoostClassifier
from polymargin.explanations import contributions, explain_words

IRIS = load_iris(return_X_y=True)
KINDS = AutoMarginClassifier, MarginBoostClassifier


def oblique(n_rows, seed=0):
    """Classes are slabs across ten columns, which trees can only approach by steps."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 10))
    return X, np.digitize(X.sum(axis=1), [-1.5, 1.5])


def rules(n_rows, seed=0):
    """Two thresholds, among columns of noise."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 20))
    return X, (X[:, 0] > 0) * (1 + (X[:, 1] > 0.3))


def errors(model, X, y):
    return 1 - model.score(X, y)


@pytest.fixture(scope="module")
def fitted():
    return AutoMarginClassifier(n_jobs=1).fit(*oblique(600))


@parametrize_with_checks(
    [AutoMarginClassifier(effort=0.25)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "rows are sampled"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_beats_the_booster_where_trees_are_weak(fitted):
    booster, new = MarginBoostClassifier().fit(*oblique(600)), oblique(3000, seed=1)
    assert errors(fitted, *new) < errors(booster, *new) / 2


@pytest.mark.parametrize("source", [oblique, rules])
def test_on_100_rows_it_is_no_worse_than_the_booster(source):
    X, y = source(2000, seed=9)
    found = [
        [
            (errors(model, X, y), log_loss(y, model.predict_proba(X)))
            for model in (kind().fit(*source(100, seed)) for seed in range(4))
        ]
        for kind in KINDS
    ]
    blend, booster = np.mean(found, axis=1)
    assert (blend - booster < [0.01, 0.02]).all()


def test_more_effort_lowers_the_error():
    found = []
    for seed in range(3):
        X, y = make_classification(4000, 8, n_informative=6, n_classes=5, random_state=seed)
        models = [AutoMarginClassifier(effort=effort) for effort in (0.25, 2)]
        found.append([errors(m.fit(X[:1000], y[:1000]), X[1000:], y[1000:]) for m in models])
    least, more = np.mean(found, axis=0)
    assert more < 0.97 * least


@pytest.mark.parametrize("shape", [(300, 1), (40, 2), (2000, 3)])
def test_every_member_copes_with_few_columns(shape):
    X = np.random.default_rng(0).normal(size=shape)
    model = AutoMarginClassifier(effort=2).fit(X, X[:, 0] > 0)
    assert len(model.members_) == 11
    assert model.score(X, X[:, 0] > 0) > 0.97


def test_out_of_fold_results_hold_on_new_rows(fitted):
    assert sum(member["weight"] for member in fitted.members_) == pytest.approx(1)
    weighted = [member["name"] for member in fitted.members_ if member["weight"]]
    assert weighted == [member.name for member in fitted.model_.members]
    X, y = oblique(3000, seed=1)
    assert fitted.out_of_fold_["rows"] == 600
    assert fitted.out_of_fold_["error"] == pytest.approx(errors(fitted, X, y), abs=0.025)
    assert fitted.predict_set(X, 0.9)[np.arange(3000), y].mean() == pytest.approx(0.9, abs=0.04)
    confident = fitted.is_confident(X, 0.02)
    assert confident.mean() > 0.5
    assert errors(fitted, X[confident], y[confident]) <= 0.02


def test_labels_of_pure_noise_look_like_noise_out_of_fold():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 200)), rng.integers(2, size=300)
    model = AutoMarginClassifier().fit(X, y)
    assert min(member["error"] for member in model.members_) > 0.35
    assert np.abs(model.predict_proba(rng.normal(size=X.shape)) - 0.5).mean() < 0.15


def test_threads_change_nothing_and_the_file_gives_the_same_model(fitted, tmp_path):
    X = oblique(2500, seed=1)[0]
    AutoMarginClassifier(n_jobs=3).fit(*oblique(600)).save(tmp_path / "model")
    loaded = polymargin.load(tmp_path / "model")
    assert_array_equal(loaded.margin_vectors(X), fitted.margin_vectors(X))
    assert loaded.members_ == fitted.members_
    assert_allclose(fitted.margin_vectors(X).sum(axis=1), 0, atol=1e-9)


def test_a_blend_whose_parts_do_not_fit_together_is_refused(fitted):
    blend = fitted.model_
    for change in (
        {"n_levels": blend.n_levels[1:]},
        {"n_levels": blend.n_levels + 3},
        {"weights": np.append(blend.weights, 1.0)},
        {"members": [], "weights": np.zeros(0)},
        {"background": blend.background[:, 1:]},
    ):
        with pytest.raises(ValueError, match=r"must|match"):
            replace(blend, **change)


@pytest.mark.parametrize("loss", ["crammer_singer", "constrained_coherence", "exponential"])
def test_other_losses_and_costs(loss):
    costs = np.array([[0, 1, 1], [1, 0, 1], [30, 30, 0]])
    model = AutoMarginClassifier(loss, cost_matrix=costs).fit(*IRIS)
    assert model.score(*IRIS) > 0.7
    assert (model.predict(IRIS[0][100:]) == 2).all()
    assert (model.out_of_fold_["log_loss"] is None) == (loss == "crammer_singer")


def test_weights_decide_between_labels_that_disagree():
    X, y = oblique(400)
    flipped = np.arange(400) % 2 == 0
    model = AutoMarginClassifier().fit(X, np.where(flipped, 2 - y, y), np.where(flipped, 1e-3, 1))
    assert model.score(*oblique(1000, seed=1)) > 0.85


def test_a_few_very_common_rows_do_not_make_it_unsure_of_the_others():
    rows, new = np.r_[0:1000, np.tile([0, 1, 2, 3], 500)], rules(2000, seed=1)
    X, y = (part[rows] for part in rules(1000))
    blend, booster = (log_loss(new[1], kind().fit(X, y).predict_proba(new[0])) for kind in KINDS)
    assert blend < booster + 0.01


@pytest.mark.parametrize("unit", ["groups", "time"])
def test_subjects_are_not_mistaken_for_signal(unit):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    X = rng.normal(size=(60, 6))[subjects] + 0.01 * rng.normal(size=(360, 6))
    model = AutoMarginClassifier().fit(X, rng.integers(2, size=60)[subjects], **{unit: subjects})
    assert model.out_of_fold_["error"] > 0.25
    assert model.predict_proba(rng.normal(size=(200, 6))).max(axis=1).mean() < 0.75


def test_on_three_groups_it_is_about_as_cautious_as_the_booster():
    found, groups = [], np.arange(4000) // 40
    for seed in range(6):
        X, y = oblique(4000, seed)
        X = X + 1.5 * np.random.default_rng(seed + 9).normal(size=(100, 10))[groups]
        models = (kind().fit(X[:120], y[:120], groups=groups[:120]) for kind in KINDS)
        found.append([log_loss(y[120:], model.predict_proba(X[120:])) for model in models])
    blend, booster = np.mean(found, axis=0)
    assert blend < 1.04 * booster


def test_wide_sparse_rows():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    words = np.c_[
        rng.integers(6000, size=(600, 10)), rng.integers(60, size=(600, 4)) * 3 + y[:, None]
    ]
    X = sp.csr_array((np.ones(words.size), (np.repeat(np.arange(600), 14), words.ravel())))
    assert AutoMarginClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.93


@pytest.mark.filterwarnings("ignore:Contributions are estimated")
def test_text_beside_numbers_is_learned_and_explained():
    rng = np.random.default_rng(0)
    topic, size = rng.integers(2, size=500), rng.normal(size=500)
    filler = rng.integers(300, size=(500, 4))
    notes = [
        " ".join([["refund", "parcel"][k], *(f"word{n}" for n in row)])
        for k, row in zip(topic, filler, strict=True)
    ]
    X, y = pd.DataFrame({"note": notes, "size": size}), 2 * topic + (size > 0)
    model = AutoMarginClassifier(text_features=["note"]).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95
    found = contributions(model, X[300:310])
    assert_allclose(
        found.base + found.values.sum(axis=1), model.margin_vectors(X[300:310]), atol=1e-4
    )
    words = explain_words(model, X[300:301])[0]["note"]
    assert max(words, key=lambda word: words[word][y[300]]) == notes[300].split()[0]


def test_too_few_rows_for_folds_give_the_booster_alone():
    model = AutoMarginClassifier().fit(IRIS[0][::10], IRIS[1][::10])
    assert (model.members_, model.out_of_fold_) == ([], None)
    assert not model.model_.holds_rows
    assert model.score(*IRIS) > 0.85


def test_progress_is_shown_and_ctrl_c_leaves_the_earlier_model(capsys):
    model = AutoMarginClassifier(verbose=1, n_jobs=2).fit(*IRIS)
    assert "Fitted" in capsys.readouterr().err
    X, y = make_classification(50_000, 20, n_informative=10, n_classes=8, random_state=0)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(effort=16).fit(X, y)
    assert model.score(*IRIS) > 0.9
