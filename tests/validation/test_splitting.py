import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from polymargin.validation import Splitter


def every_split(splitter, seed=0):
    rows = np.arange(len(splitter.y))
    held_out = splitter.hold_out(0.2, seed)
    folds = splitter.folds(4, seed)
    return [
        (np.setdiff1d(rows, held_out), held_out),
        *splitter.splits(4, seed),
        *((rows[folds != k], rows[folds == k]) for k in range(4)),
    ]


def test_splits_share_each_class_and_never_hold_a_lone_row():
    y = np.repeat([0, 1, 2], [50, 50, 1])
    splitter = Splitter.of(np.random.default_rng(0).normal(size=(101, 3)), y)
    folds = splitter.folds(5, 0)
    assert folds[-1] == -1
    assert np.bincount(folds[:50]).tolist() == np.bincount(folds[50:100]).tolist() == [10] * 5
    assert np.bincount(y[splitter.hold_out(0.2, 0)]).tolist() == [10, 10]


def measurements(rng):
    return rng.normal(size=(400, 12))


def one_measurement(rng):
    return rng.normal(size=(400, 1))


def many_flags(rng):
    return rng.integers(2, size=(400, 40)).astype(np.float32)


def words(rng):
    return sp.random_array((400, 3000), density=0.005, rng=rng, format="csr")


@pytest.mark.parametrize("make", [measurements, one_measurement, many_flags, words])
@pytest.mark.parametrize("copying", ["all", "bootstrap", "few"])
def test_copies_never_sit_on_both_sides(make, copying):
    rng = np.random.default_rng(0)
    X, y = make(rng), rng.integers(3, size=400)
    origins = {
        "all": np.tile(np.arange(400), 3),
        "bootstrap": rng.integers(400, size=800),
        "few": np.append(np.arange(400), np.arange(30)),
    }[copying]
    for train, held_out in every_split(Splitter.of(X[origins], y[origins])):
        assert len(held_out)
        assert not set(origins[train]) & set(origins[held_out])


@pytest.mark.parametrize("shape", [(2000, 3, 4), (2000, 1, 500), (500, 6, 4), (5000, 8, 2)])
@pytest.mark.parametrize("is_noisy", [False, True])
def test_rows_of_few_discrete_features_repeat_by_nature(shape, is_noisy):
    n_rows, n_features, n_levels = shape
    rng = np.random.default_rng(0)
    X = rng.integers(n_levels, size=(n_rows, n_features)).astype(float)
    y = (X.sum(axis=1).astype(int) + is_noisy * rng.integers(2, size=n_rows)) % 3
    assert Splitter.of(X, y).n_units == n_rows
    assert Splitter.of(np.hstack([X, X]), y).n_units == n_rows
    if n_levels**n_features > 100:
        assert Splitter.of(np.vstack([X, X]), np.tile(y, 2)).n_units == n_rows


def test_groups_stay_whole_and_are_joined_by_their_copies():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(600, 4)), rng.integers(3, size=600), np.arange(600) % 30
    X[1], y[1] = X[0], y[0]
    for train, held_out in every_split(Splitter.of(X, y, groups=groups)):
        assert len(held_out)
        assert not set(groups[train]) & set(groups[held_out])
        assert (0 in train) == (1 in train)


def test_with_times_the_future_is_held_out():
    rng = np.random.default_rng(0)
    times = rng.integers(50, size=600)
    splitter = Splitter.of(rng.normal(size=(600, 4)), rng.integers(3, size=600), times=times)
    (train, latest), *splits = every_split(splitter)[:5]
    assert len(latest) == pytest.approx(120, abs=15)
    for earlier, later in [(train, latest), *splits]:
        assert times[earlier].max() < times[later].min()


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, sp.csr_array])
def test_neither_order_nor_storage_changes_which_rows_are_held_out(layout):
    rng = np.random.default_rng(0)
    X = rng.integers(99, size=(300, 40)) * (rng.random((300, 40)) < 0.2) / 4
    y, order = rng.integers(3, size=300), rng.permutation(300)
    shuffled = Splitter.of(layout(X[order]), y[order]).hold_out(0.2, 7)
    assert_array_equal(np.sort(order[shuffled]), Splitter.of(X, y).hold_out(0.2, 7))


def test_a_row_that_every_group_has_joins_none():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(600, 4)), rng.integers(3, size=600), np.arange(600) % 30
    X[:30], y[:30] = np.nan, 0
    assert Splitter.of(X, y, groups=groups).n_units == 30


@pytest.mark.parametrize("disguise", ["relabelled", "numbered", "ratings"])
def test_disguised_copies_are_found(disguise):
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(700, 5)) * 1.0 if disguise == "ratings" else rng.normal(size=(700, 6))
    origins = np.tile(np.arange(700), 3)[:-1]
    X, y = X[origins], rng.integers(3, size=700)[origins]
    if disguise == "relabelled":
        y = np.where(rng.random(len(y)) < 0.2, rng.integers(3, size=len(y)), y)
    if disguise == "numbered":
        X = np.column_stack([5000 + rng.permutation(len(y)), X])
    assert Splitter.of(X, y).n_units == 700
