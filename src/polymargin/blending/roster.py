"""Which members are tried. The numbers were chosen on splits of the benchmark's training rows."""

import math

import numpy as np

from polymargin.blending.folds import SharedRows
from polymargin.blending.learners import KernelLearner, LinearLearner, MemberLearner, TreeLearner
from polymargin.blending.projections import Projection, WeightedRegressors

_WIDE = 4096  # regressors; beyond that, rows are words or genes, and distances say little
_MOST_SCORE_FEATURES = 100
_METRIC_ROWS = 20_000
_DEEP_FROM = 5000  # rows; with fewer, the booster's own trees are deep enough
_MOST_LEAF_VALUES = 2**14  # of one deep tree
_USUAL_TOL, _LEAST_TOL, _PATIENT_FROM = 0.02, 0.005, 2000
_CHEAP_ROUNDS = 120


def choose_learners(fold: SharedRows, effort: float) -> list[MemberLearner]:
    """Return those that suit the table and the effort. The first is the booster."""
    n_rows, n_classes = len(fold.data.y), fold.data.n_classes
    width, is_thorough = (fold.layout.n_levels + 1).sum(), effort >= 2
    n_trees = math.ceil(2 * min(effort, 8))
    # More rows can tell a smaller gain from noise, so the trees go on for longer.
    tol = np.clip(_USUAL_TOL * math.sqrt(_PATIENT_FROM / n_rows), _LEAST_TOL, _USUAL_TOL)
    usual = {
        "trees_per_round": 2 * n_trees,
        "tol": tol / math.sqrt(effort),
        "cheap_rounds": _CHEAP_ROUNDS * math.sqrt(tol / _USUAL_TOL),
    }
    shallow = {
        "trees_per_round": n_trees,
        "max_leaf_nodes": 5,
        "rows_per_threshold": 0,
        "max_features": min(math.ceil(0.7 * len(fold.layout.n_levels)), 128),
    }
    n_leaves = min(max(min(n_rows / 4, 256), n_rows / 16), _MOST_LEAF_VALUES / n_classes, 2048)
    deep = {
        "trees_per_round": 4 * n_trees,
        "max_leaf_nodes": max(int(n_leaves), 8),
        "rows_per_threshold": 1e9,  # one random threshold in each column
        "learning_rate": 0.7,
        "max_samples": int(max(45 * math.sqrt(n_rows), 10 * n_leaves, n_rows / 10)),
    }
    is_narrow = width <= _WIDE
    has_scores = is_narrow and width <= n_rows and n_classes <= _MOST_SCORE_FEATURES
    offers: list[tuple[bool, MemberLearner]] = [
        (True, TreeLearner("boosted trees", 3, None, usual)),
        (is_narrow, KernelLearner("kernel on a learned metric", 1, _whitened, effort)),
        (is_narrow, KernelLearner("kernel", 1, None, effort)),
        (has_scores, TreeLearner("trees on linear scores", 1, _linear_scores, usual, 1)),
        (True, TreeLearner("shallow trees", 1, None, shallow, 2)),
        (True, LinearLearner("linear", 0)),
        (is_thorough or n_rows >= _DEEP_FROM, TreeLearner("deep random trees", 1, None, deep, 3)),
        (
            is_thorough and is_narrow,
            TreeLearner("trees on rotated columns", 1, _components, usual, 4),
        ),
        (
            is_thorough and is_narrow,
            KernelLearner("kernel on weighted columns", 1, _weighted, effort),
        ),
    ]
    return [learner for is_suited, learner in offers if is_suited]


def _regressors(fold: SharedRows, gains: np.ndarray) -> WeightedRegressors:
    return WeightedRegressors(fold.data.take(fold.sample(_METRIC_ROWS)), fold.layout, gains)


def _linear_scores(fold: SharedRows, gains: np.ndarray) -> Projection:
    return Projection.of_scores(fold.linear_model)


def _components(fold: SharedRows, gains: np.ndarray) -> Projection:
    return _regressors(fold, gains).components()


def _weighted(fold: SharedRows, gains: np.ndarray) -> Projection:
    return _regressors(fold, gains).metric(whitening=0.0)


def _whitened(fold: SharedRows, gains: np.ndarray) -> Projection:
    return _regressors(fold, gains).metric(whitening=0.7)
