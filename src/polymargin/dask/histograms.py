"""A wave's histograms, made small enough to travel, and the search in their sum.

Three things shrink them. Adjacent codes of a column of numbers are merged into a few cells, across
the range that the leaf's ancestors leave it and at a random phase. Empty cells stay behind. The
others keep the upper half of each float32. All this touches only the choice of splits: leaf values
come from exact sums.
"""

from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.binning import MISSING
from polymargin.boosting.cells import COUNT
from polymargin.boosting.entries import fill_from_entries
from polymargin.boosting.grower import Job
from polymargin.boosting.growth import Columns, Growth, Rules, plant, split_best_leaves
from polymargin.boosting.randomness import uniform
from polymargin.boosting.sample import LOOK_AHEAD, Sample
from polymargin.boosting.shard import Plan
from polymargin.boosting.splitting import Scratch, make_offer
from polymargin.runtime import simd
from polymargin.runtime.jit import kernel, lean_kernel, subkernel

_NEVER_MERGED = 17  # codes, the missing one included

# A leaf has only the codes low..high. Cell k > 0 merges `width` of them, and ends before the code
# origin + k x width.
_GRID = np.dtype([(name, "<i8") for name in ("low", "high", "origin", "width", "n_cells")])


class Merging(NamedTuple):
    """Which columns have their codes merged, and into how many cells.

    The leaves of a tree share `cells_per_tree` for each candidate, within limits for one leaf.
    """

    applies: np.ndarray
    cells_per_tree: int = 128
    fewest_cells: int = 3
    most_cells: int = 32

    @classmethod
    def of(cls, plan: Plan, pool: np.ndarray) -> Self:
        """Describe the columns of a round's pool."""
        n_codes, is_categorical = Columns.of(plan.bins, pool)
        return cls((n_codes > _NEVER_MERGED) & ~is_categorical & (not plan.shape.is_mostly_zero))


class Parcel(NamedTuple):
    """Leaf k has the cells `starts[k] : starts[k + 1]`, for these `places` in its histograms."""

    starts: np.ndarray
    places: np.ndarray
    cells: np.ndarray

    @classmethod
    def allocate(cls, max_leaves: int, n_cells: int) -> Self:
        """Make room for one tree's wave."""
        cells = np.empty((n_cells, simd.WIDTH), np.uint16)
        return cls(np.zeros(max_leaves + 1, np.int64), np.empty(n_cells, np.uint32), cells)


@subkernel
def _lay_grids(
    grids: np.ndarray, growth: Growth, leaf: int, n_codes: np.ndarray, merging: Merging
) -> None:
    """Write a grid for each of the leaf's candidates; every machine finds the same."""
    candidates, ancestor = growth.candidates[leaf], leaf
    for slot, feature in enumerate(candidates):
        grids[slot].low, grids[slot].high = MISSING + 1, n_codes[feature] - 1
    for s in range(growth.size[0] - 1, 0, -1):
        node = growth.nodes[s]
        if ancestor != s and ancestor != node.parent:
            continue
        for slot, feature in enumerate(candidates):
            if feature == node.feature and merging.applies[feature] and node.threshold != MISSING:
                if ancestor == s:
                    grids[slot].low = max(grids[slot].low, node.threshold + 1)
                else:
                    grids[slot].high = min(grids[slot].high, node.threshold)
        ancestor = node.parent
    share = merging.cells_per_tree // growth.size[0]
    n_wanted = min(max(share, merging.fewest_cells), merging.most_cells)
    for slot, feature in enumerate(candidates):
        grid = grids[slot]
        grid.width = (grid.high - grid.low) // n_wanted + 1 if merging.applies[feature] else 1
        grid.origin = grid.low - int(uniform(growth.leaves[leaf].key, ~slot) * grid.width)
        grid.n_cells = (grid.high - grid.origin) // grid.width + 2


@subkernel
def _map_codes(grids: np.ndarray, cell_of: np.ndarray) -> None:
    """Write each candidate's cell for each of its codes. The histograms lie end to end."""
    start = 0
    for slot, grid in enumerate(grids):
        cell_of[slot, MISSING] = start
        for k in range(1, grid.n_cells):
            stop = grid.origin + k * grid.width
            for code in range(
                np.uint64(max(stop - grid.width, 1)), np.uint64(min(stop, grid.high + 1))
            ):
                cell_of[slot, code] = start + k
        start += grid.n_cells


@subkernel
def _fill_merged(
    histograms: np.ndarray, cell_of: np.ndarray, sample: Sample, leaf: int, candidates: np.ndarray
) -> None:
    """Do what `fill_histograms` does, through a map from codes to cells."""
    members = sample.order[sample.bounds[leaf, 0] : sample.bounds[leaf, 1]]
    for k in range(len(members)):
        soon = members[np.uint64(min(k + LOOK_AHEAD, len(members) - 1))]
        simd.prefetch(sample.cells, (soon, 0))
        simd.prefetch(sample.codes, (soon, 0))
        row, cell = sample.codes[members[k]], simd.load(sample.cells, (members[k], 0))
        for slot in range(len(candidates)):
            place = cell_of[slot, row[candidates[slot]]], 0
            simd.store(histograms, place, simd.load(histograms, place) + cell)


class Packer(NamedTuple):
    """A worker's room for one tree. Its histograms are all zero between uses."""

    histograms: np.ndarray
    bits: np.ndarray  # the same memory
    grids: np.ndarray
    cell_of: np.ndarray
    parcel: Parcel

    @classmethod
    def allocate(cls, n_codes: np.ndarray, growth: Growth, sample: Sample) -> Self:
        """Make room for a tree on any of the columns that have `n_codes`."""
        max_leaves, n_candidates = growth.candidates.shape
        histograms = Scratch.allocate(n_codes, n_candidates).histograms
        n_cells = min(max_leaves * len(histograms), len(sample.cells) * n_candidates)
        return cls(
            histograms,
            histograms.view(np.uint32),
            np.empty(n_candidates, _GRID),
            np.empty((n_candidates, n_codes.max()), np.uint32),
            Parcel.allocate(max_leaves, n_cells),
        )


@lean_kernel
def pack(job: Job, growth: Growth, sample: Sample, merging: Merging, packer: Packer) -> None:
    """Sum a worker's rows in each new leaf into the parcel."""
    histograms, bits, grids, cell_of, parcel = packer
    count = 0
    for leaf in range(growth.size[0]):
        if growth.leaves[leaf].is_new and sample.bounds[leaf, 1] > sample.bounds[leaf, 0]:
            _lay_grids(grids, growth, leaf, job.table.columns.n_codes, merging)
            if len(job.table.entries.starts):
                fill_from_entries(histograms, job.table.entries, sample, leaf)
            else:
                _map_codes(grids, cell_of)
                _fill_merged(histograms, cell_of, sample, leaf, growth.candidates[leaf])
            n_cells = 0
            for grid in grids:
                n_cells += grid.n_cells
            for place in range(n_cells):
                if histograms[place, COUNT] > 0:
                    for lane in range(simd.WIDTH):
                        parcel.cells[count, lane] = (bits[place, lane] + 0x8000) >> 16
                    parcel.places[count] = place
                    count += 1
                    simd.store(histograms, (place, 0), simd.filled(histograms, 0))
        parcel.starts[leaf + 1] = count


@kernel
def search(
    parcels: Parcel,
    growth: Growth,
    scratch: Scratch,
    columns: Columns,
    merging: Merging,
    rules: Rules,
) -> None:
    """Make each new leaf's offer from all workers' parcels, with one row of `starts` each."""
    merged = Columns(columns.n_codes.copy(), columns.is_categorical)
    grids = np.empty(growth.candidates.shape[1], _GRID)
    histograms, bits = scratch.histograms, np.empty(scratch.histograms.size, np.uint32)
    halves = parcels.cells.ravel()
    for leaf in range(growth.size[0]):
        if not growth.leaves[leaf].is_new:
            continue
        for starts in parcels.starts:
            first, stop = starts[leaf], starts[leaf + 1]
            own = halves[first * simd.WIDTH : stop * simd.WIDTH]
            for i in range(len(own)):
                bits[i] = own[i] << 16
            cells = bits.view(np.float32)
            for i, place in enumerate(parcels.places[first:stop]):
                cell = simd.load(cells, (i * simd.WIDTH,))
                simd.store(histograms, (place, 0), simd.load(histograms, (place, 0)) + cell)
        _lay_grids(grids, growth, leaf, columns.n_codes, merging)
        for slot, feature in enumerate(growth.candidates[leaf]):
            merged.n_codes[feature] = grids[slot].n_cells
        make_offer(scratch, growth, leaf, merged, rules)
        offer = growth.offers[leaf]
        for slot, feature in enumerate(growth.candidates[leaf]):
            if offer.gain > 0 and offer.feature == feature and offer.threshold != MISSING:
                offer.threshold = grids[slot].origin + offer.threshold * grids[slot].width - 1


# The client has no rows, and takes only these steps of growth.
plant_tree, split_leaves = (lean_kernel(step.py_func) for step in (plant, split_best_leaves))
