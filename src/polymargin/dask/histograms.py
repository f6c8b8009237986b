"""A wave's histograms on their way from the workers to the client, and the search in their sum.

Workers fill them as one machine does, and leave the empty bins behind. Two steps of one machine
would each cost another round trip, and are left out: narrowing a leaf's ranges to its own rows,
and sharpening a threshold.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.binned import Pool
from polymargin.boosting.frontier import Frontier, Rules, plant, split_best_leaves
from polymargin.boosting.growing import Job, Workspace
from polymargin.boosting.histograms import Histograms, clear, fill_histograms, lay_grids
from polymargin.boosting.sketching import COUNT
from polymargin.boosting.splitting import Scratch, find_candidate
from polymargin.runtime import simd
from polymargin.runtime.jit import lean_kernel


class Parcel(NamedTuple):
    """Leaf k has the `sums` from `starts[k]` to `starts[k + 1]`, for those `places`."""

    starts: np.ndarray
    places: np.ndarray
    sums: np.ndarray

    @classmethod
    def allocate(cls, workspace: Workspace, histograms: Histograms) -> Self:
        """Make room for any wave of a tree."""
        max_leaves, n_rows = len(workspace.tree.leaves), len(workspace.sample.sketches)
        size = min(max_leaves * len(histograms.sums), n_rows * (len(histograms.grids) + 1))
        sums = np.empty((size, simd.WIDTH), np.float32)
        return cls(np.zeros(max_leaves + 1, np.int64), np.empty(size, np.uint32), sums)

    def trimmed(self, n_leaves: int) -> "Parcel":
        """Return the part that is in use."""
        size = self.starts[n_leaves]
        return Parcel(self.starts[: n_leaves + 1], self.places[:size], self.sums[:size])

    @classmethod
    def joined(cls, parcels: Sequence["Parcel"]) -> Self:
        """Join the workers' parcels, with one row of `starts` for each."""
        starts, places, sums = zip(*parcels, strict=True)
        offsets = np.cumsum([0, *map(len, places[:-1])])
        return cls(np.add(starts, offsets[:, None]), np.concatenate(places), np.concatenate(sums))


@lean_kernel
def pack(job: Job, workspace: Workspace, histograms: Histograms, parcel: Parcel) -> None:
    """Sum a worker's rows in each new leaf into the parcel."""
    (tree, sample), pool, sums, count = workspace, job.pool, histograms.sums, 0
    for leaf in range(tree.size[0]):
        if tree.leaves[leaf].is_new and sample.bounds[leaf, 1] > sample.bounds[leaf, 0]:
            grids = histograms.grids[: lay_grids(histograms, tree, leaf, pool, job.rules)]
            fill_histograms(sums, grids, tree.searched, pool, job.by_row, sample, leaf)
            for place in range(grids[len(grids) - 1].stop):
                if sums[place, COUNT] > 0:
                    simd.store(parcel.sums, (count, 0), simd.load(sums, (place, 0)))
                    parcel.places[count] = place
                    count += 1
        parcel.starts[leaf + 1] = count


@lean_kernel
def search(parcels: Parcel, tree: Frontier, scratch: Scratch, pool: Pool, rules: Rules) -> None:
    """Find each new leaf's candidate in the sum of the workers' joined parcels."""
    sums = scratch.histograms.sums
    for leaf in range(tree.size[0]):
        if tree.leaves[leaf].is_new:
            n_grids = lay_grids(scratch.histograms, tree, leaf, pool, rules)
            clear(sums, scratch.histograms.grids[:n_grids])
            for starts in parcels.starts:
                for k in range(starts[leaf], starts[leaf + 1]):
                    place = parcels.places[k], 0
                    simd.store(
                        sums, place, simd.load(sums, place) + simd.load(parcels.sums, (k, 0))
                    )
            find_candidate(scratch.histograms, scratch.ranking, n_grids, tree, leaf, pool, rules)


# The client has no rows, and takes only these steps of growth.
plant_tree, split_leaves = (lean_kernel(step.py_func) for step in (plant, split_best_leaves))
