"""Screening: the gain of one coarse split of every feature, so that none goes unseen.

It serves where there are more features than one round's pool takes.
"""

import numpy as np

from polymargin.boosting.binned import BinnedMatrix
from polymargin.boosting.binning import BLOCK
from polymargin.boosting.frontier import Rules
from polymargin.boosting.gradients import Derivatives
from polymargin.boosting.sketching import (
    draw_signs,
    gain_by_chance,
    ridge_for,
    sketch_of,
    split_score,
)
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel
from polymargin.runtime.threads import run_tasks, slices

_COARSE_BINS = 8
_FEATURES_AT_ONCE = 32  # their coarse histograms stay in the first-level cache
_ENTRIES_PER_TASK = 2**17


def screen_dense(
    binned: BinnedMatrix, n_bins: np.ndarray, derivatives: Derivatives, key: int, threads: int
) -> np.ndarray:
    """Return a coarse histogram of each dense feature, and last the sum of all rows."""
    sums = simd.aligned_zeros((len(n_bins) + 1, _COARSE_BINS, simd.WIDTH))
    sketches, steps = _sketches(derivatives, key, sums[-1, 0]), (_COARSE_BINS << 16) // n_bins

    def add_up(part: slice) -> None:
        _sum_coarse_bins(binned.blocks, part.start, steps[part], sketches, sums)

    run_tasks(add_up, slices(len(n_bins), _FEATURES_AT_ONCE), threads)
    return sums


def screen_sparse(
    binned: BinnedMatrix, derivatives: Derivatives, key: int, threads: int
) -> np.ndarray:
    """Return the sum of each sparse feature's non-zero rows, and last the sum of all rows."""
    assert binned.entries is not None
    starts, rows = binned.entries.indptr, binned.entries.indices
    sums = simd.aligned_zeros((len(starts), 1, simd.WIDTH))
    sketches = _sketches(derivatives, key, sums[-1, 0])
    bounds = [*starts.searchsorted(range(0, len(rows), _ENTRIES_PER_TASK)), len(starts) - 1]

    def add_up(k: int) -> None:
        first, stop = bounds[k : k + 2]
        _sum_entries(starts[first : stop + 1], rows, sketches, sums[first:stop])

    run_tasks(add_up, range(len(bounds) - 1), threads)
    return sums


def screening_gains(sums: np.ndarray, rules: Rules, allowance: float) -> np.ndarray:
    """Return the gain of each screened feature's best split, beyond `allowance` x chance."""
    gains = np.empty(len(sums) - 1)
    _best_gains(sums, rules.ridge, allowance, gains)
    return gains


def _sketches(derivatives: Derivatives, key: int, whole: np.ndarray) -> np.ndarray:
    n_rows, n_classes = derivatives.gradients.shape
    sketches = simd.aligned_zeros((n_rows, simd.WIDTH))
    _sketch_all(derivatives, key, np.zeros(n_classes + simd.WIDTH, np.float32), sketches, whole)
    return sketches


@lean_kernel
def _sketch_all(
    derivatives: Derivatives, key: int, signs: np.ndarray, sketches: np.ndarray, whole: np.ndarray
) -> None:
    draw_signs(signs, derivatives.emphases, key)
    total = simd.filled(whole, 0)
    for row in range(len(sketches)):
        sketch = sketch_of(derivatives, np.uint32(row), signs, np.float32(1))
        simd.store(sketches, (row, 0), sketch)
        total += sketch
    simd.store(whole, (0,), total)


@lean_kernel
def _sum_coarse_bins(
    blocks: np.ndarray, first: int, steps: np.ndarray, sketches: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(sketches)):
        block, sketch = blocks[row // BLOCK, first:], simd.load(sketches, (row, 0))
        for k in range(len(steps)):
            place = first + k, block[k, row % BLOCK] * steps[k] >> 16, 0
            simd.store(sums, place, simd.load(sums, place) + sketch)


@lean_kernel
def _sum_entries(
    starts: np.ndarray, rows: np.ndarray, sketches: np.ndarray, sums: np.ndarray
) -> None:
    for feature in range(len(sums)):
        total = simd.filled(sums, 0)
        for entry in range(np.uint64(starts[feature]), np.uint64(starts[feature + 1])):
            total += simd.load(sketches, (rows[entry], 0))
        simd.store(sums, (feature, 0, 0), total)


@lean_kernel
def _best_gains(sums: np.ndarray, ridge: float, allowance: float, gains: np.ndarray) -> None:
    whole = simd.load(sums, (len(gains), 0, 0))
    ridges = ridge_for(whole, ridge)
    to_beat = split_score(whole, whole, ridges)
    to_beat += allowance * gain_by_chance(sums[len(gains)], np.int64(0))
    for feature in range(len(gains)):
        kept, best = simd.filled(sums, 0), to_beat
        for coarse_bin in range(sums.shape[1]):
            kept += simd.load(sums, (feature, coarse_bin, 0))
            best = max(best, split_score(kept, whole, ridges))
        gains[feature] = best - to_beat
