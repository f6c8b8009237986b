"""Splitting a category feature: its levels are put in order, and then cut like a number.

For two classes, Fisher showed that the best split is a cut in the order of the levels' Newton
steps. With more classes the steps are vectors, so they are first projected on one direction.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from polymargin.boosting.sketching import COUNT, gradient_and_hessian
from polymargin.boosting.trees import ABOVE_OR_MISSING
from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

MOST_RANKS = 32


class Ranking(NamedTuple):
    """Room for ordering one feature: the level `levels[k]` has the rank `ranks[k]`, from 1."""

    levels: np.ndarray
    ranks: np.ndarray
    histogram: np.ndarray  # by rank

    @classmethod
    def allocate(cls, n_bins: int) -> Self:
        """Make room for a feature of so many bins."""
        histogram = simd.aligned_zeros((MOST_RANKS + 1, simd.WIDTH))
        return cls(np.zeros(n_bins, np.uint32), np.zeros(n_bins, np.float32), histogram)


@subkernel
def _own_step(sums: Any, mean_step: Any, ridge: Any) -> tuple[Any, Any]:
    """Return the gradient that the leaf's step leaves in a level, and the step that it asks for."""
    gradient, hessian = gradient_and_hessian(sums)
    residual = gradient - hessian * mean_step
    return residual, residual / (hessian + ridge)


@subkernel
def rank_levels(
    ranking: Ranking, histogram: np.ndarray, whole: Any, ridge: Any, n_thresholds: int, phase: float
) -> int:
    """Merge the levels that have rows into `n_thresholds + 1` ranks, and return their number.

    The direction is the step of the level that differs most from the leaf as a whole.
    """
    levels, ranks, n_present = ranking.levels, ranking.ranks, 0
    for level in range(len(histogram)):
        levels[np.uint64(n_present)] = level
        n_present += histogram[level, COUNT] > 0
    gradient, hessian = gradient_and_hessian(whole)
    mean_step = gradient / (hessian + ridge)

    direction, difference = mean_step, np.float32(-1)
    for k in range(n_present):
        residual, step = _own_step(simd.load(histogram, (levels[k], 0)), mean_step, ridge)
        if simd.total(residual * step) > difference:
            direction, difference = step * hessian, simd.total(residual * step)
    lowest, highest = np.float32(np.inf), np.float32(-np.inf)
    for k in range(n_present):
        step = _own_step(simd.load(histogram, (levels[k], 0)), mean_step, ridge)[1]
        ranks[k] = simd.total(step * direction)
        lowest, highest = min(lowest, ranks[k]), max(highest, ranks[k])

    merged = ranking.histogram
    for rank in range(n_thresholds + 2):
        simd.store(merged, (rank, 0), simd.filled(merged, 0))
    for k in range(n_present):
        share = (ranks[k] - lowest) / (highest - lowest)
        rank = 1 + (int(share * n_thresholds + phase) if 0 <= share <= 1 else 0)
        sums = simd.load(merged, (rank, 0)) + simd.load(histogram, (levels[k], 0))
        simd.store(merged, (rank, 0), sums)
        ranks[k] = rank
    return n_present


@subkernel
def write_set(words: np.ndarray, ranking: Ranking, n_present: int, cut: int, rule: int) -> None:
    """Set the bits of the levels ranked above `cut`. Absent levels go as missing values do."""
    absent_move = rule == ABOVE_OR_MISSING
    for word in range(len(words)):
        words[word] = 0xFFFFFFFF * absent_move
    for k in range(n_present):
        differs = (ranking.ranks[k] > cut) != absent_move
        words[ranking.levels[k] >> 5] ^= np.int64(differs) << (ranking.levels[k] & 31)
