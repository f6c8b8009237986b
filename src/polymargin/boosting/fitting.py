"""The way into the booster: arrays in, a forest out."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from polymargin.boosting.codes import count_filled
from polymargin.boosting.forest import Forest
from polymargin.boosting.settings import Settings, Shape, choose_settings
from polymargin.boosting.shard import Shard
from polymargin.boosting.training import Booster, Progress
from polymargin.features import Matrix
from polymargin.losses import Loss


class Fit(NamedTuple):
    """A fitted forest, and how it came about."""

    forest: Forest
    settings: Settings
    curve: np.ndarray  # rows of (rounds, held-out log-loss)


def fit_forest(
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    *,
    n_classes: int,
    n_levels: np.ndarray,
    loss: Loss,
    chosen: Mapping[str, Any] | None = None,
    held_out: np.ndarray | None = None,
    trains_on_held_out: bool = True,
    offsets: np.ndarray | None = None,
    temperature: float = 1.0,
    seed: int = 0,
    threads: int = 1,
    report: Callable[[Progress], None] = lambda progress: None,
) -> Fit:
    """Boost trees on the rows of `X`. The rows `held_out` choose the rounds and the scale.

    With `offsets`, a row's margin vector is `forest.scores(X) + forest.scale * offsets`.
    """
    n_rows = len(y) - (0 if trains_on_held_out or held_out is None else len(held_out))
    shape = Shape(n_rows, X.shape[1], n_classes, count_filled(X))
    settings = choose_settings(shape, **(chosen or {}))
    rows = Shard(X, y, weights / weights.mean(), n_classes, threads, offsets)
    if held_out is not None:
        rows.hold_out(held_out)
    booster = Booster(rows, shape, settings, loss, temperature, seed, report)
    builder = booster.begin(n_levels)
    if offsets is not None:
        builder.baseline = np.zeros(n_classes, np.float32)
    start = Progress(builder, [], settings.n_estimators if held_out is None else None)
    end = booster.fit(start, trains_on_held_out, is_chosen=True)
    curve = np.array([check[:2] for check in end.checks]).reshape(-1, 2)
    return Fit(end.builder.build(), settings, curve)
