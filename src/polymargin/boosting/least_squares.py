"""Greedy regression trees, the weak learner of the classic boosters."""

from typing import NamedTuple

import numpy as np

from polymargin.boosting.binning import BLOCK, Bins
from polymargin.boosting.codes import Codes
from polymargin.boosting.grower import Grower, Job, Table
from polymargin.boosting.growth import Columns, Rules
from polymargin.boosting.sample import Derivatives
from polymargin.boosting.settings import default_bins
from polymargin.boosting.summary import Summary, sample_size
from polymargin.boosting.trees import Trees, find_leaves, leaf_dtype
from polymargin.features import Matrix
from polymargin.limits import MAX_GREEDY_CELLS, check_limit
from polymargin.runtime.jit import lean_kernel

_EXACT_ROWS = 1000  # up to this many, every row takes part in every split search
_LEAST_SAY = 1e-6  # lighter rows vanish in float32 beside the others, so get no leaves of their own


class Fitted(NamedTuple):
    """Trees, each leaf's mean responses and cover, and `leaves[row, tree]` among all the nodes."""

    trees: Trees
    means: np.ndarray
    covers: np.ndarray
    leaves: np.ndarray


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
        max_bins: int | None,
        seed: int,
        threads: int,
    ) -> None:
        self.y, self.weights, self.threads, self._key = y, weights / weights.mean(), threads, seed
        summary = Summary.of_rows(X, y, weights, sample_size(X.shape[1]), seed, threads)
        self.bins = Bins.of_summary(summary, n_levels, max_bins or default_bins(*X.shape))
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
        self._grower = Grower(self.bins, len(y))

    def fit(self, pulls: np.ndarray, masses: np.ndarray) -> Fitted:
        """Fit tree t to the responses `pulls[i, t] / masses[i, t]`, which are vectors.

        Row i counts with its weight times `masses[i, t]`.
        """
        n_rows, n_trees, n_outputs = pulls.shape
        trees = self._grower.grow(self._jobs(pulls, masses), self.threads)
        sums = np.zeros((len(trees.nodes), n_outputs + 2))
        leaves = np.empty((n_rows, n_trees), np.uint32)
        found = np.empty((n_trees, BLOCK), leaf_dtype(self._rules.max_leaves))
        _sum_by_leaf(trees, self._codes.blocks, pulls, masses, self.weights, found, leaves, sums)
        means = sums[:, 2:] / (sums[:, 1:2] + 1e-300)
        return Fitted(trees.with_features(self._usable), means, sums[:, 0], leaves)

    def _jobs(self, pulls: np.ndarray, masses: np.ndarray) -> list[Job]:
        n_rows, n_trees, n_outputs = pulls.shape
        gradients, curvatures = np.empty((2, n_trees, n_rows, n_outputs), np.float32)
        singles = Derivatives(gradients, curvatures, np.empty((n_trees, n_rows), np.float32))
        scales = 1 / (np.einsum("i,it->t", self.weights, masses) + 1e-300)
        _to_single_precision(pulls, masses, self.weights, scales, singles)
        # As in Friedman's weight trimming, but unbiased: light rows are sampled for split search.
        share = (n_rows > _EXACT_ROWS) / max(n_rows / 2, _EXACT_ROWS)
        cutoffs = (share * singles.importances.sum(axis=1)).tolist()
        self._key += n_trees
        return [
            Job(self._table, Derivatives(*rows), cutoff, self._key + t, self._rules)
            for t, (cutoff, *rows) in enumerate(zip(cutoffs, *singles, strict=True))
        ]


@lean_kernel
def _to_single_precision(
    pulls: np.ndarray, masses: np.ndarray, weights: np.ndarray, scales: np.ndarray, out: Derivatives
) -> None:
    """Write each tree's rows at its scale. Splits ignore that, but float32 could underflow."""
    n_rows, n_trees, n_outputs = pulls.shape
    for t in range(n_trees):
        for k in range(n_outputs):
            for i in range(n_rows):
                factor = weights[i] * scales[t]
                out.gradients[t, i, k] = factor * pulls[i, t, k]
                out.curvatures[t, i, k] = factor * masses[i, t]
        for i in range(n_rows):
            out.importances[t, i] = out.curvatures[t, i, 0] * (weights[i] > _LEAST_SAY)


@lean_kernel
def _sum_by_leaf(
    trees: Trees,
    blocks: np.ndarray,
    pulls: np.ndarray,
    masses: np.ndarray,
    weights: np.ndarray,
    found: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Write `leaves`, and add up each one's weight, mass and pulls; `found` is room for a block."""
    n_rows, n_trees, n_outputs = pulls.shape
    for b in range(len(blocks)):
        for t in range(n_trees):
            find_leaves(trees, t, blocks[b], found[t])
        for i in range(min(BLOCK, n_rows - b * BLOCK)):
            row = np.uint64(b * BLOCK + i)
            for t in range(n_trees):
                leaves[row, t] = node = np.uint64(trees.starts[t] + found[t, i])
                sums[node, 0] += weights[row]
                sums[node, 1] += weights[row] * masses[row, t]
                for k in range(n_outputs):
                    sums[node, 2 + k] += weights[row] * pulls[row, t, k]
