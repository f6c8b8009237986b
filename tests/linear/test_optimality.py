"""Every method against CVXPY, which is given the losses as formulas, and against scikit-learn."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from polymargin import LinearMarginClassifier
from polymargin.losses import LOSS_NAMES, Constrained, Hinge, OwnMargin, Pairwise, SquaredHinge

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

HINGES = ["crammer_singer", "weston_watkins", "lee_lin_wahba"]
L1_RATIOS = {"l2": 0, "l1": 1, "elasticnet": 0.5, "group": 1}
CUSTOM = {
    "pairwise_squared": Pairwise(SquaredHinge()),
    "constrained_squared": Constrained(SquaredHinge()),
    "own_hinge": OwnMargin(Hinge()),
}
NEED_ZERO_SUM = {"lee_lin_wahba", "constrained_coherence", "exponential"}
NEED_ZERO_SUM |= {"constrained_squared", "own_hinge"}


def row_losses(loss, G, y, T, costs):
    truth = np.eye(G.shape[1])[y]
    own = cp.sum(cp.multiply(G, truth), axis=1, keepdims=True)
    rival = 1 - truth if costs is None else costs[y]
    gaps = G - own + rival

    def over_rivals(terms):
        return cp.sum(cp.multiply(rival if loss in NEED_ZERO_SUM else 1 - truth, terms), axis=1)

    return {
        "crammer_singer": lambda: cp.max(gaps, axis=1),
        "coherence": lambda: T * cp.log_sum_exp(gaps / T, axis=1),
        "logit": lambda: cp.log_sum_exp(G - own, axis=1),
        "weston_watkins": lambda: over_rivals(cp.pos(gaps)),
        "pairwise_coherence": lambda: over_rivals(T * cp.logistic(gaps / T)),
        "pairwise_squared": lambda: over_rivals(cp.square(cp.pos(gaps))),
        "lee_lin_wahba": lambda: over_rivals(cp.pos(1 + G)),
        "constrained_coherence": lambda: over_rivals(T * cp.logistic((1 + G) / T)),
        "constrained_squared": lambda: over_rivals(cp.square(cp.pos(1 + G))),
        "exponential": lambda: cp.exp(-own[:, 0]),
        "own_hinge": lambda: cp.pos(1 - own[:, 0]),
    }[loss]()


def assert_optimal(X, y, loss, weights=None, units=1.0, **settings):
    """Fit `X * units`; CVXPY gets the same problem in the well-scaled `X`."""
    model = LinearMarginClassifier(CUSTOM.get(loss, loss), **{"C": 1} | settings)
    model.fit(X * units, y, weights)
    weights = np.ones(len(y)) if weights is None else weights
    units = np.broadcast_to(units, X.shape[1])[:, None]
    V, b = cp.Variable(model.coef_.T.shape), cp.Variable((1, len(model.classes_)))
    G = X @ V + model.fit_intercept * np.ones((len(y), 1)) @ b
    W, l1 = cp.multiply(V, 1 / units), L1_RATIOS[model.penalty]
    lasso = cp.sum(cp.norm(W, axis=1) if model.penalty == "group" else cp.abs(W))
    objective = model.C * weights @ row_losses(loss, G, y, model.temperature, model.cost_matrix)
    objective += l1 * lasso + (1 - l1) / 2 * cp.sum_squares(W)
    zero_sums = [cp.sum(b) == 0, *[cp.sum(V, axis=1) == 0] * (loss in NEED_ZERO_SUM)]
    optimum = cp.Problem(cp.Minimize(objective), zero_sums).solve("CLARABEL")

    V.value, b.value = model.coef_.T * units, model.intercept_[None]
    assert max(np.max(constraint.violation()) for constraint in zero_sums) < 1e-8
    assert model.objective_ == pytest.approx(objective.value, rel=1e-8)
    assert model.gap_ <= model.tol
    assert objective.value <= optimum * (1 + model.tol)

    assert objective.value * (1 - model.gap_) <= optimum * (1 + 1e-6)
    return model


@pytest.mark.parametrize("penalty", L1_RATIOS)
@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_each_loss_and_penalty(blobs, loss, penalty):
    X, y = blobs(n_classes=4)
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    assert_optimal(X, y, loss, weights, penalty=penalty, C=0.5, temperature=0.7)


@pytest.mark.parametrize("loss", CUSTOM)
def test_other_surrogates(blobs, loss):
    assert_optimal(*blobs(), loss, penalty="elasticnet", fit_intercept=False)


@pytest.mark.parametrize("n_features", [5, 350], ids=["newton", "dual ascent"])
@pytest.mark.parametrize("loss", HINGES)
def test_hinge_losses_train_on_costs(blobs, loss, n_features):
    costs = np.array([[0, 1, 4], [0.5, 0, 1], [2, 0, 0]])
    assert_optimal(*blobs(30, n_features), loss, cost_matrix=costs, C=1 / n_features)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("loss", "penalty"),
    [(loss, "l2") for loss in [*HINGES, "coherence", "constrained_coherence"]]
    + [("coherence", "l1"), ("pairwise_coherence", "elasticnet"), ("logit", "group")],
)
def test_wide_sparse_rows(loss, penalty, fit_intercept):
    rng = np.random.default_rng(1)
    X = sp.random_array((60, 300), density=0.04, random_state=rng, format="csr")
    y = (X @ rng.normal(size=(300, 4))).argmax(axis=1)
    assert_optimal(X, y, loss, penalty=penalty, C=3, fit_intercept=fit_intercept)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("loss", ["coherence", "constrained_coherence", *HINGES])
def test_features_on_scales_from_a_millionth_to_a_billion(blobs, loss, penalty):
    units = np.array([1e9, 1e3, 1, 1e-6, 1e6])
    assert_optimal(*blobs(), loss, units=units, penalty=penalty)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("value", [999_999, -1e9])
@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_one_huge_value_stops_no_solver_short(blobs, loss, value, penalty):
    X, y = blobs(120)
    X[0, 0] = value
    model = LinearMarginClassifier(loss, C=1, penalty=penalty).fit(X, y)
    assert model.gap_ <= model.tol
    # CVXPY fails on such a table, but that row can only add to the optimum of the others,
    # and costs about what any row does once its feature is left out.
    others = assert_optimal(X[1:], y[1:], loss, penalty=penalty)
    without = LinearMarginClassifier(loss, C=1, penalty=penalty).fit(X[:, 1:], y)
    assert others.objective_ * (1 - 2e-4) <= model.objective_ <= without.objective_ * (1 + 2e-4)
    if others.loss_.value(others.margin_vectors(X[:1]), y[:1]) < 1e-9:
        assert model.objective_ == pytest.approx(others.objective_, rel=2e-4)


@pytest.mark.parametrize("penalty", L1_RATIOS)
@pytest.mark.parametrize("loss", [*LOSS_NAMES, *CUSTOM])
def test_the_gap_is_a_bound_after_any_number_of_steps(blobs, loss, penalty):
    X, y = blobs(45, 3)
    y[:30], X[1, 1] = 0, 3e3
    model = LinearMarginClassifier(CUSTOM.get(loss, loss), C=2, penalty=penalty, tol=1e-7)
    least = model.fit(X, y).objective_
    for max_iter in (1, 3, 6, 10):
        with warnings.catch_warnings(action="ignore"):
            model.set_params(max_iter=max_iter).fit(X, y)
        assert model.objective_ * (1 - model.gap_) <= least * (1 + 1e-9)


@pytest.mark.parametrize("penalty", ["l1", "elasticnet"])
@pytest.mark.parametrize("loss", HINGES)
def test_linear_programs_on_collinear_features_of_wild_scales(blobs, loss, penalty):
    X, y = blobs(300, 3, 4)
    X[y == 3] += 9
    size = np.exp(X[:, :1] / 9)
    X = np.c_[X, size, size**2, size**2 + 1e-3 * X[:, 1:2], 1 / size, X[:, :1] * X[:, 1:2]]
    units = np.array([1, 1e-3, 100, 1e3, 1e5, 1e5, 1e-3, 1])
    assert_optimal(X, y, loss, units=units, penalty=penalty, C=100, max_iter=300)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("loss", [*HINGES, "own_hinge"])
def test_the_interior_point_method_alone(blobs, monkeypatch, loss, penalty):
    monkeypatch.setattr("polymargin.linear.solver._USUAL_COOLING_STEPS", 0)
    X, y = blobs(80, 12)
    model = assert_optimal(X, y, loss, 1 + np.arange(80) % 3, penalty=penalty, C=0.05, max_iter=40)
    assert (np.mean(model.coef_ == 0) > 0.3) == (penalty == "l1")


def test_dual_ascent_hands_badly_scaled_features_to_newton(blobs):
    units = np.where(np.arange(260) < 2, 1e6, 0.1)
    assert_optimal(*blobs(32, 260, 4), "crammer_singer", units=units)


@pytest.mark.parametrize("loss", ["coherence", "pairwise_coherence", "constrained_coherence"])
def test_cold_losses(blobs, loss):
    assert_optimal(*blobs(), loss, temperature=1e-3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("l1_ratio", "solver"), [(0, "newton-cg"), (0.5, "saga")])
@pytest.mark.parametrize("shape", [(80, 5, 3), (1200, 60, 18), (10_000, 3, 3)], ids=str)
def test_logit_is_logistic_regression(blobs, shape, l1_ratio, solver):
    X, y = blobs(*shape)
    settings = {"C": 0.1, "l1_ratio": l1_ratio, "tol": 1e-11, "max_iter": 5000}
    ours = LinearMarginClassifier("logit", **settings).fit(X, y)
    needs_name = l1_ratio and LogisticRegression().get_params().get("penalty") == "l2"
    penalty = {"penalty": "elasticnet"} if needs_name else {}  # before scikit-learn 1.8
    peer = LogisticRegression(solver=solver, **settings | penalty | {"tol": 1e-6}).fit(X, y)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-3)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-3)


def test_crammer_singer_is_liblinear(blobs):
    X, y = blobs()
    ours = LinearMarginClassifier("crammer_singer", C=1, fit_intercept=False, tol=1e-7).fit(X, y)
    peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-7, max_iter=10**6)
    assert_allclose(ours.coef_, peer.fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize(
    ("hinge", "twin"),
    [*zip(HINGES, ["coherence", "pairwise_coherence", "constrained_coherence"], strict=True)],
)
def test_coherence_solutions_approach_the_hinge_solution(blobs, hinge, twin):
    X, y = blobs()
    limit = LinearMarginClassifier(hinge, tol=1e-7).fit(X, y).coef_
    distances = [
        np.abs(LinearMarginClassifier(twin, temperature=T, tol=1e-8).fit(X, y).coef_ - limit).max()
        for T in (1, 0.1, 0.01, 1e-4)
    ]
    assert distances == sorted(distances, reverse=True)
    assert distances[-1] < 2e-3


@pytest.mark.parametrize("loss", ["coherence", "weston_watkins"])
def test_too_few_iterations_warn_with_the_gap(blobs, loss):
    X, y = blobs()
    with pytest.warns(ConvergenceWarning, match="after 2 iterations") as caught:
        model = LinearMarginClassifier(loss, max_iter=2).fit(X, y)
    optimum = LinearMarginClassifier(loss).fit(X, y).objective_
    assert model.n_iter_ == 2
    assert f"gap of {model.gap_:.2g}" in str(caught[0].message)
    assert 0 < 1 - optimum / model.objective_ <= model.gap_
