"""Growing a round's trees on the rows of one machine."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.binning import Bins
from polymargin.boosting.entries import NO_ENTRIES, Entries, fill_from_entries
from polymargin.boosting.growth import Columns, Growth, Rules, harvest, plant, split_best_leaves
from polymargin.boosting.sample import (
    Derivatives,
    Sample,
    divide,
    draw,
    fill_histograms,
    gather_codes,
)
from polymargin.boosting.splitting import Scratch, make_offer
from polymargin.boosting.trees import Trees
from polymargin.runtime.jit import lean_kernel, subkernel
from polymargin.runtime.threads import run_tasks

# Histogram updates at a tree's root from which threads pay: across trees, and within one tree.
_WORTH_A_THREAD, _WORTH_SHARING_A_TREE = 1_000, 500_000


class Table(NamedTuple):
    """The columns that a round's trees may split: column k is `codes[:, sources[k]]`.

    With `entries`, `sources` lists all columns of `codes`, and every leaf searches them all.
    """

    codes: np.ndarray
    sources: np.ndarray
    columns: Columns
    entries: Entries = NO_ENTRIES

    @classmethod
    def with_entries(cls, codes: np.ndarray, n_rows: int, columns: Columns) -> Self:
        """Describe all columns of `codes`."""
        sources = np.arange(codes.shape[1], dtype=np.uint32)
        return cls(codes, sources, columns, Entries.of(codes, n_rows, columns.n_codes))


class Job(NamedTuple):
    """One tree to grow. Rows less important than `cutoff` are sampled; `key` decides all draws."""

    table: Table
    derivatives: Derivatives
    cutoff: float
    key: int
    rules: Rules


class Grower:
    """Holds the workspaces of trees that grow side by side, on up to `capacity` rows each.

    Their nodes number the features as the `Table` does. All jobs must be alike in shape.
    """

    def __init__(self, bins: Bins, capacity: int) -> None:
        self._bins, self._capacity = bins, capacity
        self._workspaces: list[tuple[Growth, Sample]] = []
        self._scratches: list[Scratch] = []

    def assign(self, jobs: Sequence[Job]) -> list[tuple[Job, Growth, Sample]]:
        """Give each job a workspace."""
        for table, derivatives, _, _, rules in jobs[len(self._workspaces) :]:
            n_gathered = 0 if len(table.entries.starts) else len(table.sources)
            codes = np.empty((self._capacity, n_gathered), table.codes.dtype)
            sample = Sample.allocate(codes, derivatives.gradients.shape[1], rules.max_leaves)
            growth = Growth.allocate(rules, len(table.sources), self._bins.set_words)
            self._workspaces.append((growth, sample))
        return [(job, *workspace) for job, workspace in zip(jobs, self._workspaces, strict=False)]

    def grow(self, jobs: Sequence[Job], threads: int) -> Trees:
        """Grow one tree for each job. The trees do not depend on the number of threads."""
        trees, n_candidates = self.assign(jobs), jobs[0].rules.n_candidates
        root_updates = self._capacity * n_candidates
        n_shares = max(threads // len(jobs), 1) if root_updates > _WORTH_SHARING_A_TREE else 1
        while len(self._scratches) < len(jobs) * n_shares:
            self._scratches.append(Scratch.allocate(self._bins.n_codes, n_candidates))
        if n_shares > 1:
            self._grow_by_waves(trees, n_shares, threads)
        else:
            tasks = [
                (*tree, scratch) for tree, scratch in zip(trees, self._scratches, strict=False)
            ]
            run_tasks(
                lambda task: _grow_tree(*task),
                tasks,
                threads if root_updates > _WORTH_A_THREAD else 1,
            )
        return harvest([growth for _, growth, _ in trees])

    def _grow_by_waves(
        self, trees: list[tuple[Job, Growth, Sample]], n_shares: int, threads: int
    ) -> None:
        """Share each wave's leaves among threads, for machines with more cores than trees."""

        def search(task: int) -> None:
            search_leaves(
                *trees[task // n_shares], self._scratches[task], task % n_shares, n_shares
            )

        run_tasks(lambda tree: start_tree(*tree), trees, threads)
        while trees:
            run_tasks(search, range(len(trees) * n_shares), threads)
            goes_on = run_tasks(lambda tree: advance_tree(*tree), trees, threads)
            trees = [tree for tree, growing in zip(trees, goes_on, strict=True) if growing]


@subkernel
def _start(job: Job, growth: Growth, sample: Sample) -> None:
    draw(sample, job.derivatives, job.cutoff, job.key)
    if not len(job.table.entries.starts):
        gather_codes(sample, job.table.codes, job.table.sources)
    plant(growth, job.key)


@subkernel
def fill_leaf(
    histograms: np.ndarray, offsets: np.ndarray, job: Job, growth: Growth, sample: Sample, leaf: int
) -> None:
    """Fill the histograms of a leaf's candidates, which lie end to end."""
    if len(job.table.entries.starts):
        fill_from_entries(histograms, job.table.entries, sample, leaf)
    else:
        candidates, n_codes = growth.candidates[leaf], job.table.columns.n_codes
        fill_histograms(histograms, offsets, sample, leaf, candidates, n_codes)


@subkernel
def _search(
    job: Job, growth: Growth, sample: Sample, scratch: Scratch, share: int, n_shares: int
) -> None:
    """Find the offers of every `n_shares`-th new leaf."""
    turn = 0
    for leaf in range(growth.size[0]):
        n_members = sample.bounds[leaf, 1] - sample.bounds[leaf, 0]
        if growth.leaves[leaf].is_new and n_members >= 2 * job.rules.min_samples_leaf:
            if turn == share:
                fill_leaf(scratch.histograms, scratch.offsets, job, growth, sample, leaf)
                make_offer(scratch, growth, leaf, job.table.columns, job.rules)
            turn = turn + 1 if turn + 1 < n_shares else 0


@subkernel
def _advance(job: Job, growth: Growth, sample: Sample) -> bool:
    """Split a wave of leaves, and return whether the tree goes on growing."""
    first_node = growth.size[0]
    if not split_best_leaves(growth, job.rules):
        return False
    codes = job.table.codes if len(job.table.entries.starts) else sample.codes
    for node in range(first_node, growth.size[0]):
        divide(sample, codes, growth, node)
    return True


@lean_kernel
def _grow_tree(job: Job, growth: Growth, sample: Sample, scratch: Scratch) -> None:
    _start(job, growth, sample)
    while True:
        _search(job, growth, sample, scratch, np.int64(0), np.int64(1))
        if not _advance(job, growth, sample):
            return


# The same steps for callers in Python, compiled only if one of them needs it.
start_tree, search_leaves, advance_tree = (
    lean_kernel(step.py_func) for step in (_start, _search, _advance)
)
