"""The boosting loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from polymargin.boosting.binning import Bins
from polymargin.boosting.builder import ForestBuilder
from polymargin.boosting.forest import Forest
from polymargin.boosting.leaves import newton_steps
from polymargin.boosting.pools import draw_pool, merits_from_cells, merits_from_gains
from polymargin.boosting.settings import Settings, Shape
from polymargin.boosting.shard import Plan, Round
from polymargin.boosting.stopping import Check, Monitor
from polymargin.boosting.summary import Summary
from polymargin.boosting.trees import Trees
from polymargin.losses import Loss

_LONGEST_STEP = 4.0  # in units of the loss's scale
_COOLING_ROUNDS = 20  # a hinge's twin is at 1/k of its first temperature after 20 (k - 1) rounds
_FEWEST_HELD_OUT, _ROUNDS_WITHOUT_EVIDENCE = 6, 50


class Rows(Protocol):
    """One `Shard`, which documents these methods, or the sum of several."""

    def hold_out_share(self, share: float, seed: int) -> None: ...
    def class_totals(self) -> np.ndarray: ...
    def held_out_totals(self) -> np.ndarray: ...
    def summarise(self, shape: Shape, seed: int) -> Summary: ...
    def prepare(self, plan: Plan) -> None: ...
    def restart(self, start: Forest | np.ndarray) -> None: ...
    def update(self, values: np.ndarray | None, loss: Loss) -> None: ...
    def column_cells(self, seed: int) -> np.ndarray: ...
    def grow(self, round: Round) -> Trees: ...
    def leaf_sums(self, trees: Trees) -> np.ndarray: ...
    def held_out_losses(self, loss: Loss, scales: np.ndarray) -> np.ndarray: ...


class Progress(NamedTuple):
    """Where a fit stands, which is enough to resume it.

    `last_round` is None until early stopping has decided how many rounds the model gets.
    """

    builder: ForestBuilder
    checks: list[Check]
    last_round: int | None


@dataclass
class Booster:
    """Fits a forest to `rows`. Weights must average about 1.

    A hinge loss is reached by cooling its coherence twin from `temperature`. `report` is called
    after every round.
    """

    rows: Rows
    shape: Shape
    settings: Settings
    loss: Loss
    temperature: float
    seed: int
    report: Callable[[Progress], None]
    _rounds_in_scores: int = -1

    def begin(self, n_levels: np.ndarray, earlier: Forest | None = None) -> ForestBuilder:
        """Bin the rows, and return an empty forest or the `earlier` one to go on with."""
        summary = self.rows.summarise(self.shape, self.seed)
        bins = (
            earlier.bins if earlier else Bins.of_summary(summary, n_levels, self.settings.max_bins)
        )
        self._usable = summary.varying_columns()
        del summary  # it can be as large as the codes
        self.rows.prepare(Plan(self.shape, self.settings, bins, self._usable))
        if earlier:
            return ForestBuilder.of(earlier)
        return ForestBuilder(bins, self._baseline(), self.settings.trees_per_round)

    def fit(self, progress: Progress, own_hold_out: bool, is_chosen: bool = False) -> Progress:
        """Boost until the last round, found first by early stopping if it is not yet known.

        With its `own_hold_out`, the booster sets rows aside to find that round. It then goes back,
        part or all of the way, and trains on them too, so that no row is wasted.
        """
        builder, checks, last_round = progress
        if last_round is None:
            if own_hold_out and not is_chosen:
                self.rows.hold_out_share(self.settings.validation_fraction, self.seed)
            last_round = self._find_last_round(builder, checks, own_hold_out)
            if own_hold_out:
                self.rows.hold_out_share(0.0, self.seed)
        progress = Progress(builder, checks, last_round)
        self._boost(progress, last_round, None)
        return progress

    def _find_last_round(self, builder: ForestBuilder, checks: list[Check], goes_on: bool) -> int:
        settings = self.settings
        total, squares = self.rows.held_out_totals()
        if total**2 < squares * (_FEWEST_HELD_OUT if goes_on else 1 - 1e-9) or not total:
            return min(settings.n_estimators, _ROUNDS_WITHOUT_EVIDENCE)
        monitor = Monitor(total**2 / squares, settings.tol, checks)
        judge = self._smooth_loss(0)
        # More rows bear more rounds, and those that join late need some to catch up.
        stretch = 1 + min(3 * settings.validation_fraction, 0.3) if goes_on else 1
        most_rounds = max(1, int(settings.n_estimators / stretch))

        def has_stalled(rounds: int) -> bool:
            if not (monitor.is_due(rounds) or rounds == most_rounds):
                return False
            monitor.check(rounds, lambda scales: self.rows.held_out_losses(judge, scales) / total)
            return monitor.has_stalled

        self._boost(Progress(builder, checks, None), most_rounds, has_stalled)
        best = monitor.best
        if self.loss.is_smooth:
            builder.scale = best.scale
        if not goes_on:
            builder.truncate(best.rounds)
            return best.rounds
        builder.truncate(int(best.rounds * settings.kept_share))
        return min(math.ceil(best.rounds * stretch), settings.n_estimators)

    def _boost(
        self, progress: Progress, last_round: int, should_stop: Callable[[int], bool] | None
    ) -> None:
        builder = progress.builder
        if builder.n_rounds >= last_round:
            return
        if builder.n_rounds != self._rounds_in_scores:
            self.rows.restart(builder.build() if builder.n_rounds else builder.baseline)
        self.rows.update(None, self._smooth_loss(builder.n_rounds))
        while builder.n_rounds < last_round:
            self._add_round(builder)
            self._rounds_in_scores = builder.n_rounds
            if should_stop and should_stop(builder.n_rounds):
                return
            self.report(progress)

    def _add_round(self, builder: ForestBuilder) -> None:
        settings, index = self.settings, builder.n_rounds
        scale = self._smooth_loss(index).surrogate.scale
        rules, n_trees = settings.rules(scale), builder.trees_per_round
        first_key = (self.seed << 31) + index * n_trees
        pool = self._choose_pool(builder, first_key, rules.ridge)
        trees = self.rows.grow(Round(pool, rules, list(range(first_key, first_key + n_trees))))
        sums = self.rows.leaf_sums(trees)
        values = np.empty((len(sums), self.shape.n_classes), np.float32)
        # The trees of a round answer the same gradient, so they share one step.
        rate, limit = settings.learning_rate / n_trees, _LONGEST_STEP * scale
        newton_steps(sums, rules.ridge + 1e-12, limit, rate, values)
        self.rows.update(values, self._smooth_loss(index + 1))
        builder.add(trees.with_features(pool), values, sums[:, 1, self.shape.n_classes])

    def _choose_pool(self, builder: ForestBuilder, key: int, ridge: float) -> np.ndarray:
        if len(self._usable) <= self.settings.pool_size:
            return self._usable
        if self.shape.is_mostly_zero:
            merits = merits_from_cells(self.rows.column_cells(key), ridge)
        else:
            merits = merits_from_gains(builder.gains()[self._usable])
        return self._usable[draw_pool(merits, self.settings.pool_size, np.random.default_rng(key))]

    def _smooth_loss(self, rounds: int) -> Loss:
        if self.loss.is_smooth:
            return self.loss
        return self.loss.smoothed(self.temperature / (1 + rounds / _COOLING_ROUNDS))

    def _baseline(self) -> np.ndarray:
        """Start from the logarithms of the class shares, which is about right for most losses."""
        logits = np.log(self.rows.class_totals() + 1) * self._smooth_loss(0).surrogate.scale
        return (logits - logits.mean()).astype(np.float32)
