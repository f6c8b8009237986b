"""Finding a leaf's split candidate in its histograms."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from polymargin.boosting.binned import Pool
from polymargin.boosting.binning import Bins
from polymargin.boosting.categories import MOST_RANKS, Ranking, rank_levels, write_set
from polymargin.boosting.frontier import TIE, Frontier, Rules
from polymargin.boosting.histograms import (
    WHOLE,
    Histograms,
    add_zeros,
    count_thresholds,
    last_bin_at,
)
from polymargin.boosting.randomness import uniform
from polymargin.boosting.sketching import COUNT, gain_by_chance, ridge_for, split_gain, split_score
from polymargin.boosting.trees import ABOVE, ABOVE_OR_MISSING, IN_SET
from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

_CLEAR_GAIN = np.float32(1 + 1e-6)  # rounding must not pass for a gain


class Scratch(NamedTuple):
    """Room for searching one leaf at a time."""

    histograms: Histograms
    ranking: Ranking | None  # without categories, their code is not even compiled

    @classmethod
    def allocate(cls, bins: Bins, n_features: int) -> Self:
        """Make room for any `n_features` of the features."""
        ranking = Ranking.allocate(bins.n_bins.max()) if bins.n_levels.any() else None
        return cls(Histograms.allocate(bins.n_bins, n_features), ranking)


@subkernel
def _best_cut(
    histogram: np.ndarray, whole: Any, n_rows: float, ridge: Any, to_beat: float, rules: Rules
) -> tuple[Any, int, int, Any]:
    """Return the best score, the last place that stays, the rule and the number of rows moved.

    Missing values, in place 0, are tried on both sides and alone.
    """
    fewest, has_missing = np.float32(rules.min_samples_leaf), histogram[0, COUNT] > 0
    best, best_cut, best_rule, n_moved = np.float32(to_beat), -1, ABOVE, np.float32(0)
    for rule in range(ABOVE, ABOVE + 1 + has_missing):
        kept, n_kept = simd.filled(histogram, 0), np.float32(0)
        for cut in range(0 if has_missing and rule == ABOVE else 1, len(histogram) - 1):
            kept += simd.load(histogram, (cut, 0))
            n_kept += histogram[np.uint64(cut), COUNT]
            score = split_score(kept, whole, ridge)
            if (score > best * _CLEAR_GAIN) & (min(n_kept, n_rows - n_kept) >= fewest):
                best, best_cut, best_rule, n_moved = score, cut, rule, n_rows - n_kept
    if best_cut > 0:
        if not has_missing and 2 * n_moved > n_rows:
            best_rule = ABOVE_OR_MISSING  # a missing value met later follows most of the rows
        end = best_cut
        while end + 2 < len(histogram) and histogram[end + 1, COUNT] == 0:
            end += 1
        if histogram[end + 1, COUNT] > 0:
            best_cut = (best_cut + end + (int(n_rows) & 1)) // 2  # the middle of a gap
    return best, best_cut, best_rule, n_moved


@subkernel
def _beyond_chance(gain: float, chance: float, n_tries: int, rules: Rules) -> float:
    """Return the part of a gain that chance does not explain, which makes a feature's importance.

    The best of k tries at noise gains about 2 log k units more than one try. Without this
    allowance, features of many bins would seem important. A trace of the gain breaks ties.
    """
    allowance = chance * (rules.chance_level + 2 * math.log(n_tries))
    return max(gain - allowance, gain * 1e-3 / n_tries)


@subkernel
def find_candidate(
    histograms: Histograms,
    ranking: Ranking | None,
    n_grids: int,
    tree: Frontier,
    leaf: int,
    pool: Pool,
    rules: Rules,
) -> None:
    """Make the best split in a leaf's histograms its candidate."""
    sums, state, candidate = histograms.sums, tree.leaves[leaf], tree.candidates[leaf]
    whole, n_rows = simd.load(sums, (WHOLE, 0)), sums[WHOLE, COUNT]
    ridge, chance = ridge_for(whole, rules.ridge), gain_by_chance(sums, np.int64(WHOLE))
    unsplit, state.n_rows = split_score(whole, whole, ridge), n_rows
    for k in range(n_grids):
        grid, n_levels = histograms.grids[k], 0
        histogram = sums[grid.start : grid.stop]
        if not len(histogram):
            continue
        if grid.feature >= len(pool.rates):
            add_zeros(sums, grid, pool.zero_bins[grid.feature - len(pool.rates)])
        elif ranking is not None and pool.is_categorical[grid.feature]:
            n_cuts = min(count_thresholds(n_rows, rules), MOST_RANKS - 1)
            phase = uniform(~state.key, k)
            n_levels = rank_levels(ranking, histogram, whole, ridge, n_cuts, phase)
            histogram = ranking.histogram[: n_cuts + 2]
        to_beat = unsplit + state.gain * np.float32(TIE)
        score, cut, rule, n_moved = _best_cut(histogram, whole, n_rows, ridge, to_beat, rules)
        if cut < 0:
            continue
        # Ordering the levels by their gradients gains something even if they are noise.
        gain, by_order = score - unsplit, max(n_levels - 2, 0) * chance
        discounted = gain * (gain / (gain + rules.category_penalty * by_order))
        if state.gain * TIE < discounted < 1e38:
            state.gain, state.n_moved = discounted, n_moved
            candidate.parent, candidate.feature, candidate.rule = leaf, grid.feature, rule
            allowance = chance * 2 * max(n_levels - 2, 0)
            n_tries = max(len(histogram) - 2, 1)
            candidate.gain = _beyond_chance(max(gain - allowance, 0), chance, n_tries, rules)
            if ranking is not None and n_levels:
                candidate.rule = IN_SET
                write_set(tree.candidate_sets[leaf], ranking, n_levels, cut, rule)
            else:
                candidate.threshold = last_bin_at(grid, grid.start + cut)


@subkernel
def sharpen_candidate(histograms: Histograms, tree: Frontier, leaf: int, rules: Rules) -> None:
    """Move a candidate to the best threshold of its feature's unmerged histogram, at a jump.

    Random thresholds average out to a smooth boundary, which is better unless the label really
    jumps. It does if the rows just below and just above the threshold alone differ clearly.
    """
    sums, grid, state = histograms.sums, histograms.grids[0], tree.leaves[leaf]
    histogram, whole = sums[grid.start : grid.stop], simd.load(sums, (WHOLE, 0))
    ridge = ridge_for(whole, rules.ridge)
    unsplit = split_score(whole, whole, ridge)
    to_beat = unsplit + state.gain * np.float32(1 / TIE)
    score, cut, rule, n_moved = _best_cut(histogram, whole, state.n_rows, ridge, to_beat, rules)
    if cut <= 0:
        return
    below = above = simd.filled(sums, 0)
    for distance in range(len(histogram) // 16 + 1):
        if cut - distance > 0:
            below += simd.load(histogram, (cut - distance, 0))
        if cut + distance + 1 < len(histogram):
            above += simd.load(histogram, (cut + distance + 1, 0))
    chance = gain_by_chance(sums, np.int64(WHOLE))
    if split_gain(below, below + above, ridge) > rules.sharp_jump * rules.chance_level * chance:
        candidate = tree.candidates[leaf]
        candidate.rule, candidate.threshold = rule, last_bin_at(grid, grid.start + cut)
        candidate.gain = _beyond_chance(float(score - unsplit), chance, len(histogram), rules)
        state.gain, state.n_moved = score - unsplit, n_moved
