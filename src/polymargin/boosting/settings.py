"""The booster's settings, and the defaults that follow from the shape of the data."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from polymargin.boosting.codes import WINDOW
from polymargin.boosting.growth import Rules


class Shape(NamedTuple):
    """All that the defaults know of the training data."""

    n_rows: int
    n_features: int
    n_classes: int
    n_filled: int

    @property
    def is_mostly_zero(self) -> bool:
        """Whether codes for the whole table would take much more memory than its sparse form.

        This depends on the values, not on how they are stored, and so does the model.
        """
        return self.n_filled < 0.1 * self.n_rows * self.n_features


@dataclass(frozen=True)
class Settings:
    """Most fields are the estimator's parameters of the same name."""

    n_estimators: int
    learning_rate: float
    trees_per_round: int
    max_leaf_nodes: int
    min_samples_leaf: int
    l2_regularization: float
    max_features: int
    max_bins: int
    max_samples: int
    rows_per_threshold: float
    pool_size: int  # the columns from which one round's candidates are drawn
    validation_fraction: float
    kept_share: float  # of the best number of rounds, when the held-out rows join the training
    tol: float = 0.02
    wave_share: float = 0.35
    min_cutoff: float = 0.02  # rows of less importance than this are always thinned out
    kap: float = 1.0
    cp: float = 1.0
    lim: float = 4.0
    extra: float = 3.0
    prior: float = 1.0
    psd: float = 0.3

    def rules(self, scale: float) -> Rules:
        """Return the rules of growth for a loss whose scores have the unit `scale`."""
        return Rules(
            max_leaves=int(self.max_leaf_nodes),
            n_candidates=int(self.max_features),
            min_samples_leaf=int(self.min_samples_leaf),
            ridge=self.l2_regularization / scale,
            wave_share=self.wave_share,
            rows_per_threshold=float(self.rows_per_threshold),
            category_penalty=self.cp,
        )


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _count(amount: float, whole: int) -> int:
    """Read an integer as a count, and a float as a share of the `whole`."""
    return min(whole, max(1, round(amount * whole) if isinstance(amount, float) else amount))


TUNE: dict = {}


def choose_settings(shape: Shape, **chosen: Any) -> Settings:
    """Fill in the settings that are not `chosen`, or are chosen as None."""
    n_rows, n_features, n_classes, _ = shape
    is_mostly_zero = shape.is_mostly_zero
    g = TUNE.get
    # 0 at 300 rows and 1 at 300,000: more rows afford greedier trees and longer steps.
    plenty = _clip(math.log10(n_rows / 300) / 3, 0, 1)
    max_features = max(
        g("minK", 4), round((2.2 + 0.4 * plenty) * g("K", 1) * math.sqrt(n_features))
    )
    defaults = Settings(
        n_estimators=g("R", 500),
        learning_rate=g("lr", 1) * (0.45 + 1.15 * plenty**4) * (1 - 1 / n_classes),
        trees_per_round=g("T", 4),
        max_leaf_nodes=int(_clip(g("L", 1) * 0.6 * math.sqrt(n_rows), 8, g("maxL", 256))),
        min_samples_leaf=g("msl", 1),
        l2_regularization=g("l2", 0.5),
        max_features=g("W", WINDOW) if is_mostly_zero else max_features,
        max_bins=g("sb", 8)
        if is_mostly_zero
        else int(_clip(n_rows / 100, 32, 255 if n_features <= 100 else 32)),
        max_samples=int(g("B", 1) * max(45 * math.sqrt(n_rows), n_rows / 10)),
        rows_per_threshold=g("rpt", 400),
        pool_size=0,
        validation_fraction=_clip(g("vf", 1) * 10 / math.sqrt(n_rows), 0, 0.25),
        kept_share=g("keep", 0.0 if n_rows < 3000 else 1.0),
        **g("more", {}),
    )
    settings = replace(defaults, **{k: value for k, value in chosen.items() if value is not None})
    max_features = _count(settings.max_features, n_features)
    if is_mostly_zero:  # every leaf searches the whole pool
        pool_size = max_features = min(max_features, WINDOW)
    else:
        pool_size = min(n_features, max(g("P", 4) * max_features, 100))
    max_samples = _count(settings.max_samples, n_rows)
    return replace(
        settings, max_features=max_features, max_samples=max_samples, pool_size=pool_size
    )
