"""Which members are tried. The numbers were chosen on splits of many tables' training rows."""

import math
from typing import Any

import numpy as np

from polymargin.blending.folds import SharedRows
from polymargin.blending.learners import (
    Hints,
    KernelLearner,
    LinearLearner,
    MemberLearner,
    TreeLearner,
)
from polymargin.blending.projections import Projection
from polymargin.boosting.settings import default_learning_rate

_WIDE = 4096  # regressors; beyond that, rows are words or genes, and distances say little
_MOST_SCORE_FEATURES = 100
_MOST_LEAF_VALUES = 2**14  # of one deep tree
_USUAL_TOL, _LEAST_TOL, _PATIENT_FROM = 0.02, 0.005, 2000
_CHEAP_ROUNDS = 120


def choose_learners(fold: SharedRows, effort: float) -> list[MemberLearner]:
    """Return those that suit the table and the effort. The first is the booster."""
    n_rows, n_classes = len(fold.data.y), fold.data.n_classes
    width = (fold.layout.n_levels + 1).sum()
    usual, shallow, deep = _tree_settings(fold, effort)
    is_narrow = width <= _WIDE
    has_scores = is_narrow and width <= n_rows and n_classes <= _MOST_SCORE_FEATURES
    # The least effort, whether it suits, and the learner: its name, prior and projector, then a
    # kernel's effort and narrowing, or the trees' settings and seed.
    offers: list[tuple[float, bool, MemberLearner]] = [
        (0, True, TreeLearner("boosted trees", 3, None, usual)),
        (0, is_narrow, KernelLearner("kernel on a learned metric", 1, _whitened, effort, 1.7)),
        (0, True, LinearLearner("linear", 0)),
        (0.5, is_narrow, KernelLearner("narrow kernel", 1, None, effort, 3)),
        (0.5, True, TreeLearner("shallow trees", 1, None, shallow, 2)),
        (1, has_scores, TreeLearner("trees on linear scores", 1, _linear_scores, usual, 1)),
        (1, is_narrow, TreeLearner("trees on rotated columns", 1, _components, usual, 4)),
        (1, True, TreeLearner("deep random trees", 1, None, deep, 3)),
        (2, is_narrow, KernelLearner("kernel", 1, None, effort)),
        (2, is_narrow, KernelLearner("kernel on weighted columns", 1, _weighted, effort, 4)),
        (2, is_narrow, TreeLearner("trees on differences", 1, _differences, usual, 5)),
    ]
    return [learner for least, suits, learner in offers if suits and effort >= least]


def _tree_settings(fold: SharedRows, effort: float) -> tuple[dict[str, Any], ...]:
    """Return those of the usual, the shallow and the deep trees.

    Effort goes in equal parts into more trees a round and into shorter steps.
    """
    n_rows, n_classes, n_features = len(fold.data.y), fold.data.n_classes, len(fold.layout.n_levels)
    effort = max(effort, 1)  # less means fewer members, but never less than the booster
    root = math.sqrt(effort)
    # More rows can tell a smaller gain from noise, so the trees go on for longer.
    tol = np.clip(_USUAL_TOL * math.sqrt(_PATIENT_FROM / n_rows), _LEAST_TOL, _USUAL_TOL)
    usual = {
        "trees_per_round": round(4 * root),
        "learning_rate": default_learning_rate(n_rows, n_classes) / root,
        "tol": tol / root,
        "cheap_rounds": _CHEAP_ROUNDS * math.sqrt(tol / _USUAL_TOL) * root,
    }
    shallow = {
        "trees_per_round": math.ceil(root),
        "max_leaf_nodes": 4,
        "rows_per_threshold": 0,
        "max_features": min(math.ceil(0.7 * n_features), 128),
    }
    n_leaves = min(max(min(n_rows / 4, 256), n_rows / 16), _MOST_LEAF_VALUES / n_classes, 2048)
    deep = {
        "trees_per_round": round(4 * effort**0.75),
        "max_leaf_nodes": max(int(n_leaves), 8),
        "max_features": 3,
        "rows_per_threshold": 1e9,  # one random threshold in each column
        "learning_rate": 0.7,
        "max_samples": int(max(45 * math.sqrt(n_rows), 10 * n_leaves, n_rows / 10)),
    }
    return usual, shallow, deep


def _linear_scores(hints: Hints) -> Projection:
    return Projection.of_scores(hints.fold.linear_model)


def _components(hints: Hints) -> Projection:
    return hints.regressors.components()


def _differences(hints: Hints) -> Projection:
    return hints.regressors.differences()


def _weighted(hints: Hints) -> Projection:
    return hints.regressors.metric(whitening=0.0)


def _whitened(hints: Hints) -> Projection:
    return hints.regressors.metric(whitening=0.7)
