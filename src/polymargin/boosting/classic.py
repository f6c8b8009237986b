"""Gentle and discrete boosting, reconstructed from their losses, on the same trees."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from polymargin.boosting.binning import BLOCK, Bins
from polymargin.boosting.builder import ForestBuilder
from polymargin.boosting.codes import Codes
from polymargin.boosting.forest import Forest
from polymargin.boosting.grower import Grower, Job, Table
from polymargin.boosting.growth import Columns, Rules
from polymargin.boosting.sample import Derivatives
from polymargin.boosting.summary import Summary, sample_size
from polymargin.boosting.trees import Trees, leaf_dtype, route
from polymargin.features import Matrix
from polymargin.limits import MAX_GREEDY_CELLS, MAX_MODEL_BYTES, check_limit
from polymargin.losses import Loss
from polymargin.runtime.threads import slices

_LARGEST_RESPONSE = 4.0  # in units of the loss's scale
_LONGEST_VOTE = 10.0  # a tree without errors would otherwise take an infinite step
_TREES_AT_ONCE = 32
_EXACT_ROWS = 1000  # up to this many, every row takes part in every split search


class LeastSquaresTrees:
    """Grows greedy, best-first trees on all rows and columns of one table."""

    def __init__(
        self,
        X: Matrix,
        y: np.ndarray,
        weights: np.ndarray,
        n_levels: np.ndarray,
        *,
        max_leaves: int,
        min_samples_leaf: int,
        max_bins: int,
        seed: int,
        threads: int,
    ) -> None:
        self.y, self.weights, self._threads, self._key = y, weights / weights.mean(), threads, seed
        summary = Summary.of_rows(X, y, weights, sample_size(X.shape[1]), seed, threads)
        self.bins = Bins.of_summary(summary, n_levels, max_bins)
        self._usable = summary.varying_columns()
        check_limit(
            len(y) * len(self._usable),
            MAX_GREEDY_CELLS,
            "cells in X",
            "These algorithms search every column at every split; MarginBoostClassifier does not.",
        )
        self._codes = Codes.of(X, self.bins, self._usable, threads)
        self.most_leaves = min(int(max_leaves), len(y))
        self._rules = Rules(int(max_leaves), len(self._usable), int(min_samples_leaf))
        columns = Columns.of(self.bins, self._usable)
        self._table = Table.with_entries(self._codes.by_row, len(y), columns)
        # Rows too light to register in float32 beside the others get no leaves of their own.
        self._has_say = self.weights > 1e-6
        self._grower = Grower(self.bins, len(y))

    def fit(
        self, pulls: np.ndarray, weights: np.ndarray
    ) -> tuple[Trees, np.ndarray, np.ndarray, np.ndarray]:
        """Fit tree t to the responses `pulls[t] / weights[t]`, both of shape (rows, outputs).

        Returns the trees, and the leaves' mean responses, their covers and each row's leaf.
        """
        n_trees, n_rows, n_outputs = pulls.shape
        # Splits do not depend on the weights' scale, which float32 could lose as the loss falls.
        scale = 1 / (weights.max(axis=(1, 2), keepdims=True) + 1e-300)
        singles = [np.ascontiguousarray(part * scale, np.float32) for part in (pulls, weights)]
        importances = singles[1][:, :, 0] * self._has_say
        # As in Friedman's weight trimming, but unbiased: light rows are sampled for split search.
        cutoffs = importances.sum(axis=1) * (n_rows > _EXACT_ROWS) / max(n_rows / 2, _EXACT_ROWS)
        self._key += n_trees
        jobs = [
            Job(self._table, Derivatives(*rows), float(cutoff), self._key + t, self._rules)
            for t, (cutoff, *rows) in enumerate(zip(cutoffs, *singles, importances, strict=True))
        ]
        trees = self._grower.grow(jobs, self._threads)

        leaves = np.empty(
            (n_trees, len(self._codes.blocks), BLOCK), leaf_dtype(self._rules.max_leaves)
        )
        route(trees, self._codes.blocks, leaves)
        leaf_of_row = leaves.reshape(n_trees, -1)[:, :n_rows] + trees.starts[:-1, None]

        def by_leaf(amounts: np.ndarray) -> np.ndarray:
            return np.bincount(leaf_of_row.ravel(), amounts.ravel(), len(trees.nodes))

        totals = by_leaf(weights[:, :, 0]) + 1e-300
        means = np.transpose([by_leaf(pulls[:, :, k]) / totals for k in range(n_outputs)])
        covers = by_leaf(np.tile(self.weights, n_trees))
        return trees.with_features(self._usable), means, covers, leaf_of_row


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
    scores, limit = np.zeros((len(learner.y), n_classes)), _LARGEST_RESPONSE * loss.surrogate.scale
    # Centring spreads a tree's output over all classes. Where the loss ignores shifts, the m steps
    # overlap, and Friedman's factor makes up for that.
    rate = learning_rate * (1 - 1 / n_classes if loss.shift_invariant else 1)
    for done in range(1, n_rounds + 1):
        gradient, curvature = loss.centred_derivatives(scores, learner.y)
        pulls = np.minimum(np.maximum(-gradient, -limit * curvature), limit * curvature)
        pulls, weights = ((part.T * learner.weights)[:, :, None] for part in (pulls, curvature))
        for group in slices(n_classes, _TREES_AT_ONCE):
            trees, means, covers, leaf_of_row = learner.fit(pulls[group], weights[group])
            steps = rate * means[:, 0]
            owners = np.repeat(np.arange(n_classes)[group], np.diff(trees.starts))
            values = steps[:, None] * ((owners[:, None] == np.arange(n_classes)) - 1 / n_classes)
            builder.add(trees, values.astype(np.float32), covers)
            scores[:, group] += steps[leaf_of_row].T
        scores -= np.einsum("ij->i", scores)[:, None] / n_classes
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
        weights = learner.weights * (gradient.mean(axis=1) - gradient[is_own])
        # Least squares on the class indicators is the Gini criterion.
        trees, shares, covers, (leaf_of_row,) = learner.fit(
            (is_own * weights[:, None])[None], np.broadcast_to(weights[:, None], (1, *is_own.shape))
        )
        is_voted = shares.argmax(axis=1)[:, None] == classes
        votes = (n_classes * is_voted - 1) / np.sqrt(n_classes * (n_classes - 1))
        step = learning_rate * _line_search(loss, scores, votes[leaf_of_row], y, learner.weights)
        if step == 0 and done > 1:
            break  # no tree can lower the loss, now or later
        builder.add(trees, (step * votes).astype(np.float32), covers)
        scores += step * votes[leaf_of_row]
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
