"""The booster's settings, and the defaults that follow from the shape of the data."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from polymargin.boosting.codes import WINDOW
from polymargin.boosting.growth import Rules

_MOST_LEAF_VALUES = 2**28  # a default model stays below 1 GiB, however many classes it has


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

    def rules(self, scale: float) -> Rules:
        """Return the rules of growth for a loss whose scores have the unit `scale`."""
        return Rules(
            max_leaves=int(self.max_leaf_nodes),
            n_candidates=int(self.max_features),
            min_samples_leaf=int(self.min_samples_leaf),
            ridge=self.l2_regularization / scale,
            wave_share=self.wave_share,
            rows_per_threshold=float(self.rows_per_threshold),
            category_penalty=4.0,
        )


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _count(amount: float, whole: int) -> int:
    """Read an integer as a count, and a float as a share of the `whole`."""
    return min(
        whole, max(1, int(amount) if isinstance(amount, Integral) else round(amount * whole))
    )


def default_bins(n_rows: int, n_features: int) -> int:
    """Return the most bins worth their cost in a column of a dense table."""
    return int(_clip(n_rows / 8, 32, 255 if n_features <= 100 else 32))


def held_out_share(n_rows: int) -> float:
    """Return the share of the rows that early stopping holds out by default."""
    return min(10 / math.sqrt(n_rows), 0.25)


def _defaults(shape: Shape) -> Settings:
    n_rows, n_features, n_classes, _ = shape
    root = math.sqrt(n_rows)
    # 0 at 300 rows and 1 at 300,000. More rows afford greedier trees and much longer steps.
    plenty = _clip(math.log10(n_rows / 300) / 3, 0, 1)
    n_leaves = int(_clip(0.6 * root, 8, 256))
    # On very many rows the loss keeps creeping down long after the wait stops being worth it.
    n_rounds = min(max(4e6 * n_classes / n_rows, 10 * n_classes + 10), 500)
    dense = Settings(
        n_estimators=int(min(n_rounds, _MOST_LEAF_VALUES / (4 * n_leaves * n_classes))),
        learning_rate=(0.45 + 1.15 * plenty**4) * (1 - 1 / n_classes),
        trees_per_round=4,
        max_leaf_nodes=n_leaves,
        min_samples_leaf=1,
        l2_regularization=0.5,
        max_features=max(4, round((2.2 + 0.4 * plenty) * math.sqrt(n_features))),
        max_bins=default_bins(n_rows, n_features),
        max_samples=int(max(45 * root, n_rows / 10)),
        rows_per_threshold=400.0,
        pool_size=0,
        validation_fraction=held_out_share(n_rows),
        kept_share=0.0 if n_rows < 3000 else 1.0,  # with few rows, a fresh start on all is cheap
    )
    if not shape.is_mostly_zero:
        return dense
    # Rare words add up their evidence, which suits many small trees with light leaves.
    return replace(
        dense,
        max_leaf_nodes=max(8, n_leaves // 3),
        l2_regularization=0.05,
        max_features=128,
        max_bins=8,
    )


def choose_settings(shape: Shape, **chosen: Any) -> Settings:
    """Fill in the settings that are not `chosen`, or are chosen as None."""
    # As Python numbers, since sums with NumPy's small integers overflow.
    given = {name: np.asarray(value).item() for name, value in chosen.items() if value is not None}
    settings = replace(_defaults(shape), **given)
    max_features = _count(settings.max_features, shape.n_features)
    if shape.is_mostly_zero:  # every leaf searches the whole pool
        pool_size = max_features = min(max_features, WINDOW)
    else:
        pool_size = min(shape.n_features, max(4 * max_features, 100))
    max_samples = _count(settings.max_samples, shape.n_rows)
    return replace(
        settings, max_features=max_features, max_samples=max_samples, pool_size=pool_size
    )
