"""Growing a round's trees on the rows of one machine."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymargin.boosting.binning import Bins
from polymargin.boosting.growth import Columns, Growth, Rules, harvest, plant, split_best_leaves
from polymargin.boosting.sample import Derivatives, Sample, divide, draw, fill_histograms
from polymargin.boosting.splitting import Scratch, make_offer
from polymargin.boosting.trees import Trees
from polymargin.runtime.jit import lean_kernel, subkernel
from polymargin.runtime.threads import run_tasks

# Histogram updates at a tree's root from which threads pay: across trees, and within one tree.
_WORTH_A_THREAD, _WORTH_SHARING_A_TREE = 1_000, 500_000


class Job(NamedTuple):
    """One tree to grow. Rows less important than `cutoff` are sampled; `key` decides all draws."""

    codes: np.ndarray
    columns: Columns
    pool: np.ndarray
    derivatives: Derivatives
    cutoff: float
    key: int
    rules: Rules


class Grower:
    """Holds the workspaces of up to `n_trees` trees, which grow side by side."""

    def __init__(
        self, bins: Bins, rules: Rules, n_trees: int, pool_size: int, capacity: int, n_outputs: int
    ) -> None:
        self.growths = [Growth.allocate(rules, pool_size, bins.set_words) for _ in range(n_trees)]
        self.samples = [
            Sample.allocate(capacity, n_outputs, rules.max_leaves) for _ in self.growths
        ]
        self._n_codes, self._n_candidates = bins.n_codes, min(rules.n_candidates, pool_size)
        self._root_updates = capacity * self._n_candidates
        self._scratches: list[Scratch] = []

    def grow(self, jobs: Sequence[Job], threads: int) -> Trees:
        """Grow one tree for each job. The trees do not depend on the number of threads."""
        n_shares = threads // len(jobs) if self._root_updates > _WORTH_SHARING_A_TREE else 1
        while len(self._scratches) < len(jobs) * max(n_shares, 1):
            self._scratches.append(Scratch.allocate(self._n_codes, self._n_candidates))
        trees = list(zip(jobs, self.growths, self.samples, strict=False))
        if n_shares > 1:
            self._grow_by_waves(trees, n_shares, threads)
        else:
            threads = threads if self._root_updates > _WORTH_A_THREAD else 1
            run_tasks(
                lambda t: _grow_tree(*trees[t], self._scratches[t]), range(len(jobs)), threads
            )
        return harvest(self.growths[: len(jobs)])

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
    plant(growth, job.pool, job.key)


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
                fill_histograms(
                    scratch.histograms,
                    scratch.offsets,
                    job.codes,
                    sample,
                    growth,
                    leaf,
                    job.columns,
                )
                make_offer(scratch, growth, leaf, job.columns, job.rules)
            turn = turn + 1 if turn + 1 < n_shares else 0


@subkernel
def _advance(job: Job, growth: Growth, sample: Sample) -> bool:
    """Split a wave of leaves, and return whether the tree goes on growing."""
    first_node = growth.size[0]
    if not split_best_leaves(growth, job.rules):
        return False
    for node in range(first_node, growth.size[0]):
        divide(sample, job.codes, growth, node)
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
