"""One machine's binned rows, as the boosting loop sees them.

What a shard returns can be added up across machines, which is all that a cluster does.
"""

from typing import NamedTuple

import numpy as np

from polymargin.boosting.binned import BinnedMatrix, FeatureKinds, Pool, PoolBins
from polymargin.boosting.binning import Bins
from polymargin.boosting.forest import Forest
from polymargin.boosting.frontier import Rules
from polymargin.boosting.growing import Grower, Job
from polymargin.boosting.rows import HeldOut, Rows
from polymargin.boosting.scores import Scores
from polymargin.boosting.screening import screen_dense, screen_sparse
from polymargin.boosting.settings import Settings, Shape
from polymargin.boosting.trees import Trees
from polymargin.losses import Loss


class Plan(NamedTuple):
    """What all shards of a fit agree on."""

    shape: Shape
    settings: Settings
    bins: Bins
    usable: FeatureKinds
    emphases: np.ndarray  # see `Derivatives`


class Round(NamedTuple):
    """The features, the rules and one random key for each tree of a round."""

    pool: Pool
    rules: Rules
    keys: range


class Shard:
    """Joins the three parts that hold rows: their bins, their scores, and the trees' samples."""

    def __init__(self, rows: Rows, plan: Plan) -> None:
        self._rows, self.plan, settings = rows, plan, plan.settings
        self.binned = BinnedMatrix(
            rows.X, plan.bins, plan.usable, settings.pool_sizes, rows.threads
        )
        self.scores = Scores(rows, plan.emphases, settings.trees_per_round, settings.max_leaf_nodes)
        self._budget = settings.max_samples * min(len(rows.y) / plan.shape.n_rows, 1.0)
        # A sample's size is random, and next to never eight deviations above its mean.
        capacity = min(len(rows.y), int(self._budget + 8 * self._budget**0.5) + 8)
        self.grower = Grower(plan.bins, capacity, settings.max_leaf_nodes)

    def train_on_held_out(self) -> None:
        """See `Scores`."""
        self.scores.train_on_held_out()

    def restart(self, start: Forest | np.ndarray) -> None:
        """See `Scores`."""
        self.scores.restart(start)

    def update(self, loss: Loss, step: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        """See `Scores`."""
        self.scores.update(loss, step)

    def held_out_losses(self, loss: Loss, factors: np.ndarray) -> np.ndarray:
        """See `Scores`."""
        return self.scores.held_out_losses(loss, factors)

    def score_held_out(self, forest: Forest) -> HeldOut:
        """See `Rows`."""
        return self._rows.score_held_out(forest)

    def screen(self, dense: bool, key: int) -> np.ndarray:
        """Return the sums by which the dense or the sparse features are screened."""
        derivatives, threads = self.scores.derivatives, self._rows.threads
        if not dense:
            return screen_sparse(self.binned, derivatives, key, threads)
        n_bins = self.plan.bins.n_bins[self.plan.usable.dense]
        return screen_dense(self.binned, n_bins, derivatives, key, threads)

    def grow(self, round: Round) -> tuple[Trees, np.ndarray]:
        """Grow a round's trees, and return them with the sums of their leaves."""
        bins = self.binned.select(round.pool)
        trees = self.grower.grow(self.jobs(round, bins), self._rows.threads)
        return trees, self.scores.leaf_sums(trees, bins.blocks)

    def jobs(self, round: Round, bins: PoolBins) -> list[Job]:
        """Describe a round's trees. Sampling is unbiased at any cutoff, so a shard sets its own."""
        derivatives, cutoff = self.scores.derivatives, self.plan.settings.constants.least_cutoff
        if self.plan.settings.max_samples < self.plan.shape.n_rows:
            cutoff = max(cutoff, float(derivatives.magnitudes.sum()) / self._budget)
        return [
            Job(round.pool, bins.by_row, derivatives, cutoff, key, round.rules)
            for key in round.keys
        ]
