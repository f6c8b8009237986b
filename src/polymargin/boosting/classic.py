"""Gentle and discrete boosting, reconstructed from their losses, on the same trees."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from polymargin.boosting.builder import ForestBuilder
from polymargin.boosting.forest import Forest
from polymargin.boosting.least_squares import LeastSquaresTrees
from polymargin.limits import MAX_MODEL_BYTES, check_limit
from polymargin.losses import Loss
from polymargin.runtime.threads import run_tasks, slices

_LARGEST_RESPONSE = 4.0  # in units of the loss's scale
_LONGEST_VOTE = 10.0  # a tree without errors would otherwise take an infinite step
_TREES_AT_ONCE = 32
_SCORES_PER_TASK = 2**14


def gentle_boost(
    learner: LeastSquaresTrees,
    loss: Loss,
    n_classes: int,
    n_rounds: int,
    learning_rate: float,
    report: Callable[[int], None],
) -> Forest:
    """In each round, fit one tree per class to the Newton step in that class's score."""
    check_limit(
        4 * n_classes**2 * int(n_rounds) * learner.most_leaves,
        MAX_MODEL_BYTES,
        "bytes of leaf values to fit",
        "Lower n_estimators, or use MarginBoostClassifier, which needs no tree for each class.",
    )
    builder = ForestBuilder(learner.bins, np.zeros(n_classes, np.float32), n_classes)
    scores, pulls, masses = np.zeros((3, len(learner.y), n_classes))
    classes, limit = np.arange(n_classes), _LARGEST_RESPONSE * loss.surrogate.scale
    # Centring spreads a tree's output over all classes. Where the loss ignores shifts, the m steps
    # overlap, and Friedman's factor makes up for that.
    rate = learning_rate * (1 - 1 / n_classes if loss.shift_invariant else 1)

    def differentiate(rows: slice) -> None:
        scores[rows] -= np.einsum("ij->i", scores[rows])[:, None] / n_classes
        gradient, masses[rows] = loss.centred_derivatives(scores[rows], learner.y[rows])
        strongest = limit * masses[rows]
        np.minimum(np.maximum(-gradient, -strongest), strongest, out=pulls[rows])

    parts = slices(len(scores), _SCORES_PER_TASK // n_classes + 1)
    for done in range(1, n_rounds + 1):
        run_tasks(differentiate, parts, learner.threads)
        for group in slices(n_classes, _TREES_AT_ONCE):
            trees, means, covers, leaves = learner.fit(pulls[:, group, None], masses[:, group])
            steps = rate * means
            owners = np.repeat(classes[group], np.diff(trees.starts))
            values = steps * ((owners[:, None] == classes) - 1 / n_classes)
            builder.add(trees, values.astype(np.float32), covers)
            scores[:, group] += steps.take(leaves)
        report(done)
    return builder.build()


def discrete_boost(
    learner: LeastSquaresTrees,
    loss: Loss,
    n_classes: int,
    n_rounds: int,
    learning_rate: float,
    report: Callable[[int], None],
) -> Forest:
    """In each round, let one classification tree vote, with a step found by a line search."""
    builder = ForestBuilder(learner.bins, np.zeros(n_classes, np.float32), 1)
    y, classes = learner.y, np.arange(n_classes)
    is_own, scores = y[:, None] == classes, np.zeros((len(y), n_classes))
    for done in range(1, n_rounds + 1):
        # What a row gains from a vote for its class: the slope of the loss along that vote.
        gradient = loss.gradient(scores, y)
        masses = (gradient.mean(axis=1) - gradient[is_own])[:, None]
        # Least squares on the class indicators is the Gini criterion.
        trees, shares, covers, leaves = learner.fit((is_own * masses)[:, None], masses)
        is_voted = shares.argmax(axis=1)[:, None] == classes
        votes = (n_classes * is_voted - 1) / np.sqrt(n_classes * (n_classes - 1))
        direction = votes[leaves[:, 0]]
        step = learning_rate * _line_search(loss, scores, direction, y, learner.weights)
        if step == 0 and done > 1:
            break  # no tree can lower the loss, now or later
        builder.add(trees, (step * votes).astype(np.float32), covers)
        scores += step * direction
        report(done)
    return builder.build()


def _line_search(
    loss: Loss, scores: np.ndarray, direction: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> float:
    def slope(step: float) -> float:
        return (
            np.einsum("ij,ij->i", loss.gradient(scores + step * direction, y), direction) @ weights
        )

    longest = _LONGEST_VOTE * loss.surrogate.scale
    if slope(0.0) >= 0:
        return 0.0
    return longest if slope(longest) <= 0 else brentq(slope, 0.0, longest, xtol=1e-6 * longest)
