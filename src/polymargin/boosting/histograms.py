"""A leaf's histograms: the sums of its rows' sketches by feature and bin.

A leaf searches a random subset of the dense features, and all the sparse ones of its tree, whose
zeros cost nothing. In each it tries a few evenly spaced thresholds from a random start, as
extremely randomised trees do. The thresholds are drawn first, as a *grid*, and the bins between
two of them are merged. So the cost of a histogram follows the leaf's size, not the feature's bins.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from polymargin.boosting.binned import Pool
from polymargin.boosting.binning import MISSING
from polymargin.boosting.frontier import Frontier, Rules, bin_range
from polymargin.boosting.randomness import uniform
from polymargin.boosting.sampling import LOOK_AHEAD, Sample
from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

WHOLE = 0  # the place of the sum of all the leaf's rows
_SHIFT = 16
UNMERGED = 1 << _SHIFT  # a grid's step is a fixed-point number, and this is 1

# A feature's histogram has the places `start : stop`. The first is for missing values, and any
# other bin has the place (origin + step x bin) >> _SHIFT. The grid covers the bins from `low`.
_GRID = np.dtype(
    [(name, "<u4") for name in ("feature", "start", "stop", "low")]
    + [("origin", "<i8"), ("step", "<i8")]
)


class Histograms(NamedTuple):
    """The histograms of one leaf, end to end, with a grid for each of its features."""

    sums: np.ndarray
    grids: np.ndarray
    order: np.ndarray  # room for shuffling the dense features

    @classmethod
    def allocate(cls, n_bins: np.ndarray, n_features: int) -> Self:
        """Make room for any `n_features` of the features that have `n_bins`."""
        n_places = int(np.sort(n_bins)[-n_features:].sum()) + 2 * n_features + 1
        sums = simd.aligned_zeros((n_places, simd.WIDTH))
        return cls(sums, np.zeros(n_features, _GRID), np.zeros(n_features, np.uint32))


@subkernel
def count_thresholds(n_rows: float, rules: Rules) -> int:
    """Return how many thresholds of one feature a leaf tries."""
    return 1 + int(min(n_rows / (rules.rows_per_threshold + 1e-9), rules.most_thresholds - 1))


@subkernel
def place_of(grid: Any, own_bin: int) -> Any:
    """Return where a bin of the grid's feature is summed."""
    place = (grid.origin + grid.step * np.int64(own_bin)) >> _SHIFT
    return np.int64(grid.start) if own_bin == MISSING else place


@subkernel
def last_bin_at(grid: Any, place: int) -> Any:
    """Return the highest bin that is summed at `place` or before it."""
    highest = (((place + 1) << _SHIFT) - 1 - grid.origin) // grid.step
    return MISSING if place == grid.start else max(highest, np.int64(grid.low) - 1)


@subkernel
def lay_grid(
    grid: Any, start: int, first: int, low: int, high: int, n_thresholds: int, phase: float
) -> Any:
    """Spread the bins `low` to `high` over places from `first`, and return the next free place."""
    span = max(high - low, 0)
    grid.step = UNMERGED if n_thresholds >= span else int(n_thresholds * UNMERGED / span) + 1
    grid.origin = (first << _SHIFT) + int(phase * (UNMERGED - 256)) - low * grid.step
    grid.start, grid.stop, grid.low = start, first + min(n_thresholds, span) + 1, low
    return np.int64(grid.stop)


@subkernel
def _draw_features(histograms: Histograms, rates: np.ndarray, key: int) -> int:
    """Draw each dense feature at its rate, by systematic sampling in a random order."""
    order, n_drawn, due = histograms.order, 0, uniform(key, np.int64(-1)) + 1e-9
    for k in range(len(rates)):
        other = np.uint64(uniform(key, k) * (k + 1)) if rates[k] < 1 else np.uint64(k)
        order[k] = order[other]
        order[other] = k
    for k in range(len(rates)):
        histograms.grids[np.uint64(n_drawn)].feature = order[k]
        due += rates[order[k]]
        n_drawn = int(due)
    return n_drawn


@subkernel
def lay_grids(histograms: Histograms, tree: Frontier, leaf: int, pool: Pool, rules: Rules) -> int:
    """Draw a leaf's features and thresholds, and return the number of grids.

    The draws follow from the leaf's key, so every machine of a cluster lays the same grids.
    """
    key, n_rows = tree.leaves[leaf].key, tree.leaves[leaf].n_rows
    n_dense = _draw_features(histograms, pool.rates, key)
    n_grids = n_dense + len(pool.sparse_rates)
    octaves = rules.threshold_octaves * (uniform(key, np.int64(-2)) - 0.5)
    n_thresholds, start = count_thresholds(n_rows * 2**octaves, rules), WHOLE + 1
    for k in range(n_grids):
        grid, first, low, wanted = histograms.grids[k], start + 1, MISSING + 1, n_thresholds
        if k >= n_dense:
            j = k - n_dense
            grid.feature, grid.start, grid.stop = len(pool.rates) + j, start, start
            if not tree.searched[j >> 6] >> np.uint64(j & 63) & np.uint64(1):
                continue
        high = pool.n_bins[grid.feature] - 1
        if k >= n_dense and pool.zero_bins[k - n_dense] == low:  # zero keeps a place of its own
            first, low, wanted = first + 1, low + 1, count_thresholds(n_rows / 10, rules)
        elif k >= n_dense or pool.is_categorical[grid.feature]:
            wanted = high
        else:
            low, high = bin_range(tree, leaf, np.int32(grid.feature))
        start = lay_grid(grid, start, first, low, high, wanted, uniform(~key, k))
    return n_grids


@subkernel
def _add(sums: np.ndarray, place: int, sketch: Any) -> None:
    simd.store(sums, (place, 0), simd.load(sums, (place, 0)) + sketch)


@subkernel
def narrow_ranges(tree: Frontier, leaf: int, sample: Sample, by_row: np.ndarray) -> None:
    """Shrink the ranges that a leaf has inherited to the bins that its rows are in."""
    members, ranges = sample.members[sample.bounds[leaf, 0] : sample.bounds[leaf, 1]], tree.ranges
    for first in range(0, ranges.shape[2], simd.WORD_WIDTH):
        highest = simd.load_word(by_row, (members[0].row, first))
        below = highest - 1  # which wraps MISSING round to the top, out of the way
        for member in members:
            own_bins = simd.load_word(by_row, (member.row, first))
            below, highest = simd.minimum(below, own_bins - 1), simd.maximum(highest, own_bins)
        simd.store(ranges, (leaf, 0, first), below + 1)
        simd.store(ranges, (leaf, 1, first), highest)


@subkernel
def clear(sums: np.ndarray, grids: np.ndarray) -> None:
    """Empty the histograms of the `grids`."""
    for place in range(grids[len(grids) - 1].stop):
        simd.store(sums, (place, 0), simd.filled(sums, 0))


@subkernel
def fill_histograms(
    sums: np.ndarray,
    grids: np.ndarray,
    searched: np.ndarray,
    pool: Pool,
    by_row: np.ndarray,
    sample: Sample,
    leaf: int,
) -> None:
    """Sum a leaf's rows on the `grids`. Those of `searched` sparse features leave out zeros."""
    clear(sums, grids)
    n_sparse = len(pool.sparse_rates) if len(searched) else 0
    n_dense, whole = len(grids) - n_sparse, simd.filled(sums, 0)
    dense, sparse, members = grids[:n_dense], grids[n_dense:], sample.members
    for k in range(np.uint64(sample.bounds[leaf, 0]), np.uint64(sample.bounds[leaf, 1])):
        soon = members[k + np.uint64(LOOK_AHEAD)]
        simd.prefetch(sample.sketches, (soon.place, 0))
        simd.prefetch(by_row, (soon.row, 0))
        row, sketch = by_row[members[k].row], simd.load(sample.sketches, (members[k].place, 0))
        whole += sketch
        for slot in range(n_dense):
            _add(sums, place_of(dense[slot], row[dense[slot].feature]), sketch)
        for word in range(len(searched)):
            first = word * simd.WORD_WIDTH
            own_bins = simd.load_word(row, (len(pool.rates) + first,))
            bits = simd.as_bits(simd.unequal(own_bins, simd.load_word(pool.zero_bins, (first,))))[0]
            bits &= searched[word]
            while bits:
                grid = sparse[np.uint64(first) + trailing_zeros(bits)]  # type: ignore[call-arg]
                _add(sums, place_of(grid, row[grid.feature]), sketch)
                bits &= bits - np.uint64(1)
    simd.store(sums, (WHOLE, 0), whole)


@subkernel
def add_zeros(sums: np.ndarray, grid: Any, zero_bin: int) -> None:
    """Give the zeros of a sparse feature what its other bins leave of the leaf's sum."""
    rest = simd.load(sums, (WHOLE, 0))
    for place in range(grid.start, grid.stop):
        rest -= simd.load(sums, (place, 0))
    simd.store(sums, (grid.start + zero_bin, 0), rest)
