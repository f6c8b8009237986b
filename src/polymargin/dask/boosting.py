"""The booster's rows on a cluster: one `Shard` on each worker, and sums on the client.

The client and every worker keep a copy of each growing tree. In one round trip, the workers accept
the last offers and return the new leaves' histograms, for all trees of the round.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from dask.base import tokenize

from polymargin.boosting.codes import count_filled
from polymargin.boosting.forest import Forest
from polymargin.boosting.grower import advance_tree, start_tree
from polymargin.boosting.growth import Columns, Growth, Rules, harvest
from polymargin.boosting.settings import Shape
from polymargin.boosting.shard import Plan, Round, Shard, choose_held_out
from polymargin.boosting.splitting import Scratch
from polymargin.boosting.summary import Summary
from polymargin.boosting.trees import Trees
from polymargin.dask.histograms import (
    Merging,
    Packer,
    Parcel,
    pack,
    plant_tree,
    search,
    split_leaves,
)
from polymargin.dask.partitions import Block
from polymargin.dask.team import Team
from polymargin.losses import Loss
from polymargin.runtime.threads import run_tasks

_MOST_QUANTILES = 1024  # of one column on one worker
_YOUNG_SHARE = 1 / 16  # of the leaves that a tree may have

Offers = tuple[bytes, bytes]  # a tree's `offers` and `offer_sets`; as arrays they pickle slowly


class WorkerShard(Shard):
    """A worker's partitions, with those for validation held out below them."""

    def __init__(
        self, training: list[Block], validation: list[Block], n_classes: int, threads: int
    ) -> None:
        super().__init__(*Block.stack([*training, *validation]), n_classes, threads)
        self._bounds = np.cumsum([0, *(len(block.y) for block in training + validation)])
        self._n_training = self._bounds[len(training)]
        self._n_filled = sum(count_filled(block.X) for block in training)
        self.hold_out(np.arange(self._n_training, len(self.y)))
        self._packers: list[Packer] = []

    def n_filled(self) -> int:
        """Count the training rows' filled cells."""
        return self._n_filled

    def tokens(self) -> list[str]:
        """Return a hash of each partition."""
        return [tokenize(self.X[p], self.y[p], self._all_weights[p]) for p in self._partitions()]

    def hold_out_share(self, share: float, seed: int) -> None:
        """Choose by partition, so that a fit that resumes on other workers holds out the same."""
        rows = [p.start + choose_held_out(self.y[p], share, seed) for p in self._partitions()]
        self.hold_out(np.concatenate(rows))

    def quantiles(self, shape: Shape, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a thinned summary as columns, values and the weights that they stand for."""
        starts, values, counts, n_rows = self.summarise(shape, seed)
        lengths = np.diff(starts)
        columns = np.repeat(np.arange(len(lengths)), lengths)
        ranks, strides = np.arange(len(values)) - starts[columns], lengths // _MOST_QUANTILES + 1
        kept = np.flatnonzero((ranks % strides[columns] == 0) | (ranks == lengths[columns] - 1))
        weights = np.add.reduceat(counts, kept) * (self.class_totals().sum() / n_rows)
        return columns[kept], values[kept], weights

    def first_wave(self, round: Round) -> list[Parcel]:
        """Draw each tree's sample, and return the histograms of its root."""
        self._trees = self.grower.assign(self.jobs(round))
        self._merging = Merging.of(self._plan, round.pool)
        for _, growth, sample in self._trees[len(self._packers) :]:
            self._packers.append(Packer.allocate(self._plan.bins.n_codes, growth, sample))
        return self._wave(start_tree, list(range(len(self._trees))))

    def next_wave(self, offers: dict[int, Offers]) -> list[Parcel]:
        """Split the leaves of the trees that go on growing, and return the new histograms."""
        for tree, (nodes, sets) in offers.items():
            growth = self._trees[tree][1]
            growth.offers.view(np.uint8)[: len(nodes)] = np.frombuffer(nodes, np.uint8)
            growth.offer_sets.ravel().view(np.uint8)[: len(sets)] = np.frombuffer(sets, np.uint8)
        return self._wave(advance_tree, list(offers))

    def _wave(self, step: Callable[..., Any], trees: list[int]) -> list[Parcel]:
        def fill(tree: int) -> Parcel:
            (job, growth, sample), packer = self._trees[tree], self._packers[tree]
            step(job._replace(rules=_wave_rules(job.rules, growth)), growth, sample)
            pack(job, growth, sample, self._merging, packer)
            starts, places, cells = packer.parcel
            size = growth.size[0]
            return Parcel(starts[: size + 1], places[: starts[size]], cells[: starts[size]])

        return run_tasks(fill, trees, self.threads)

    def _partitions(self) -> list[slice]:
        return list(map(slice, self._bounds[:-1], self._bounds[1:]))


class ClusterRows:
    """The sum of a team's `WorkerShard`s. `Shard` documents the methods."""

    def __init__(self, team: Team) -> None:
        self.team = team

    def hold_out_share(self, share: float, seed: int) -> None:
        self.team.defer(WorkerShard.hold_out_share, share, seed)

    def class_totals(self) -> np.ndarray:
        return self.team.total(Shard.class_totals)

    def held_out_totals(self) -> np.ndarray:
        return self.team.total(Shard.held_out_totals)

    def summarise(self, shape: Shape, seed: int) -> Summary:
        parts = self.team.call(WorkerShard.quantiles, shape, seed)
        columns, values, weights = map(np.concatenate, zip(*parts, strict=True))
        total = self.class_totals().sum()
        return Summary.of_entries(columns, values, weights, shape.n_features, total)

    def prepare(self, plan: Plan) -> None:
        self._plan = plan
        self._scratch = Scratch.allocate(plan.bins.n_codes, plan.settings.max_features)
        self.team.defer(Shard.prepare, plan)

    def restart(self, start: Forest | np.ndarray) -> None:
        self.team.defer(Shard.restart, start)

    def update(self, values: np.ndarray | None, loss: Loss) -> None:
        self.team.defer(Shard.update, values, loss)

    def column_cells(self, seed: int) -> np.ndarray:
        return self.team.total(Shard.column_cells, seed)

    def grow(self, round: Round) -> Trees:
        bins, rules = self._plan.bins, round.rules
        columns, merging = Columns.of(bins, round.pool), Merging.of(self._plan, round.pool)
        growths = [Growth.allocate(rules, len(round.pool), bins.set_words) for _ in round.keys]
        for growth, key in zip(growths, round.keys, strict=True):
            plant_tree(growth, key)
        growing = list(range(len(growths)))
        replies = self.team.call(WorkerShard.first_wave, round)
        while True:
            offers = {}
            for tree, *parcels in zip(growing, *replies, strict=True):
                growth = growths[tree]
                search(_joined(parcels), growth, self._scratch, columns, merging, rules)
                size = growth.size[0]
                made = growth.offers[:size].tobytes(), growth.offer_sets[:size].tobytes()
                if split_leaves(growth, _wave_rules(rules, growth)):
                    offers[tree] = made
            if not offers:
                return harvest(growths)
            growing, replies = list(offers), self.team.call(WorkerShard.next_wave, offers)

    def leaf_sums(self, trees: Trees) -> np.ndarray:
        return self.team.total(Shard.leaf_sums, trees)

    def held_out_losses(self, loss: Loss, scales: np.ndarray) -> np.ndarray:
        return self.team.total(Shard.held_out_losses, loss, scales)


def _wave_rules(rules: Rules, growth: Growth) -> Rules:
    """Split every leaf of a young tree at once: nearly all would be, and a wave is a round trip."""
    is_young = growth.size[0] < _YOUNG_SHARE * rules.max_leaves
    return rules._replace(wave_share=1.0) if is_young else rules


def _joined(parcels: list[Parcel]) -> Parcel:
    starts, places, cells = zip(*parcels, strict=True)
    offsets = np.cumsum([0, *map(len, places[:-1])])
    return Parcel(np.add(starts, offsets[:, None]), np.concatenate(places), np.concatenate(cells))
