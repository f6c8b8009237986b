"""Every estimator inside scikit-learn's tools, and with a user's own loss."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.inspection import permutation_importance
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polymargin
from polymargin.losses import Constrained, CustomSurrogate, Exponential, Pairwise

SETTINGS = {
    "MarginBoostClassifier": {"n_estimators": 40},
    "LinearMarginClassifier": {"standardize": True},
    "KernelMarginClassifier": {"standardize": True},
    "GentleBoostClassifier": {"n_estimators": 15},
    "DiscreteBoostClassifier": {"n_estimators": 30, "calibrate": False},
    "LinearMarginClassifierCV": {"standardize": True, "Cs": [0.1, 1], "cv": 2},
}
MAIN_LEARNERS = list(SETTINGS)[:3]
WINE = load_wine(return_X_y=True)


def make(name, **settings):
    return getattr(polymargin, name)(random_state=0, **SETTINGS[name], **settings)


@pytest.mark.parametrize("name", SETTINGS)
class TestEveryEstimator:
    def test_in_a_pipeline(self, name):
        X, y = WINE
        pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), make(name))
        scaled = StandardScaler().fit_transform(X)
        expected = make(name).fit(scaled, y).predict_proba(scaled)
        assert_allclose(pipeline.fit(X, y).predict_proba(X), expected, atol=1e-9)

    def test_in_a_grid_search(self, name, table):
        grid = {"class_weight": [{"a": 30, "b": 1, "c": 1, "d": 1}, None]}
        search = GridSearchCV(make(name), grid, scoring="neg_log_loss", cv=2, error_score="raise")
        assert search.fit(*table).best_params_ == {"class_weight": None}
        assert_array_equal(search.predict(table[0]), make(name).fit(*table).predict(table[0]))

    def test_permutation_importance_finds_the_column_that_matters(self, name, table):
        X = table[0][:300].drop(columns="town")
        y = X["colour"].fillna("none")
        found = permutation_importance(make(name).fit(X, y), X, y, n_repeats=2, random_state=0)
        assert found.importances_mean[1] > 0.5
        assert (abs(found.importances_mean[[0, 2]]) < 0.05).all()

    def test_pickles_after_predicting(self, name, table, new_rows):
        model = make(name).fit(*table)
        expected = model.predict_proba(new_rows)
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(new_rows), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", MAIN_LEARNERS)
def test_calibration_gives_a_hinge_loss_probabilities(name, n_classes):
    X, y = WINE[0], WINE[1] % n_classes
    model = CalibratedClassifierCV(make(name, loss="crammer_singer"), cv=2).fit(X[::2], y[::2])
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.4


@pytest.mark.parametrize("comparison", [Pairwise, Constrained])
@pytest.mark.parametrize("name", MAIN_LEARNERS)
class TestOwnLoss:
    def test_trains_as_the_shipped_surrogate_does(self, name, comparison):
        eta = CustomSurrogate(lambda z: np.exp(-z), lambda z: -np.exp(-z), lambda z: np.exp(-z))
        X, y = WINE
        own, shipped = (make(name, loss=comparison(e)).fit(X, y) for e in (eta, Exponential()))
        assert abs(own.predict_proba(X) - shipped.predict_proba(X)).mean() < 0.02

    def test_a_new_one_learns_and_loads_only_when_supplied(self, name, comparison, tmp_path):
        eta = CustomSurrogate(
            lambda z: np.hypot(1, z) - z,
            lambda z: z / np.hypot(1, z) - 1,
            lambda z: np.hypot(1, z) ** -3,
        )
        (X, y), model, path = WINE, make(name, loss=comparison(eta)), tmp_path / "model"
        assert cross_val_score(model, X, y, cv=2, error_score="raise").mean() > 0.88
        fitted = clone(model).fit(X, y)
        fitted.save(path)
        with pytest.raises(ValueError, match=r"load\(path, loss="):
            polymargin.load(path)
        loaded = polymargin.load(path, loss=comparison(eta))
        assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
