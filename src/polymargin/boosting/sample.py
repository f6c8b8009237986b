"""The rows that one tree is grown on: drawing them, summing them by code, dividing them by leaf."""

from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.cells import make_cell
from polymargin.boosting.growth import Growth
from polymargin.boosting.randomness import mix, uniform
from polymargin.boosting.trees import IN_SET, in_set, is_moved
from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

LOOK_AHEAD = 12  # members; a deep leaf's rows are too scattered for the processor to foresee


class Derivatives(NamedTuple):
    """Weighted float32 derivatives of shape (rows, classes), and how much each row matters."""

    gradients: np.ndarray
    curvatures: np.ndarray
    importances: np.ndarray


class Sample(NamedTuple):
    """Member k has `cells[k]`, and its codes are in row `rows[k]`.

    A leaf has the members `order[bounds[leaf, 0] : bounds[leaf, 1]]`.
    """

    rows: np.ndarray
    cells: np.ndarray
    codes: np.ndarray  # see `gather_codes`
    order: np.ndarray
    bounds: np.ndarray
    spare: np.ndarray
    signs: np.ndarray

    @classmethod
    def allocate(cls, codes: np.ndarray, n_classes: int, max_leaves: int) -> Self:
        """Make room for as many members as `codes` has rows."""
        rows, order, spare = np.zeros((3, len(codes) + 1), np.uint32)
        cells = simd.aligned_zeros((len(codes), simd.WIDTH))
        bounds = np.zeros((max_leaves, 2), np.int64)
        signs = np.zeros(n_classes + simd.WIDTH, np.float32)
        return cls(rows, cells, codes, order, bounds, spare, signs)


@subkernel
def draw(sample: Sample, derivatives: Derivatives, cutoff: float, key: int) -> None:
    """Keep each row with probability min(1, importance / cutoff), and reweight it to match."""
    importances, capacity = derivatives.importances, len(sample.cells)
    sign_key, row_key = mix(key, np.int64(1)), mix(key, np.int64(2))
    for j in range(len(sample.signs)):
        sample.signs[j] = 1 if uniform(sign_key, j) < 0.5 else -1
    size = 0
    for row in range(len(importances)):
        sample.rows[np.uint64(size)] = row
        size = min(size + (importances[row] > cutoff * uniform(row_key, row)), capacity)
    for member in range(size):
        row, soon = sample.rows[member], sample.rows[np.uint64(min(member + LOOK_AHEAD, size - 1))]
        simd.prefetch(derivatives.gradients, (soon, 0))
        simd.prefetch(derivatives.curvatures, (soon, 0))
        weight = max(cutoff / importances[row], 1.0)
        cell = make_cell(derivatives.gradients, derivatives.curvatures, row, sample.signs, weight)
        simd.store(sample.cells, (member, 0), cell)
        sample.order[member] = member
    sample.bounds[0, 0], sample.bounds[0, 1] = 0, size


@subkernel
def gather_codes(sample: Sample, codes: np.ndarray, sources: np.ndarray) -> None:
    """Copy the members' codes in the columns `sources` to `sample.codes`, which fits the cache."""
    size = sample.bounds[0, 1]
    for member in range(size):
        simd.prefetch(codes, (sample.rows[np.uint64(min(member + LOOK_AHEAD, size - 1))], 0))
        row, copy = codes[sample.rows[member]], sample.codes[member]
        for column in range(len(sources)):
            copy[column] = row[sources[column]]
        sample.rows[member] = member


@subkernel
def fill_histograms(
    histograms: np.ndarray,
    offsets: np.ndarray,
    sample: Sample,
    leaf: int,
    candidates: np.ndarray,
    n_codes: np.ndarray,
) -> None:
    """Add a leaf's cells to a histogram for each candidate; `offsets` is room for their starts."""
    members = sample.order[sample.bounds[leaf, 0] : sample.bounds[leaf, 1]]
    n_cells = 0
    for slot in range(len(candidates)):
        offsets[slot] = n_cells
        n_cells += n_codes[candidates[slot]]
    for k in range(len(members)):
        soon = members[np.uint64(min(k + LOOK_AHEAD, len(members) - 1))]
        simd.prefetch(sample.cells, (soon, 0))
        simd.prefetch(sample.codes, (soon, 0))
        row, cell = sample.codes[members[k]], simd.load(sample.cells, (members[k], 0))
        for slot in range(len(candidates)):
            place = offsets[slot] + row[candidates[slot]], 0
            simd.store(histograms, place, simd.load(histograms, place) + cell)


@subkernel
def divide(sample: Sample, codes: np.ndarray, growth: Growth, s: int) -> None:
    """Hand the members that node `s` moves to leaf `s`. Both leaves keep their rows in order."""
    node = growth.nodes[s]
    feature, rule, threshold = np.uint32(node.feature), node.rule, node.threshold
    start, stop = sample.bounds[node.parent, 0], sample.bounds[node.parent, 1]
    members, moved, words = sample.order[start:stop], sample.spare[start:stop], growth.sets[s]
    n_moved = 0
    for k in range(len(members)):
        member = members[k]
        code = codes[sample.rows[member], feature]
        moves = in_set(words, code) if rule == IN_SET else is_moved(rule, threshold, code)
        members[np.uint64(k - n_moved)] = moved[np.uint64(n_moved)] = member
        n_moved += moves
    for k in range(n_moved):
        members[np.uint64(len(members) - n_moved + k)] = moved[k]
    sample.bounds[node.parent, 1] = sample.bounds[s, 0] = stop - n_moved
    sample.bounds[s, 1] = stop
