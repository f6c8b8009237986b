"""Faults that users of other multiclass libraries have reported, tried on every estimator."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import BaggingClassifier, VotingClassifier

from polymargin.losses import Coherence, Pairwise

X, Y = load_iris(return_X_y=True)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.array(["x", "y", "z"])[Y])


def assert_same(first, second, rows=X):
    assert_allclose(first.margin_vectors(rows), second.margin_vectors(rows), atol=1e-9)


def test_predict_is_the_argmax_of_scores_and_probabilities(make):
    rows = np.r_[0:4, 50:60, 100:116]
    model = make(class_weight="balanced").fit(X[rows], Y[rows])
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert_array_equal(model.predict(X), model.margin_vectors(X).argmax(axis=1))


@pytest.mark.parametrize(
    "labels",
    [2 * Y + 1, np.array(["NA", "007", "é"])[Y], Y > 0, Y * 2.0, np.array([9, 8, 7], object)[Y]],
)
def test_labels_are_returned_as_given(make, labels):
    predicted = make().fit(X, labels).predict(X)
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted == labels) > 0.9


def test_a_class_of_one_row_keeps_its_column(make):
    model = make().fit(X[:101], Y[:101])
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (150, 3)
    assert probabilities[100, 2] > 5 * probabilities[:50, 2].max()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_many_separable_classes_at_a_low_temperature_stay_finite(make):
    y = np.repeat(np.arange(100), 16)
    features = np.random.default_rng(0).normal(size=(100, 3))[y]
    model = make(loss="coherence", temperature=1e-4)
    model.set_params(**{key: 3 for key in ("max_iter", "n_estimators") if hasattr(model, key)})
    probabilities = model.fit(features, y).predict_proba(features)
    assert np.isfinite(model.margin_vectors(features)).all()
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore")
def test_memory_stays_bounded_with_1500_classes(make):
    y = np.tile(np.arange(1500), 2)
    features = np.random.default_rng(0).normal(size=(1500, 2)).round(1)[y]
    model = make()
    least = {"max_iter": 1, "n_estimators": 1, "max_rank": 20}
    model.set_params(**{key: value for key, value in least.items() if hasattr(model, key)})
    tracemalloc.start()
    model.fit(features, y).predict_proba(features[:100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * 8 * 3000 * 1500  # so many copies of the scores


def test_rows_of_weight_zero_leave_no_trace(make):
    wild = pd.DataFrame(50_000.0, range(10), list("abcd")).assign(kind="other")
    padded, labels = pd.concat([wild, FRAME]), np.r_[np.full(10, 2), Y]
    model = make().fit(padded, labels, sample_weight=np.r_[np.zeros(10), np.ones(150)])
    assert_same(model, make().fit(FRAME, Y), FRAME)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("span", [(1e-300, 1e-300), (1e-12, 1e6), (1e-30, 1e30)])
def test_extreme_weights_give_finite_probabilities(make, span):
    weights = np.random.default_rng(0).permutation(np.geomspace(*span, 150))
    assert np.isfinite(make().fit(X, Y, sample_weight=weights).predict_log_proba(X)).all()


def test_degenerate_columns_do_no_harm(make):
    useless = np.tile([7.0, np.nan, 0.0], (150, 1))
    assert make().fit(np.hstack([useless, X, X]), Y).score(np.hstack([useless, X, X]), Y) > 0.93
    assert_allclose(make().fit(useless, Y).predict_proba(useless), 1 / 3, atol=0.03)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda A: np.repeat(A, 2, axis=1)[:, ::2],
        lambda A: A[::-1].copy()[::-1],
        lambda A: np.frombuffer(b"?" + A.tobytes(), offset=1).reshape(A.shape),
        lambda A: A.astype(">f8"),
        lambda A: A.astype(np.int64),
        lambda A: A.astype(object),
        lambda A: A.tolist(),
        np.ma.masked_array,
    ],
)
def test_array_layouts_and_types_change_nothing(make, convert):
    whole = (10 * X).round()
    expected = make().fit(whole, Y).margin_vectors(whole)
    found = make().fit(convert(whole), Y).margin_vectors(convert(whole))
    assert_allclose(found, expected, atol=1e-6)


def test_columns_in_another_order_are_refused(make):
    for frame in FRAME, pd.DataFrame(X):
        with pytest.raises(ValueError, match="order"):
            make().fit(frame, Y).predict(frame.iloc[:, ::-1])


def test_categories_match_by_name_and_unseen_ones_are_missing(make):
    model = make().fit(FRAME, Y)
    recoded = FRAME.assign(kind=pd.Categorical(FRAME["kind"], ["q", "z", "y", "x"]))
    for frame in recoded, pl.DataFrame(FRAME.to_dict("list")):
        assert_allclose(model.margin_vectors(frame), model.margin_vectors(FRAME), atol=1e-12)
    unseen, missing = (model.margin_vectors(FRAME.assign(kind=kind)) for kind in ("new", None))
    assert_array_equal(unseen, missing)


def test_a_first_missing_value_is_not_read_as_zero(make):
    x = np.linspace(0, 1, 90)[:, None]
    model = make().fit(10 * x, np.where(x[:, 0] < 0.2, "low", "usual"))
    assert model.predict([[0.0], [np.nan]]).tolist() == ["low", "usual"]


def test_untidy_sparse_rows_equal_the_dense_ones(make):
    dense = np.where(X > 3, X, 0)
    columns = np.tile([3, 1, 0, 2, 0], 150).astype(np.int64)  # unsorted, and column 0 twice
    values = (dense[:, [3, 1, 0, 2, 0]] * [1, 1, 0.5, 1, 0.5]).ravel()
    untidy = sp.csr_array((values, columns, 5 * np.arange(151)), dense.shape)
    found = make().fit(untidy, Y).margin_vectors(untidy)
    assert_allclose(found, make().fit(dense, Y).margin_vectors(dense), atol=1e-6)
    assert untidy.nnz == 750  # the caller's matrix is left as it was


def test_threads_never_change_a_model_or_its_predictions(make):
    features, y = make_classification(2500, 12, n_informative=6, n_classes=4, random_state=0)
    with ThreadPoolExecutor(8) as pool:
        models = list(pool.map(lambda n: make(n_jobs=n).fit(features, y), [1, 2, 8]))
        results = list(pool.map(lambda model: model.predict_proba(features), 3 * models))
    for result in results:
        assert_array_equal(result, results[0])


def test_costs_are_read_as_true_then_predicted(make):
    costs = np.array([[0, 1, 1], [1, 0, 30], [1, 1, 0]])  # taking a 1 for a 2 is dear
    model = make(cost_matrix=costs).fit(X[:, :1], Y)
    expected = (model.predict_proba(X[:, :1]) @ costs).argmin(axis=1)
    assert_array_equal(model.predict(X[:, :1]), expected)
    assert (expected == 2).sum() < (make().fit(X[:, :1], Y).predict(X[:, :1]) == 2).sum()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_row_has_the_shapes_of_many(make, n_classes):
    model = make().fit(X, np.minimum(Y, n_classes - 1))
    for method in "predict", "predict_proba", "margin_vectors", "decision_function":
        assert_allclose(getattr(model, method)(X[:1]), getattr(model, method)(X)[:1], atol=1e-5)
    assert model.decision_function(X[:1]).shape == ((1,) if n_classes == 2 else (1, 3))


@pytest.mark.parametrize(
    ("features", "labels", "weights", "message"),
    [
        (X, X[:, 0], None, "continuous"),
        (X, np.where(Y, Y, np.nan), None, "NaN"),
        (X, np.where(Y, "a", None), None, "missing labels"),
        (X, Y * 0, None, "one class"),
        (X, Y, -np.ones(150), "negative"),
        (np.where(X > 7.8, np.inf, X), Y, None, "'x0' contains infinity"),
        (np.ones((10_001, 1)), np.arange(10_001), None, "limit is 10,000"),
        (sp.csr_array((150, 2**40)), Y, None, "features; the limit"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_whole(make, features, labels, weights, message):
    model = make().fit(X, Y)
    before = model.margin_vectors(X)
    with pytest.raises(ValueError, match=message):
        model.fit(features, labels, sample_weight=weights)
    assert_array_equal(model.margin_vectors(X), before)


@pytest.mark.parametrize("labels", [["a", "b", np.nan] * 50, np.ma.masked_equal(Y, 2)])
def test_a_missing_label_never_becomes_a_class(make, labels):
    with pytest.raises(ValueError, match="no label"):
        make().fit(X, labels)


@pytest.mark.filterwarnings("ignore:overflow")
def test_weights_that_overflow_together_are_refused(make):
    with pytest.raises(ValueError, match="overflow"):
        make(class_weight={0: 1e200}).fit(X, Y, sample_weight=np.full(150, 1e200))


def test_a_loss_with_the_costs_of_other_classes_is_refused(make):
    with pytest.raises(ValueError, match=r"must have shape \(3, 3\)"):
        make(loss=Pairwise(Coherence(), costs=1 - np.eye(2))).fit(X, Y)


def test_a_class_of_weight_zero_keeps_its_column_in_a_soft_vote(make):
    weights = (Y != 0).astype(float)
    vote = VotingClassifier([("first", make()), ("second", make())], voting="soft")
    vote.fit(X, Y, sample_weight=weights)
    assert vote.score(X[50:], Y[50:]) > 0.9
    assert vote.predict_proba(X).shape == (150, 3)
    assert vote.predict_proba(X[50:])[:, 0].mean() < 0.02


@pytest.mark.parametrize("first_row", [0, 50])
def test_bagging_copes_with_a_rare_class(make, first_row):
    rows = slice(first_row, 101)
    bag = BaggingClassifier(make(), n_estimators=4, random_state=1).fit(X[rows], Y[rows])
    assert any(100 - first_row not in drawn for drawn in bag.estimators_samples_)
    assert bag.score(X[rows], Y[rows]) > 0.98
