"""Greedy regression trees, the weak learner of the classic boosters."""

from typing import NamedTuple

import numpy as np

from polymargin.boosting.binned import BinnedMatrix, FeatureKinds, Pool
from polymargin.boosting.binning import BLOCK, Bins
from polymargin.boosting.constants import CONSTANTS
from polymargin.boosting.frontier import Rules
from polymargin.boosting.gradients import Derivatives
from polymargin.boosting.growing import Grower, Job
from polymargin.boosting.rows import Rows
from polymargin.boosting.settings import chance_level, default_bins
from polymargin.boosting.traversal import find_leaves
from polymargin.boosting.trees import Trees, leaf_dtype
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
    """Grows greedy, best-first trees on all rows and features of one table."""

    def __init__(
        self,
        rows: Rows,
        n_levels: np.ndarray,
        *,
        max_leaves: int,
        min_samples_leaf: int,
        max_bins: int | None,
        seed: int,
    ) -> None:
        self.y, self.weights, self.threads, self._key = rows.y, rows.weights, rows.threads, seed
        n_rows, summary = len(rows.y), rows.summarise(seed)
        self.bins = Bins.of_summary(summary, n_levels, max_bins or default_bins(n_rows))
        usable = FeatureKinds.of(summary, n_levels, CONSTANTS.sparse_share)
        self._pool = Pool.of(self.bins, usable, *(np.ones(len(kind)) for kind in usable))
        check_limit(
            n_rows * len(self._pool.features),
            MAX_GREEDY_CELLS,
            "cells in X",
            "These algorithms search every column at every split; MarginBoostClassifier does not.",
        )
        sizes = len(usable.dense), len(usable.sparse)
        binned = BinnedMatrix(rows.X, self.bins, usable, sizes, rows.threads)
        self._pool_bins = binned.select(self._pool)
        self.most_leaves = min(int(max_leaves), n_rows)
        self._rules = Rules(
            int(max_leaves), int(min_samples_leaf), narrowed_rows=CONSTANTS.narrowed_rows
        )
        self._grower = Grower(self.bins, n_rows, int(max_leaves))

    def fit(self, pulls: np.ndarray, masses: np.ndarray) -> Fitted:
        """Fit tree t to the responses `pulls[i, t] / masses[i, t]`, which are vectors.

        Row i counts with its weight times `masses[i, t]`.
        """
        n_rows, n_trees, n_outputs = pulls.shape
        trees = self._grower.grow(self._jobs(pulls, masses), self.threads)
        sums = np.zeros((len(trees.nodes), n_outputs + 2))
        leaves = np.empty((n_rows, n_trees), np.uint32)
        found = np.empty((n_trees, BLOCK), leaf_dtype(self._rules.max_leaves))
        _sum_by_leaf(
            trees, self._pool_bins.blocks, pulls, masses, self.weights, found, leaves, sums
        )
        means = sums[:, 2:] / (sums[:, 1:2] + 1e-300)
        return Fitted(trees.with_features(self._pool.features), means, sums[:, 0], leaves)

    def _jobs(self, pulls: np.ndarray, masses: np.ndarray) -> list[Job]:
        n_rows, n_trees, n_outputs = pulls.shape
        gradients, hessians = np.empty((2, n_trees, n_rows, n_outputs), np.float32)
        magnitudes, ones = np.empty((n_trees, n_rows), np.float32), np.ones(n_outputs, np.float32)
        singles = Derivatives(gradients, hessians, magnitudes, ones)
        scales = 1 / (np.einsum("i,it->t", self.weights, masses) + 1e-300)
        _to_single_precision(pulls, masses, self.weights, scales, singles)
        # As in Friedman's weight trimming, but unbiased: light rows are sampled for split search.
        share = (n_rows > _EXACT_ROWS) / max(n_rows / 2, _EXACT_ROWS)
        cutoffs = (share * singles.magnitudes.sum(axis=1)).tolist()
        self._key += n_trees
        rules = self._rules._replace(chance_level=chance_level(n_outputs, CONSTANTS))
        by_row = self._pool_bins.by_row
        return [
            Job(self._pool, by_row, Derivatives._make((*rows, ones)), cutoff, self._key + t, rules)
            for t, (cutoff, *rows) in enumerate(zip(cutoffs, *singles[:3], strict=True))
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
                out.hessians[t, i, k] = factor * masses[i, t]
        for i in range(n_rows):
            out.magnitudes[t, i] = out.hessians[t, i, 0] * (weights[i] > _LEAST_SAY)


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
