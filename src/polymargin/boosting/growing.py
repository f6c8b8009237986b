"""The growth loop: sample the rows, then search the new leaves and split the best, in turn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymargin.boosting.binned import Pool
from polymargin.boosting.binning import MISSING, Bins
from polymargin.boosting.frontier import (
    Frontier,
    Rules,
    bin_range,
    finished_trees,
    plant,
    split_best_leaves,
)
from polymargin.boosting.gradients import Derivatives
from polymargin.boosting.histograms import (
    WHOLE,
    fill_histograms,
    lay_grid,
    lay_grids,
    narrow_ranges,
)
from polymargin.boosting.sampling import Sample, draw_sample, partition
from polymargin.boosting.sketching import gain_by_chance
from polymargin.boosting.splitting import Scratch, find_candidate, sharpen_candidate
from polymargin.boosting.trees import IN_SET, Trees
from polymargin.runtime.jit import lean_kernel, subkernel
from polymargin.runtime.threads import run_tasks

_WORTH_A_THREAD = 8_000  # histogram updates at a tree's root


class Job(NamedTuple):
    """One tree to grow. `cutoff` is for `draw_sample`, and `key` decides all draws."""

    pool: Pool
    by_row: np.ndarray
    derivatives: Derivatives
    cutoff: float
    key: int
    rules: Rules


class Workspace(NamedTuple):
    """Room for one tree."""

    tree: Frontier
    sample: Sample


class Grower:
    """Grows trees side by side, on up to `capacity` rows each, and keeps their memory for reuse.

    All its jobs must be alike in shape.
    """

    def __init__(self, bins: Bins, capacity: int, max_leaves: int) -> None:
        self._bins, self._capacity, self._max_leaves = bins, capacity, max_leaves
        self._workspaces: list[Workspace] = []
        self._scratches: list[Scratch] = []

    def workspaces(self, jobs: Sequence[Job]) -> list[Workspace]:
        """Return room for each job."""
        for job in jobs[len(self._workspaces) :]:
            n_classes, max_leaves = job.derivatives.gradients.shape[1], self._max_leaves
            tree = Frontier.allocate(max_leaves, job.pool, self._bins)
            sample = Sample.allocate(self._capacity, n_classes, max_leaves)
            self._workspaces.append(Workspace(tree, sample))
        return self._workspaces[: len(jobs)]

    def scratches(self, count: int, pool: Pool) -> list[Scratch]:
        """Return room for so many searches at once."""
        while len(self._scratches) < count:
            self._scratches.append(Scratch.allocate(self._bins, len(pool.features)))
        return self._scratches[:count]

    def grow(self, jobs: Sequence[Job], threads: int) -> Trees:
        """Grow one tree for each job. The trees do not depend on the number of threads."""
        workspaces, pool = self.workspaces(jobs), jobs[0].pool
        root_updates = self._capacity * (pool.rates.sum() + pool.sparse_rates.sum() / 10)
        scratches = self.scratches(len(jobs), pool)
        run_tasks(
            lambda t: _grow_tree(jobs[t], workspaces[t], scratches[t]),
            range(len(jobs)),
            threads if root_updates > _WORTH_A_THREAD else 1,
        )
        return finished_trees([tree for tree, _ in workspaces])


@lean_kernel
def _grow_tree(job: Job, workspace: Workspace, scratch: Scratch) -> None:
    _start_tree(job, workspace)
    while True:
        _search_wave(job, workspace, scratch)
        if not _split_wave(job, workspace):
            return


@subkernel
def _start_tree(job: Job, workspace: Workspace) -> None:
    tree, sample = workspace
    draw_sample(sample, job.derivatives, job.cutoff, job.key)
    plant(tree, job.key, sample.bounds[0, 1], job.pool)


@subkernel
def _search_wave(job: Job, workspace: Workspace, scratch: Scratch) -> None:
    """Find the candidate of every new leaf."""
    (tree, sample), pool, rules, histograms = workspace, job.pool, job.rules, scratch.histograms
    for leaf in range(tree.size[0]):
        state = tree.leaves[leaf]
        if not state.is_new or state.n_rows < 2 * rules.min_samples_leaf:
            continue
        if state.n_rows <= rules.narrowed_rows:
            narrow_ranges(tree, leaf, sample, job.by_row)
        n_grids = lay_grids(histograms, tree, leaf, pool, rules)
        grids = histograms.grids[:n_grids]
        fill_histograms(histograms.sums, grids, tree.searched, pool, job.by_row, sample, leaf)
        find_candidate(histograms, scratch.ranking, n_grids, tree, leaf, pool, rules)

        # A candidate that is clearly no chance gets a second look, at all bins of its feature.
        candidate, chance = tree.candidates[leaf], gain_by_chance(histograms.sums, np.int64(WHOLE))
        if state.gain > rules.sharp_jump * rules.chance_level * chance and candidate.rule != IN_SET:
            feature = grids[0].feature = candidate.feature
            low, high = MISSING + 1, pool.n_bins[feature] - 1
            if feature < len(pool.rates):
                low, high = bin_range(tree, leaf, feature)
            if high - low > 1:
                lay_grid(grids[0], np.int64(WHOLE + 1), np.int64(WHOLE + 2), low, high, high, 0.0)
                none = tree.searched[:0]
                fill_histograms(histograms.sums, grids[:1], none, pool, job.by_row, sample, leaf)
                sharpen_candidate(histograms, tree, leaf, rules)


@subkernel
def _split_wave(job: Job, workspace: Workspace) -> bool:
    """Split the best leaves, and return whether the tree goes on growing."""
    tree, sample = workspace
    first_new = tree.size[0]
    if not split_best_leaves(tree, job.rules):
        return False
    for leaf in range(first_new, tree.size[0]):
        partition(sample, job.by_row, tree, leaf)
    return True


# A cluster takes these steps from Python, and searches in between. Only it compiles them.
start_tree, split_wave = (lean_kernel(step.py_func) for step in (_start_tree, _split_wave))
