"""The booster's rows on a cluster: one `Shard` on each worker, and sums on the client.

The client and every worker keep a copy of each growing tree. In one round trip, the workers split
on the last candidates and return the new leaves' histograms, for all trees of the round.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize

from polymargin.boosting.forest import Forest
from polymargin.boosting.frontier import Frontier, finished_trees
from polymargin.boosting.growing import Job, Workspace, split_wave, start_tree
from polymargin.boosting.quantiles import Summary
from polymargin.boosting.rows import HeldOut, Rows, WeightTotals
from polymargin.boosting.shard import Plan, Round, Shard
from polymargin.boosting.splitting import Scratch
from polymargin.boosting.trees import Trees
from polymargin.dask.histograms import Parcel, pack, plant_tree, search, split_leaves
from polymargin.dask.partitions import Block
from polymargin.dask.team import Team
from polymargin.losses import Loss
from polymargin.runtime.threads import run_tasks
from polymargin.stacking.fitting import trial_factor
from polymargin.stacking.stage import FirstStage, TreeInputs
from polymargin.validation import Splitter
from polymargin.validation.copies import row_keys

_MOST_HELD_OUT_SCORES = 2**22  # that one worker sends to the client
_PROBED_KEYS = 2048

Candidates = list[bytes]  # see `_candidate_arrays`; as arrays they pickle slowly


class Described(NamedTuple):
    """A partition, without its features."""

    token: str
    worker: int
    start: int  # of its rows among the worker's
    n_values: int
    y: np.ndarray
    keys: np.ndarray
    units: Any


class Worker:
    """What a worker keeps between calls: its rows, then their shard, and the round in hand."""

    def __init__(
        self,
        number: int,
        training: list[Block],
        validation: list[Block],
        n_classes: int,
        threads: int,
    ) -> None:
        X, y, weights, _ = Block.stack([*training, *validation])
        bounds = np.cumsum([0, *(len(block.y) for block in training + validation)])
        self._number, self._units = number, [block.units for block in training]
        self._partitions = list(map(slice, bounds[:-1], bounds[1:]))
        self._n_training = bounds[len(training)]
        held_out = np.arange(self._n_training, len(y))
        self.rows = Rows(X, y, weights, n_classes, held_out, False, None, threads)
        self._parcels: list[Parcel] = []

    def tokens(self) -> list[str]:
        """Return a hash of each partition."""
        rows = self.rows
        parts = zip_longest(self._partitions, self._units)
        return [tokenize(rows.X[p], rows.y[p], rows.weights[p], units) for p, units in parts]

    def lowest_keys(self) -> np.ndarray:
        """Return the lowest hashes of the training rows."""
        return np.sort(row_keys(self.rows.X)[: self._n_training])[:_PROBED_KEYS]

    def describe(self) -> list[Described]:
        """Describe each partition of training rows."""
        X, y, keys = self.rows.X, self.rows.y, row_keys(self.rows.X)
        return [
            Described(token, self._number, p.start, X[p].size, y[p], keys[p], units)
            for p, units, token in zip(self._partitions, self._units, self.tokens(), strict=False)
        ]

    def take(self, places: dict[int, np.ndarray]) -> tuple[int, Block]:
        """Return this worker's number, and the rows that are asked of it."""
        rows, own = self.rows, places[self._number]
        return self._number, Block(rows.X[own], rows.y[own], rows.weights[own])

    def hold_out_rows(self, places: dict[int, np.ndarray]) -> None:
        """Hold out the rows that the client chose."""
        own = np.sort(places[self._number])
        self.rows = replace(self.rows, held_out=own, trains_on_held_out=True)

    def enter_stage(
        self, stage: FirstStage, places: dict[int, np.ndarray], known: dict[int, TreeInputs]
    ) -> None:
        """Replace the features by the stage's. The rows at `places` get theirs from the client."""
        X, offsets = stage.transform(self.rows.X)
        own, inputs = places[self._number], known[self._number]
        X[own] = inputs.X
        if offsets is not None:
            offsets[own] = inputs.offsets
        self.rows = replace(self.rows, X=X, offsets=offsets)

    def trial_factor(self, trial: Forest, forest: Forest) -> float:
        """See `stacking.fitting`."""
        rows = self.rows
        return trial_factor(trial, forest, TreeInputs(rows.X, rows.offsets), rows.held_out)

    def hold_out(self, share: float, seed: int) -> None:
        """Choose by partition, so that a fit that resumes on other workers holds out the same."""
        X, y = self.rows.X, self.rows.y
        parts = [p.start + Splitter.of(X[p], y[p]).hold_out(share, seed) for p in self._partitions]
        self.rows = replace(self.rows, held_out=np.concatenate(parts), trains_on_held_out=True)

    def totals(self) -> WeightTotals:
        """See `Rows`."""
        return self.rows.totals()

    def summarise(self, seed: int, n_rows: int) -> Summary:
        """Describe this worker's part of `n_rows`, with counts that stand for its weight."""
        totals = self.totals()
        summary = self.rows.summarise(seed, totals.n_rows / n_rows)
        return summary.thinned((totals.training + totals.joining).sum())

    def make_shard(self, plan: Plan) -> None:
        """Bin the rows."""
        self._shard = Shard(self.rows, plan)

    def on_shard(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the shard."""
        return method(self._shard, *arguments)

    def score_held_out(self, forest: Forest) -> HeldOut:
        """See `Rows`. Of very many rows, an even sample is enough."""
        stride = len(self.rows.held_out) * forest.n_classes // _MOST_HELD_OUT_SCORES + 1
        return replace(self.rows, held_out=self.rows.held_out[::stride]).score_held_out(forest)

    def first_wave(self, round: Round) -> list[Parcel]:
        """Draw each tree's sample, and return the histograms of its root."""
        self._bins = self._shard.binned.select(round.pool)
        self._jobs = self._shard.jobs(round, self._bins)

        def start(job: Job, workspace: Workspace) -> None:
            start_tree(job, workspace)
            workspace.tree.leaves["n_rows"][0] = self._shard.plan.settings.max_samples

        return self._wave(start, list(range(len(round.keys))))

    def next_wave(self, candidates: dict[int, Candidates]) -> list[Parcel]:
        """Split the leaves of the trees that go on growing, and return the new histograms."""
        workspaces = self._shard.grower.workspaces(self._jobs)
        for t, contents in candidates.items():
            for array, content in zip(_candidate_arrays(workspaces[t].tree), contents, strict=True):
                array[:] = np.frombuffer(content, np.uint8)
        return self._wave(split_wave, list(candidates))

    def leaf_sums(self, trees: Trees) -> np.ndarray:
        """See `Scores`."""
        return self._shard.scores.leaf_sums(trees, self._bins.blocks)

    def _wave(self, step: Callable[[Job, Workspace], Any], growing: list[int]) -> list[Parcel]:
        jobs, grower = self._jobs, self._shard.grower
        workspaces, scratches = grower.workspaces(jobs), grower.scratches(len(jobs), jobs[0].pool)
        for t in range(len(self._parcels), len(jobs)):
            self._parcels.append(Parcel.allocate(workspaces[t], scratches[t].histograms))

        def fill(t: int) -> Parcel:
            step(jobs[t], workspaces[t])
            pack(jobs[t], workspaces[t], scratches[t].histograms, self._parcels[t])
            return self._parcels[t].trimmed(workspaces[t].tree.size[0])

        return run_tasks(fill, growing, self.rows.threads)


class ClusterRows:
    """The `Rows` of a team's workers, taken together."""

    def __init__(self, team: Team, offsets: np.ndarray | None = None) -> None:
        self.team, self.offsets = team, offsets  # of some rows, to show that all have them

    def totals(self) -> WeightTotals:
        return WeightTotals._make(map(sum, zip(*self.team.call(Worker.totals), strict=True)))

    def summarise(self, seed: int) -> Summary:
        return Summary.merged(self.team.call(Worker.summarise, seed, self.totals().n_rows))


class ClusterShards:
    """The sum of the workers' shards. `Shard` documents the methods."""

    def __init__(self, rows: ClusterRows, plan: Plan) -> None:
        self._team, self._plan = rows.team, plan
        self._scratch = Scratch.allocate(plan.bins, sum(plan.settings.pool_sizes))
        self._team.defer(Worker.make_shard, plan)

    def train_on_held_out(self) -> None:
        self._team.defer(Worker.on_shard, Shard.train_on_held_out)

    def restart(self, start: Forest | np.ndarray) -> None:
        self._team.defer(Worker.on_shard, Shard.restart, start)

    def update(self, loss: Loss, step: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        self._team.defer(Worker.on_shard, Shard.update, loss, step)

    def held_out_losses(self, loss: Loss, factors: np.ndarray) -> np.ndarray:
        return self._team.total(Worker.on_shard, Shard.held_out_losses, loss, factors)

    def score_held_out(self, forest: Forest) -> HeldOut:
        """Each worker numbers its own rows, so `rows` means nothing to the client."""
        parts = self._team.call(Worker.score_held_out, forest)
        return HeldOut._make(map(np.concatenate, zip(*parts, strict=True)))

    def screen(self, dense: bool, key: int) -> np.ndarray:
        return self._team.total(Worker.on_shard, Shard.screen, dense, key)

    def grow(self, round: Round) -> tuple[Trees, np.ndarray]:
        (pool, rules, keys), bins = round, self._plan.bins
        frontiers = [Frontier.allocate(rules.max_leaves, pool, bins) for _ in keys]
        for tree, key in zip(frontiers, keys, strict=True):
            plant_tree(tree, key, self._plan.settings.max_samples, pool)
        growing, replies = list(range(len(keys))), self._team.call(Worker.first_wave, round)
        while True:
            candidates = {}
            for t, *parcels in zip(growing, *replies, strict=True):
                search(Parcel.joined(parcels), frontiers[t], self._scratch, pool, rules)
                found = [array.tobytes() for array in _candidate_arrays(frontiers[t])]
                if split_leaves(frontiers[t], rules):
                    candidates[t] = found
            if not candidates:
                trees = finished_trees(frontiers)
                return trees, self._team.total(Worker.leaf_sums, trees)
            growing, replies = list(candidates), self._team.call(Worker.next_wave, candidates)


def _candidate_arrays(tree: Frontier) -> list[np.ndarray]:
    """Return the memory that a search writes to, which the workers need in order to split alike."""
    arrays = tree.leaves, tree.candidates, tree.candidate_sets
    return [array[: tree.size[0]].ravel().view(np.uint8) for array in arrays]
