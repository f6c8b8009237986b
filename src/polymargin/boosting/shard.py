"""The training rows that one machine holds.

The training loop sees rows only through these methods. What they return can be added up across
shards, which is all that training on a cluster does.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from polymargin.boosting.binning import BLOCK, Bins
from polymargin.boosting.codes import Codes
from polymargin.boosting.forest import Forest
from polymargin.boosting.grower import Grower, Job, Table
from polymargin.boosting.growth import Columns, Rules
from polymargin.boosting.leaves import add_to_scores, store_derivatives, sum_by_leaf
from polymargin.boosting.pools import sum_nonzero_rows
from polymargin.boosting.sample import Derivatives
from polymargin.boosting.settings import Settings, Shape
from polymargin.boosting.summary import Summary, sample_size
from polymargin.boosting.trees import Trees, leaf_dtype
from polymargin.features import Matrix
from polymargin.losses import Loss
from polymargin.runtime import simd
from polymargin.runtime.threads import run_tasks, slices

_LEAST_CUTOFF = 0.02  # rows of less importance are thinned out even if the budget allows them all
_SCORES_PER_TASK = 2**16
# Leaf sums are float32 within a part and float64 across parts. The parts depend on the rows alone.
_FEWEST_BLOCKS_PER_PART, _MOST_PARTS, _MOST_PARTIAL_SUMS = 8, 32, 2**24


@dataclass(frozen=True)
class Plan:
    """What all shards must agree on."""

    shape: Shape
    settings: Settings
    bins: Bins
    usable: np.ndarray  # the columns that vary


@dataclass(frozen=True)
class Round:
    """The columns, the rules and one random key for each tree of a round."""

    pool: np.ndarray
    rules: Rules
    keys: list[int]


def choose_held_out(y: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Choose a random `share` of each class, but never a class's only row."""
    order = np.random.default_rng(seed).permutation(len(y))
    order = order[y[order].astype(np.int16).argsort(kind="stable")]
    places = ((np.arange(int(len(order) * share)) + 0.5) / share).astype(np.intp)
    places = places[(places > 0) & (y[order[places - 1]] == y[order[places]])]
    return np.sort(order[places])


class Shard:
    """Rows with their codes, scores and derivatives. Held-out rows are scored but teach nothing."""

    def __init__(
        self,
        X: Matrix,
        y: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        threads: int,
        offsets: np.ndarray | None = None,
    ) -> None:
        self.X, self.y, self.n_classes, self.threads = X, y, n_classes, threads
        self._all_weights, self._offsets = weights, offsets
        self.hold_out(np.empty(0, np.intp))

    def hold_out(self, rows: np.ndarray) -> None:
        """Keep exactly these rows out of training."""
        self._held_out = rows
        self._weights = self._all_weights.astype(np.float32)
        self._weights[rows] = 0

    def hold_out_share(self, share: float, seed: int) -> None:
        """Hold out a random `share` of the rows."""
        self.hold_out(choose_held_out(self.y, share, seed) if share else np.empty(0, np.intp))

    def class_totals(self) -> np.ndarray:
        """Return the training weight of each class."""
        return np.bincount(self.y, self._weights, self.n_classes)

    def held_out_totals(self) -> np.ndarray:
        """Return the sum of the held-out weights and of their squares."""
        weights = self._all_weights[self._held_out]
        return np.array([weights.sum(), weights @ weights])

    def summarise(self, shape: Shape, seed: int) -> Summary:
        """Describe the training rows' columns."""
        if shape.is_mostly_zero and isinstance(self.X, np.ndarray):
            self.X = sp.csr_array(self.X)
        size = sample_size(1 if shape.is_mostly_zero else shape.n_features)
        size = max(1, size * min(len(self.y), shape.n_rows) // shape.n_rows)
        return Summary.of_rows(self.X, self.y, self._weights, size, seed, self.threads)

    def prepare(self, plan: Plan) -> None:
        """Encode the rows and make room for training."""
        self._plan, settings, n_rows = plan, plan.settings, len(self.y)
        self._budget = settings.max_samples * min(n_rows / plan.shape.n_rows, 1.0)
        if plan.shape.is_mostly_zero:
            slots = np.full(plan.shape.n_features, -1, np.int32)
            slots[plan.usable] = np.arange(len(plan.usable))
            self._slots = slots[self.X.indices]  # type: ignore[union-attr]
        else:
            self._codes = Codes.of(self.X, plan.bins, np.arange(self.X.shape[1]), self.threads)
        # Apart, these can reuse the memory that binning has freed.
        shape = n_rows, self.n_classes
        self._scores, gradients, curvatures = (np.empty(shape, np.float32) for _ in range(3))
        self._derivatives = Derivatives(gradients, curvatures, np.empty(n_rows, np.float32))
        self._leaves = np.zeros(
            (-(-n_rows // BLOCK), settings.trees_per_round, BLOCK),
            leaf_dtype(settings.max_leaf_nodes),
        )
        capacity = min(n_rows, int(self._budget + 8 * self._budget**0.5) + 8)
        self.grower = Grower(plan.bins, capacity)

    def restart(self, start: Forest | np.ndarray) -> None:
        """Set the scores to those of a forest, or all to one baseline."""
        if isinstance(start, Forest):
            start.write_sums(self.X, self._scores, self.threads)
        else:
            self._scores[:] = start
        if self._offsets is not None:
            self._scores += self._offsets

    def update(self, values: np.ndarray | None, loss: Loss) -> None:
        """Add `values` for the leaves last summed, and differentiate the loss at the new scores."""
        floor = 1 / loss.surrogate.scale

        def update_part(blocks: slice) -> float:
            rows = slice(blocks.start * BLOCK, blocks.stop * BLOCK)
            if values is not None:
                add_to_scores(self._starts, values, self._leaves[blocks], self._scores[rows])
            gradient, curvature = loss.centred_derivatives(self._scores[rows], self.y[rows])
            return store_derivatives(
                gradient, curvature, floor, self._weights, rows.start, self._derivatives
            )

        parts = slices(len(self._leaves), _SCORES_PER_TASK // (BLOCK * self.n_classes) + 1)
        self._importance = sum(run_tasks(update_part, parts, self.threads))

    def column_cells(self, seed: int) -> np.ndarray:
        """For each usable column of a mostly zero table, sum the cells of its non-zero rows."""
        signs = np.random.default_rng(seed).choice(
            np.array([-1, 1], np.float32), self.n_classes + simd.WIDTH
        )
        cells = simd.aligned_zeros((len(self._plan.usable), simd.WIDTH))
        sum_nonzero_rows(self.X.indptr, self._slots, self._derivatives, signs, cells)  # type: ignore[union-attr]
        return cells

    def jobs(self, round: Round) -> list[Job]:
        """Make ready to grow a round's trees."""
        columns = Columns.of(self._plan.bins, round.pool)
        if self._plan.shape.is_mostly_zero:
            self._codes = Codes.of(self.X, self._plan.bins, round.pool, self.threads)
            table = Table.with_entries(self._codes.by_row, len(self.y), columns)
        else:
            table = Table(self._codes.by_row, round.pool.astype(np.uint32), columns)
        self._sources = table.sources
        # Sampling is unbiased at any cutoff, so each shard can set its own.
        cutoff = _LEAST_CUTOFF
        if self._budget < self._plan.shape.n_rows and self._budget < len(self.y):
            cutoff = max(cutoff, self._importance / self._budget)
        return [Job(table, self._derivatives, cutoff, key, round.rules) for key in round.keys]

    def grow(self, round: Round) -> Trees:
        """Grow a round's trees. Their features are places in the pool."""
        return self.grower.grow(self.jobs(round), self.threads)

    def leaf_sums(self, trees: Trees) -> np.ndarray:
        """Send all rows through the trees; see `sum_by_leaf` for the sums."""
        self._starts, trees = trees.starts, trees.with_features(self._sources)
        shape = len(trees.nodes), 2, simd.padded(self.n_classes + 1)
        n_parts = min(_MOST_PARTS, _MOST_PARTIAL_SUMS // (shape[0] * shape[2]) + 1)
        parts = slices(
            len(self._leaves), max(len(self._leaves) // n_parts + 1, _FEWEST_BLOCKS_PER_PART)
        )
        sums = simd.aligned_zeros((len(parts), *shape))

        def sum_part(k: int) -> None:
            sum_by_leaf(
                trees, self._codes.blocks, self._derivatives, self._weights,
                parts[k].start, parts[k].stop, self._leaves, sums[k],
            )  # fmt: skip

        run_tasks(sum_part, range(len(parts)), self.threads)
        return sums.sum(axis=0, dtype=np.float64)

    def held_out_losses(self, loss: Loss, scales: np.ndarray) -> np.ndarray:
        """Return the held-out rows' weighted sum of log-losses, with the scores at each scale."""

        def losses(part: slice) -> np.ndarray:
            rows = self._held_out[part]
            scores = (scales[:, None, None] * self._scores[rows]).reshape(-1, self.n_classes)
            probabilities = loss.probabilities(scores).reshape(len(scales), len(rows), -1)
            own = probabilities[:, np.arange(len(rows)), self.y[rows]]
            return -np.log(np.maximum(own, 1e-15)) @ self._all_weights[rows]

        parts = slices(len(self._held_out), _SCORES_PER_TASK // (4 * self.n_classes) + 1)
        return sum(run_tasks(losses, parts, self.threads), np.zeros(len(scales)))
