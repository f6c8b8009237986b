"""The way into the booster: arrays in, a forest out."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from polymargin.boosting.binned import FeatureKinds
from polymargin.boosting.binning import Bins
from polymargin.boosting.builder import ForestBuilder
from polymargin.boosting.constants import CONSTANTS, Constants
from polymargin.boosting.forest import Forest
from polymargin.boosting.quantiles import Summary
from polymargin.boosting.rows import NO_ROWS, HeldOut, Rows, WeightTotals
from polymargin.boosting.settings import Settings, Shape, choose_settings
from polymargin.boosting.shard import Plan, Shard
from polymargin.boosting.training import Booster, Progress, Shards
from polymargin.features import Matrix
from polymargin.losses import Loss

Report = Callable[[Progress, Settings], None]


class Fit(NamedTuple):
    """A fitted forest, and how it came about."""

    forest: Forest
    settings: Settings
    curve: np.ndarray  # rows of (rounds, held-out log-loss)
    held_out: HeldOut  # at the best round and scale; no rows without early stopping
    trial: Forest | None  # the forest that gave those scores


class RowSource(Protocol):
    """One machine's `Rows`, which documents these methods, or a cluster's."""

    @property
    def offsets(self) -> np.ndarray | None: ...
    def totals(self) -> WeightTotals: ...
    def summarise(self, seed: int) -> Summary: ...


def fit_forest(
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    *,
    n_classes: int,
    held_out: np.ndarray | None = None,
    trains_on_held_out: bool = True,
    offsets: np.ndarray | None = None,
    threads: int = 1,
    **options: Any,
) -> Fit:
    """Boost trees on the rows of `X`. The `options` are those of `boost`.

    The rows `held_out` choose the number of rounds and the scale; with None, there are exactly
    `n_estimators` rounds. `offsets` are float32 scores to start from, of shape (n, m). A row's
    margin vector is then `forest.scores(X) + forest.scale * offsets`.
    """
    held = NO_ROWS if held_out is None else held_out
    rows = Rows.of(X, y, weights, n_classes, held, trains_on_held_out, offsets, threads)
    return boost(rows, Shard, stops_early=held_out is not None, **options)


def boost(
    rows: RowSource,
    make_shards: Callable[[Any, Plan], Shards],
    *,
    stops_early: bool,
    n_levels: np.ndarray,
    loss: Loss,
    temperature: float = 1.0,
    chosen: Mapping[str, Any] | None = None,
    constants: Constants = CONSTANTS,
    summary: Summary | None = None,
    earlier: Forest | None = None,
    interrupted: Progress | None = None,
    seed: int = 0,
    report: Report = lambda progress, settings: None,
) -> Fit:
    """Plan the bins and settings, and run the boosting loop, on one machine or on many.

    `n_levels` is 0 for a feature of numbers. `chosen` holds any of the `Settings`. Fits that are
    given one `summary` of the features share their bins. Rounds are added to an `earlier` forest,
    or an `interrupted` fit goes on. `report` is called after every round.
    """
    totals, builder = rows.totals(), ForestBuilder.of(earlier) if earlier else None
    builder = interrupted.builder if interrupted else builder
    bins = builder.bins if builder else None
    plan = _plan(summary or rows.summarise(seed), totals, n_levels, chosen or {}, constants, bins)
    settings, has_offsets = plan.settings, rows.offsets is not None
    booster = Booster(
        make_shards(rows, plan),
        plan,
        totals,
        loss,
        temperature,
        has_offsets,
        seed,
        lambda progress: report(progress, settings),
    )
    start = interrupted or Progress(
        builder or booster.empty_forest(),
        [],
        None if stops_early else settings.n_estimators,
        HeldOut.empty(plan.shape.n_classes),
    )
    end = booster.fit(start)
    report(end, settings)
    curve = np.array([check[:2] for check in end.checks if check.rounds or has_offsets]).reshape(
        -1, 2
    )
    return Fit(
        end.builder.build(), booster.settings_for(end.builder), curve, end.held_out, end.trial
    )


def _plan(
    summary: Summary,
    totals: WeightTotals,
    n_levels: np.ndarray,
    chosen: Mapping[str, Any],
    constants: Constants,
    bins: Bins | None,
) -> Plan:
    usable = FeatureKinds.of(summary, n_levels, constants.sparse_share)
    shape = Shape(totals.n_rows, len(usable.dense), len(usable.sparse), len(totals.training))
    settings = choose_settings(shape, chosen, constants)
    bins = bins or Bins.of_summary(summary, n_levels, settings.max_bins)
    weights = totals.training + 1
    emphases = np.sqrt(np.maximum(constants.rare_class * weights.mean() / weights, 1))
    emphases[totals.training == 0] = 1  # there is nothing to find
    return Plan(shape, settings, bins, usable, emphases)
