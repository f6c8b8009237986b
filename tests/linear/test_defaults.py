"""Harmless changes to a table leave the default linear and kernel machines as good as they were."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from polymargin import (
    KernelMarginClassifier,
    LinearMarginClassifier,
    LinearMarginClassifierCV,
    load,
)
from polymargin.losses import LOSS_NAMES

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

N_TRAIN, N_ROWS = 1000, 4000
MACHINES = pytest.mark.parametrize("machine", [LinearMarginClassifier, KernelMarginClassifier])


def noisy_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 6))
    return X, (X @ rng.normal(0, 2.5, (6, 3)) + rng.gumbel(size=(N_ROWS, 3))).argmax(axis=1)


def figures(model, X, y, weights=None, repeats=1):
    train = np.tile(np.arange(N_TRAIN), repeats)
    model.fit(X.iloc[train] if hasattr(X, "iloc") else X[train], y[train], weights)
    shares = model.predict_proba(X[N_TRAIN:])
    return np.mean(shares.argmax(axis=1) != y[N_TRAIN:]), log_loss(y[N_TRAIN:], shares)


@cache
def usual(machine):
    return figures(machine(), *noisy_rows())


def planted(X, rows, columns, value):
    X[rows, columns] = value
    return X


def with_levels(X, codes):
    return pd.DataFrame(X, columns=list("abcdef")).assign(code=pd.Categorical(codes))


CHANGES = {
    "constant": lambda X, rng: np.c_[X, np.full(N_ROWS, 2024)],
    "zeros": lambda X, rng: np.c_[X, np.zeros((N_ROWS, 509))],
    "shifts": lambda X, rng: X + np.array([0, 1e3, -50, 2024, 1e9, 0]),
    "units": lambda X, rng: X * [1e-6, 1e-2, 1, 30, 1e4, 1e9],
    "duplicates": lambda X, rng: np.c_[X, X, X[:, [0] * 10]],
    "noise": lambda X, rng: np.c_[X, rng.normal(size=(N_ROWS, 60))],
    "row numbers": lambda X, rng: np.c_[X, rng.permutation(N_ROWS)],
    "one-hot noise": lambda X, rng: np.c_[X, np.eye(300)[rng.integers(300, size=N_ROWS)]],
    "many levels": lambda X, rng: with_levels(X, rng.integers(200, size=N_ROWS)),
    "identifiers": lambda X, rng: with_levels(X, np.arange(N_ROWS)),
    "one huge value": lambda X, rng: planted(X, 0, 0, 999_999),
    "one row of sentinels": lambda X, rng: planted(X, 0, slice(None), -9999),
    "many sentinels": lambda X, rng: planted(X, np.s_[:N_TRAIN:20], 0, -999),
    "wild values": lambda X, rng: planted(X, np.arange(12), 1, 10 ** np.linspace(1.5, 7, 12)),
}


@MACHINES
@pytest.mark.parametrize("change", CHANGES)
def test_changed_columns(machine, change):
    X, y = noisy_rows()
    error, loss = figures(machine(), CHANGES[change](X, np.random.default_rng(1)), y)
    assert error < usual(machine)[0] + 0.01
    assert loss < 1.1 * usual(machine)[1]


@MACHINES
@pytest.mark.parametrize(("weight", "repeats"), [(1e-4, 1), (1e4, 1), (1, 4)])
def test_reweighted_and_repeated_rows(machine, weight, repeats):
    found = figures(machine(), *noisy_rows(), weight, repeats)
    assert found == pytest.approx(usual(machine), rel=0.02)


@pytest.mark.parametrize("standardize", [True, "auto"])
@MACHINES
def test_sentinels_count_as_missing_and_are_saved(machine, standardize, tmp_path):
    X, y = noisy_rows()
    model = machine(standardize=standardize)
    error, _ = figures(model, planted(X, 0, slice(None), -9999), y)
    assert error < usual(machine)[0] + 0.01
    model.save(tmp_path / "model")
    sentinel, gap = (planted(X[1:20].copy(), slice(None), 2, value) for value in (-9999, np.nan))
    loaded = load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(sentinel), model.predict_proba(gap), atol=0.05)


@MACHINES
@pytest.mark.parametrize(
    "new_values", [np.arange(N_TRAIN, N_ROWS), 999_999], ids=["counter", "wild"]
)
def test_a_useless_column_may_run_wild_in_prediction(machine, new_values):
    X, y = noisy_rows()
    X = planted(np.c_[X, np.arange(N_ROWS)], np.s_[N_TRAIN:], 6, new_values)
    assert figures(machine(), X, y)[1] < 1.1 * usual(machine)[1]


@pytest.mark.parametrize("sentinel", [-9999, 1e6])
@MACHINES
def test_a_sentinel_first_seen_in_prediction_counts_as_missing(machine, sentinel):
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = machine().fit(X, X.sum(axis=1) > 0)
    near, far, gap = model.margin_vectors(
        [[x, 0, 0] for x in (20 * np.sign(sentinel), sentinel, np.nan)]
    )
    assert_allclose(far, gap)
    assert np.sign(near[1] - gap[1]) == np.sign(sentinel)


@pytest.mark.parametrize("value", [1e101, -1.7e308])
@MACHINES
def test_one_value_too_large_to_square_is_only_an_outlier(machine, value):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y, wild = X[:, 0] > 0, X.copy()
    wild[0, 0] = value
    assert machine().fit(wild, y).score(X, y) > 0.95


def test_many_faint_categories_add_up():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(8, size=(3000, 60)), rng.normal(size=(60, 8, 3))
    X, y = pd.DataFrame(codes).astype("category"), effects[range(60), codes].sum(1).argmax(1)
    indicators = pd.get_dummies(X).to_numpy()
    peer = LogisticRegression().fit(indicators[:600], y[:600]).score(indicators[600:], y[600:])
    assert LinearMarginClassifier().fit(X[:600], y[:600]).score(X[600:], y[600:]) > peer - 0.02


def test_a_sentinel_that_tells_the_class_still_does():
    X, y = noisy_rows()
    is_marked = (y == 0) & (np.arange(N_ROWS) % 2 == 0)
    X = np.c_[X[:, :1], np.where(is_marked, -9999, X[:, 1] + 3 * (y > 0))]
    model = LinearMarginClassifier().fit(X, y)
    assert np.mean(model.predict(X[is_marked]) == 0) > 0.9


@MACHINES
def test_standardising_leaves_long_tails_alone(machine):
    X, y = noisy_rows()
    X, y = np.exp(1.5 * X[:300]), y[:300]
    scaled = StandardScaler().fit_transform(X)
    inside, outside = machine(C=1, standardize=True).fit(X, y), machine(C=1).fit(scaled, y)
    assert_allclose(inside.predict_proba(X), outside.predict_proba(scaled), atol=1e-6)


def test_a_feature_that_helps_only_beside_another_is_no_noise():
    rng = np.random.default_rng(0)
    y, drift = rng.integers(2, size=N_ROWS), rng.normal(0, 3, N_ROWS)
    X = np.c_[drift + y + rng.normal(0, 0.2, N_ROWS), drift, rng.normal(size=(N_ROWS, 20))]
    assert figures(LinearMarginClassifier(), X, y)[0] < 0.03


def test_words_share_one_unit():
    rng = np.random.default_rng(0)
    X = sp.random_array((500, 1500), density=0.02, random_state=rng) * rng.uniform(1, 3, 1500)
    assert not np.ptp(
        LinearMarginClassifier().fit(X, np.arange(500) % 3).scales_[X.sum(axis=0) > 0]
    )


@MACHINES
@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_a_class_without_weight_keeps_its_column(blobs, machine, loss):
    X, y = blobs(80, 3, 4)
    model, others = (
        machine(loss, C=1).fit(X, y, y != 1),
        machine(loss, C=1).fit(X[y != 1], y[y != 1]),
    )
    assert_array_equal(model.classes_, range(4))
    assert np.mean(model.predict(X) == others.predict(X)) > 0.9
    assert 1 not in model.predict(3 * X)
    if loss == "constrained_coherence":  # whose scores cannot fall without raising the others
        assert model.predict_proba(X)[:, 1].mean() < 0.1
    elif model.loss_.is_smooth:
        assert model.predict_proba(X)[:, 1].max() < 1e-6


def test_a_fold_may_lack_a_class(blobs):
    X, y = blobs()
    folds = [(np.flatnonzero(y > 0), np.arange(60)), (np.flatnonzero(y == 1), np.arange(60))]
    assert np.isfinite(LinearMarginClassifierCV(Cs=3, cv=folds).fit(X, y).scores_).all()


@pytest.mark.parametrize("selector", [SelectFromModel, RFE])
def test_selectors_get_one_importance_for_each_column(selector):
    X, y = noisy_rows()
    frame = with_levels(X, np.arange(N_ROWS) % 9).assign(hint=pd.Categorical(y + 3 * (X[:, 0] > 0)))
    kept = selector(LinearMarginClassifier()).fit(frame, y).get_support()
    assert kept[6:].tolist() == [False, True]


def test_the_kernel_keeps_features_that_matter_only_together():
    X = np.random.default_rng(0).normal(size=(N_ROWS, 4))
    y = np.where(X[:, 0] > 1, 2, X[:, 1] * X[:, 2] > 0)
    assert figures(KernelMarginClassifier(), X, y)[0] < 0.07
