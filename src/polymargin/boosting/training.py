"""The boosting loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from polymargin.boosting.builder import ForestBuilder
from polymargin.boosting.forest import Forest
from polymargin.boosting.leaves import newton_steps
from polymargin.boosting.pools import choose_pool
from polymargin.boosting.rows import HeldOut, WeightTotals
from polymargin.boosting.settings import Settings
from polymargin.boosting.shard import Plan, Round
from polymargin.boosting.stopping import Check, Monitor
from polymargin.boosting.trees import Trees
from polymargin.losses import Loss

_ABSENT_ROWS = 1e-6  # what a class without rows counts as, for its starting score


class Shards(Protocol):
    """One `Shard`, which documents these methods, or the sum of a cluster's."""

    def train_on_held_out(self) -> None: ...
    def restart(self, start: Forest | np.ndarray) -> None: ...
    def update(self, loss: Loss, step: tuple[np.ndarray, np.ndarray] | None = None) -> None: ...
    def held_out_losses(self, loss: Loss, factors: np.ndarray) -> np.ndarray: ...
    def score_held_out(self, forest: Forest) -> HeldOut: ...
    def screen(self, dense: bool, key: int) -> np.ndarray: ...
    def grow(self, round: Round) -> tuple[Trees, np.ndarray]: ...


class Progress(NamedTuple):
    """Where a fit stands, which is enough to resume it."""

    builder: ForestBuilder
    checks: list[Check]
    last_round: int | None  # None until early stopping has chosen it
    held_out: HeldOut  # as they were scored then...
    trial: Forest | None = None  # ...by this forest


@dataclass(frozen=True)
class Booster:
    """Fits a forest to the shards' rows, and calls `report` after every round.

    A hinge loss is reached by cooling its coherence twin from `temperature`.
    """

    shards: Shards
    plan: Plan
    totals: WeightTotals
    loss: Loss
    temperature: float
    has_offsets: bool
    seed: int
    report: Callable[[Progress], None]

    def empty_forest(self) -> ForestBuilder:
        """Return a forest of no trees."""
        baseline = self._baseline(self.totals.training)
        return ForestBuilder(self.plan.bins, baseline, self.plan.settings.trees_per_round)

    def fit(self, progress: Progress) -> Progress:
        """Boost until the last round, which early stopping finds first if it is not yet known.

        Held-out rows that may be trained on then join in, so that no row is wasted.
        """
        builder, rounds_in_scores = progress.builder, -1
        if progress.last_round is None:
            if not self._has_evidence():
                most = min(
                    self.plan.settings.n_estimators, self.plan.settings.constants.blind_rounds
                )
                return self.fit(progress._replace(last_round=most))
            best = self._boost_until_stalled(progress)
            rounds_in_scores, progress = builder.n_rounds, self._go_back(progress, best)
        assert progress.last_round is not None
        if builder.n_rounds < progress.last_round:
            if self.totals.joining.any():
                self.shards.train_on_held_out()
            self._enter(builder, builder.n_rounds == rounds_in_scores)
            while builder.n_rounds < progress.last_round:
                self._add_round(builder)
                self.report(progress)
        return progress

    def settings_for(self, builder: ForestBuilder) -> Settings:
        """Return the settings of the next round, which follow the importance of sparse features."""
        settings, sparse = self.plan.settings, self.plan.usable.sparse
        if not (len(sparse) and builder.n_rounds):
            return settings
        gains = builder.gains()
        share = gains[sparse].sum() / (gains.sum() or 1)
        return settings.adapted(share * len(sparse) / (len(sparse) + settings.constants.many_words))

    def _has_evidence(self) -> bool:
        """Tell whether enough rows are held out. The caller's own validation rows always are."""
        fewest = self.plan.settings.constants.fewest_held_out if self.totals.joining.any() else 0.5
        return self.totals.n_held_out >= fewest

    def _stretch(self) -> float:
        """Return the factor on the best number of rounds, for the rows that join late."""
        constants, joining = self.plan.settings.constants, self.totals.joining.sum()
        return constants.stretch(joining / (joining + self.totals.training.sum()))

    def _boost_until_stalled(self, progress: Progress) -> Check:
        builder, settings, judge = progress.builder, self.plan.settings, self._smooth_loss(0)
        monitor = Monitor(settings, self.totals.n_held_out, progress.checks, self.has_offsets)
        most_rounds = max(int(settings.n_estimators / self._stretch()), builder.n_rounds + 1)

        def mean_losses(factors: np.ndarray) -> np.ndarray:
            return self.shards.held_out_losses(judge, factors) / self.totals.held_out

        self._enter(builder, is_scored=False)
        if not builder.n_rounds:
            monitor.check(0, mean_losses)
        while True:
            self._add_round(builder)
            if monitor.is_due(builder.n_rounds) or builder.n_rounds == most_rounds:
                monitor.check(builder.n_rounds, mean_losses)
                if monitor.has_stalled or builder.n_rounds == most_rounds:
                    return monitor.best
            self.report(progress)

    def _go_back(self, progress: Progress, best: Check) -> Progress:
        """Return to the best round, or to the start if the rows are few, and set the last round."""
        builder, settings, totals = progress.builder, self.plan.settings, self.totals
        builder.truncate(max(best.rounds, 1))
        if not best.rounds:  # no tree improved on the offsets, but a forest needs a round
            builder.zero_leaves()
        if self.loss.is_smooth:
            builder.scale = best.scale
        trial = builder.build()
        held_out = self.shards.score_held_out(trial)
        is_small = self.plan.shape.n_rows < settings.constants.restart_rows
        if best.rounds and totals.joining.any() and is_small:
            builder.truncate(0)
            builder.baseline = self._baseline(totals.training + totals.joining)
        last_round = min(math.ceil(best.rounds * self._stretch()), settings.n_estimators)
        return progress._replace(last_round=last_round, held_out=held_out, trial=trial)

    def _enter(self, builder: ForestBuilder, is_scored: bool) -> None:
        """Bring the rows' scores and derivatives in line with the forest so far."""
        if not is_scored:
            self.shards.restart(builder.build() if builder.n_rounds else builder.baseline)
        self.shards.update(self._smooth_loss(builder.n_rounds))

    def _add_round(self, builder: ForestBuilder) -> None:
        settings, n_classes = self.settings_for(builder), self.plan.shape.n_classes
        index = builder.n_rounds
        scale, n_trees = self._smooth_loss(index).surrogate.scale, builder.trees_per_round
        rules, first_key = settings.rules(scale, n_classes), (self.seed << 31) + index * n_trees
        pool = choose_pool(self.plan, settings, rules, builder, self.shards.screen, first_key)
        trees, sums = self.shards.grow(Round(pool, rules, range(first_key, first_key + n_trees)))
        # The trees of a round answer the same gradient, so they share one step.
        rate, limit = settings.learning_rate / n_trees, settings.constants.longest_step * scale
        values = np.empty((len(sums), n_classes), np.float32)
        newton_steps(sums, rules.ridge + 1e-12, limit, rate, values)
        self.shards.update(self._smooth_loss(index + 1), (trees.starts, values))
        builder.add(trees.with_features(pool.features), values, sums[:, 1, n_classes])

    def _smooth_loss(self, rounds: int) -> Loss:
        if self.loss.is_smooth:
            return self.loss
        cooling = 1 + rounds / self.plan.settings.constants.cooling_rounds
        return self.loss.smoothed(self.temperature / cooling)

    def _baseline(self, class_totals: np.ndarray) -> np.ndarray:
        """Start from the logarithms of the class shares, which is about right for most losses."""
        if self.has_offsets:
            return np.zeros(len(class_totals), np.float32)
        is_present = self.totals.training + self.totals.joining > 0
        # Scores sum to zero, so a very low one lifts the others, which only some losses ignore.
        least = _ABSENT_ROWS if self.loss.shift_invariant else 1.0
        logits = np.log(np.where(is_present, class_totals + 1, least))
        logits *= self._smooth_loss(0).surrogate.scale
        return (logits - logits.mean()).astype(np.float32)
