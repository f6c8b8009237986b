import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from polymargin import KernelMarginClassifier, LinearMarginClassifier, load
from polymargin.losses import LOSS_NAMES


def draw(n_rows, sharpness=2.0, n_features=2, seed=0):
    """Three classes with curved borders, and their true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    logits = sharpness * np.c_[X[:, 0], X[:, 1] ** 2 - 1, np.sin(2 * X[:, 0]) * X[:, 1]]
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(logits, axis=1)


@parametrize_with_checks([KernelMarginClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("loss", ["crammer_singer", "weston_watkins"])
def test_two_classes_give_the_usual_svm(loss, kernel):
    X, y, _ = draw(70)
    X, y = X + np.array([1, -0.5]), y == 0
    ours = KernelMarginClassifier(loss, C=1.5, kernel=kernel, coef0=1, tol=1e-7).fit(X, y)
    # With f = 2 g, the penalty on both classes' functions is half of SVC's.
    peer = SVC(C=3, kernel=kernel, coef0=1, tol=1e-7).fit(X, y)
    assert_allclose(ours.decision_function(X + 0.1), peer.decision_function(X + 0.1), atol=2e-3)


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_the_linear_kernel_gives_the_linear_machine(loss):
    X, y, _ = draw(50, n_features=4)
    ours = KernelMarginClassifier(loss, C=1, kernel="linear", tol=1e-7).fit(X, y)
    linear = LinearMarginClassifier(loss, C=1, tol=1e-7).fit(X, y)
    assert (ours.rank_, ours.unexplained_) == (4, 0)
    assert ours.objective_ == pytest.approx(linear.objective_, rel=1e-6)
    assert_allclose(ours.margin_vectors(X), linear.margin_vectors(X), atol=5e-3)


def test_named_callable_and_precomputed_kernels_agree_and_survive_saving(tmp_path):
    X, y, _ = draw(80, n_features=5)
    weights, new, K = np.arange(80) % 3, X[:9] + 0.3, rbf_kernel
    expected = KernelMarginClassifier(C=5, gamma=1 / 5, tol=1e-10).fit(X, y, weights)
    for kernel, train, test in ("rbf", X, new), (K, X, new), ("precomputed", K(X), K(new, X)):
        model = KernelMarginClassifier(C=5, kernel=kernel, gamma="auto", tol=1e-10)
        model.fit(train, y, weights).save(tmp_path / "model")
        loaded = load(tmp_path / "model", kernel=kernel)
        assert_allclose(loaded.predict_proba(test), expected.predict_proba(new), atol=1e-6)
    assert cross_val_score(KernelMarginClassifier(kernel="precomputed"), K(X), y, cv=2).min() > 0.5


def test_sparse_rows_give_the_kernel_of_dense_ones():
    X = sp.random_array((50, 200), density=0.05, random_state=0, format="csr")
    y = np.arange(50) % 3
    model = KernelMarginClassifier(C=5, tol=1e-10).fit(X, y)
    K = rbf_kernel(X, gamma=1 / (200 * X.toarray().var()))
    expected = KernelMarginClassifier(C=5, kernel="precomputed", tol=1e-10).fit(K, y)
    for rows in X, X.toarray():
        assert_allclose(model.margin_vectors(rows), expected.margin_vectors(K), atol=1e-6)


def test_more_landmarks_approach_the_exact_machine_on_any_number_of_threads():
    X, y, _ = draw(1200, n_features=4)
    fits = [
        KernelMarginClassifier(C=3, max_rank=r, n_jobs=1).fit(X, y) for r in (10, 60, 250, None)
    ]
    assert [fit.rank_ for fit in fits[:3]] == [10, 60, 250]
    assert (np.diff([[fit.objective_, fit.unexplained_] for fit in fits], axis=0) < 0).all()
    assert fits[3].unexplained_ == 0
    assert np.abs(fits[2].predict_proba(X) - fits[3].predict_proba(X)).mean() < 0.01
    threaded = KernelMarginClassifier(C=3, max_rank=250, n_jobs=3).fit(X, y)
    assert_array_equal(threaded.predict_proba(X), fits[2].predict_proba(X))


@pytest.mark.parametrize(
    ("kernel", "X", "message"),
    [
        ("precomputed", np.ones((6, 2)), "square"),
        ("precomputed", 2 - np.eye(6), "positive semi-definite"),
        (lambda A, B: np.ones(3), np.eye(6), "shape"),
        (lambda A, B: A @ B.T * np.nan, np.eye(6), "not finite"),
    ],
)
def test_bad_kernels_are_named(kernel, X, message):
    with pytest.raises(ValueError, match=message):
        KernelMarginClassifier(kernel=kernel).fit(X, np.arange(6) % 2)


def test_defaults_come_within_five_percent_of_the_bayes_cost():
    costs = np.array([[0, 1, 1], [5, 0, 2], [1, 3, 0]])
    (X, y, _), (new, _, truth) = draw(2000), draw(4000, seed=1)
    predicted = KernelMarginClassifier(cost_matrix=costs).fit(X, y).predict(new)
    risks = truth @ costs
    assert risks[np.arange(len(new)), predicted].mean() <= 1.05 * risks.min(axis=1).mean()


@pytest.mark.parametrize(("sharpness", "wrong_C"), [(0.2, 100), (30, 1)], ids=["noisy", "clean"])
def test_the_default_C_follows_the_noise(sharpness, wrong_C):
    (X, y, _), (new, truth, _) = draw(300, sharpness, 4), draw(2000, sharpness, 4, seed=1)
    tuned, wrong = (
        log_loss(truth, KernelMarginClassifier(C=C).fit(X, y).predict_proba(new))
        for C in (None, wrong_C)
    )
    assert tuned < 0.85 * wrong


def test_tuning_counts_weights_as_repeats():
    X, y, _ = draw(80)
    repeats = np.arange(80) % 4
    weighted = KernelMarginClassifier().fit(X, y, repeats)
    repeated = KernelMarginClassifier().fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-6)
