"""Finding a leaf's best split in its histograms."""

from typing import Any, NamedTuple, Self

import numpy as np

from polymargin.boosting.binning import MISSING
from polymargin.boosting.cells import COUNT, N_GROUPS, decrease, derivatives
from polymargin.boosting.growth import TIE, Columns, Growth, Rules
from polymargin.boosting.randomness import uniform
from polymargin.boosting.trees import ABOVE, ABOVE_OR_MISSING, IN_SET
from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

_N_RANKS = 32  # category levels are merged into this many ordered bins
_CLEAR_GAIN = np.float32(1 + 1e-6)  # rounding must not pass for a gain


class Scratch(NamedTuple):
    """Room for searching one leaf at a time. Histograms are all zero between uses."""

    histograms: np.ndarray
    offsets: np.ndarray
    ranked: np.ndarray  # the histogram of a category column's ranks
    levels: np.ndarray
    ranks: np.ndarray

    @classmethod
    def allocate(cls, n_codes: np.ndarray, n_candidates: int) -> Self:
        """Make room for any `n_candidates` of the columns that have `n_codes`."""
        largest = np.sort(n_codes)[-n_candidates:]
        return cls(
            simd.aligned_zeros((int(largest.sum()), simd.WIDTH)),
            np.zeros(n_candidates, np.uint32),
            simd.aligned_zeros((_N_RANKS + 1, simd.WIDTH)),
            np.zeros(largest[-1], np.uint32),
            np.zeros(largest[-1], np.float32),
        )


@subkernel
def _ridge(whole: Any, rules: Rules) -> Any:
    # The floor outweighs the rounding error of a curvature that is found by subtraction.
    return derivatives(whole)[1] * 2e-7 + (rules.ridge + 1e-30)


@subkernel
def _accumulate(histogram: np.ndarray) -> tuple[int, int]:
    """Add each cell of numbers to the next; return the lowest and highest code that have rows."""
    low, high = MISSING + 1, len(histogram) - 1
    while high > low and histogram[high, COUNT] == 0:
        high -= 1
    while low < high and histogram[low, COUNT] == 0:
        low += 1
    so_far = simd.filled(histogram, 0)
    for code in range(low, high + 1):
        so_far += simd.load(histogram, (code, 0))
        simd.store(histogram, (code, 0), so_far)
    return low, high


@subkernel
def _score(kept: Any, whole: Any, ridge: Any) -> float:
    return simd.total(decrease(kept, ridge) + decrease(whole - kept, ridge))


@subkernel
def _best_threshold(histogram: np.ndarray, rules: Rules, phase: float) -> tuple[float, int, int]:
    """Return the gain, threshold and rule of the best ordered split tried; clear the histogram."""
    low, high = _accumulate(histogram)
    missing, n_missing = simd.load(histogram, (MISSING, 0)), histogram[MISSING, COUNT]
    whole, n_rows = simd.load(histogram, (high, 0)) + missing, histogram[high, COUNT] + n_missing
    ridge, fewest = _ridge(whole, rules), np.float32(rules.min_samples_leaf)
    best = unsplit = simd.total(decrease(whole, ridge))
    best_threshold, best_rule = MISSING, ABOVE
    if min(n_missing, n_rows - n_missing) >= fewest:  # part the missing values from all others
        score = _score(missing, whole, ridge)
        best = score if score > best * _CLEAR_GAIN else best

    n_tried = min(high - low, 1 + int(min(n_rows / (rules.rows_per_threshold + 1e-9), 1e6)))
    spacing = (high - low) / max(n_tried, 1)
    for rule in range(ABOVE, (ABOVE_OR_MISSING if n_missing else ABOVE) + 1):
        keeps_missing = np.float32(rule == ABOVE)
        for attempt in range(n_tried):
            threshold = low + int((attempt + phase) * spacing)
            kept = simd.load(histogram, (threshold, 0)) + missing * keeps_missing
            n_kept = histogram[np.uint64(threshold), COUNT] + n_missing * keeps_missing
            score = _score(kept, whole, ridge)
            if (score > best * _CLEAR_GAIN) & (min(n_kept, n_rows - n_kept) >= fewest):
                best, best_threshold, best_rule = score, threshold, rule

    if not n_missing and 2 * histogram[best_threshold, COUNT] < n_rows:
        best_rule = ABOVE_OR_MISSING  # a later missing value follows most of the rows
    if best_threshold and n_tried == high - low:  # move to the middle of a run of empty bins
        end = best_threshold
        while end + 1 < high and histogram[end + 1, COUNT] == histogram[end, COUNT]:
            end += 1
        best_threshold = (best_threshold + end + (phase < 0.5)) // 2

    simd.store(histogram, (MISSING, 0), simd.filled(histogram, 0))
    for code in range(low, high + 1):
        simd.store(histogram, (code, 0), simd.filled(histogram, 0))
    return best - unsplit, best_threshold, best_rule


@subkernel
def _rank_levels(histogram: np.ndarray, scratch: Scratch, rules: Rules) -> tuple[int, float]:
    """Order a category column's levels by their Newton steps, along the most distinct level's.

    Moves the cells into `scratch.ranked`, and lists the levels that have rows with their ranks.
    Returns their number, and the gain that chance alone would give a split of so many.
    """
    levels, ranks, n_present = scratch.levels, scratch.ranks, 0
    for code in range(len(histogram)):
        levels[np.uint64(n_present)] = code
        n_present += histogram[code, COUNT] > 0
    whole, squares = simd.filled(histogram, 0), 0.0
    for k in range(n_present):
        whole += simd.load(histogram, (levels[k], 0))
        squares += histogram[levels[k], N_GROUPS]
    ridge = _ridge(whole, rules)
    gradient, curvature = derivatives(whole)
    mean_step = gradient / (curvature + ridge)

    direction, distinction = mean_step, np.float32(-1)
    for k in range(n_present):
        excess, step = _own_step(simd.load(histogram, (levels[k], 0)), mean_step, ridge)
        if simd.total(excess * step) > distinction:
            direction, distinction = step * (curvature + ridge), simd.total(excess * step)
    lowest, highest = np.float32(np.inf), np.float32(-np.inf)
    for k in range(n_present):
        step = _own_step(simd.load(histogram, (levels[k], 0)), mean_step, ridge)[1]
        ranks[k] = simd.total(step * direction)
        lowest, highest = min(lowest, ranks[k]), max(highest, ranks[k])
    for k in range(n_present):
        place = (ranks[k] - lowest) / (highest - lowest)
        rank = 1 + (int(place * (_N_RANKS - 0.5)) if 0 <= place <= 1 else 0)
        merged = simd.load(scratch.ranked, (rank, 0)) + simd.load(histogram, (levels[k], 0))
        simd.store(scratch.ranked, (rank, 0), merged)
        simd.store(histogram, (levels[k], 0), simd.filled(histogram, 0))
        ranks[k] = rank
    return n_present, max(n_present - 2, 0) * squares / simd.total(curvature + ridge)


@subkernel
def _own_step(cell: Any, mean_step: Any, ridge: Any) -> tuple[Any, Any]:
    """Return the gradient that the leaf's step leaves in a level, and the step that it asks for."""
    gradient, curvature = derivatives(cell)
    excess = gradient - curvature * mean_step
    return excess, excess / (curvature + ridge)


@subkernel
def _write_set(
    words: np.ndarray, scratch: Scratch, n_present: int, threshold: int, rule: int
) -> None:
    """Set the bits of the levels ranked above `threshold`; absent ones go as missing values do."""
    absent_move = rule == ABOVE_OR_MISSING
    for word in range(len(words)):
        words[word] = 0xFFFFFFFF * absent_move
    for k in range(n_present):
        differs = (scratch.ranks[k] > threshold) != absent_move
        words[scratch.levels[k] >> 5] ^= np.int64(differs) << (scratch.levels[k] & 31)


@subkernel
def make_offer(scratch: Scratch, growth: Growth, leaf: int, columns: Columns, rules: Rules) -> None:
    """Record the best split in a leaf's histograms as its offer, and clear them."""
    offer, start = growth.offers[leaf], 0
    for feature in growth.candidates[leaf]:
        histogram = scratch.histograms[start : start + columns.n_codes[feature]]
        start += len(histogram)
        n_present, chance = 0, 0.0
        if columns.is_categorical[feature]:
            n_present, chance = _rank_levels(histogram, scratch, rules)
            histogram = scratch.ranked
        phase = uniform(~growth.leaves[leaf].key, np.int64(feature))
        gain, threshold, rule = _best_threshold(histogram, rules, phase)
        gain *= gain / (gain + rules.category_penalty * chance + 1e-30)
        if offer.gain * TIE < gain < 1e38:
            offer.parent, offer.feature, offer.gain = leaf, feature, gain
            offer.rule, offer.threshold = IN_SET if n_present else rule, threshold
            if n_present:
                _write_set(growth.offer_sets[leaf], scratch, n_present, threshold, rule)
