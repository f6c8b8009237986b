"""The booster's settings, and the defaults that follow from the shape of the data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import chdtri

from polymargin.boosting.binning import MAX_BINS
from polymargin.boosting.constants import CONSTANTS, Constants
from polymargin.boosting.frontier import Rules
from polymargin.boosting.sketching import N_GROUPS

FEWEST_FEATURES = 4  # that a leaf searches by default
_MOST_LEAF_VALUES = 2**28  # a default model stays below 1 GiB, however many classes it has
_MOST_SPARSE_POOL = 512  # a pool's features take two bytes a row each


class Shape(NamedTuple):
    """All that the defaults know of the training data. Constant features are not counted."""

    n_rows: int
    n_dense: int
    n_sparse: int
    n_classes: int


@dataclass(frozen=True)
class Settings:
    """The first twelve fields are the estimator's parameters of the same name."""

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
    validation_fraction: float
    tol: float
    pool_sizes: tuple[int, int]  # the dense and the sparse features of one round
    cheap_rounds: float  # beyond so many, going on takes more than `tol`
    constants: Constants
    given: frozenset[str] = frozenset()  # the fields that the caller chose

    def adapted(self, wordiness: float) -> Self:
        """Move the defaults toward those for a bag of words, all the way at a `wordiness` of 1."""
        if wordiness < 0.05:  # next to no change, so spare the time
            return self
        leaves, ridge = self.max_leaf_nodes, self.l2_regularization
        changes: dict[str, Any] = {
            "max_leaf_nodes": round(
                leaves * min(self.constants.word_leaves / leaves, 1) ** wordiness
            ),
            "l2_regularization": ridge ** (1 - wordiness) * self.constants.word_ridge**wordiness,
            "max_features": math.ceil(self.max_features ** (1 - wordiness)),
        }
        return replace(self, **{k: value for k, value in changes.items() if k not in self.given})

    def rules(self, scale: float, n_classes: int) -> Rules:
        """Return the rules of growth for a loss whose scores have the unit `scale`."""
        constants = self.constants
        return Rules(
            max_leaves=int(self.max_leaf_nodes),
            min_samples_leaf=int(self.min_samples_leaf),
            ridge=self.l2_regularization / scale,
            wave_share=constants.wave_share,
            young_leaves=int(constants.young_share * self.max_leaf_nodes),
            rows_per_threshold=float(self.rows_per_threshold),
            most_thresholds=constants.most_thresholds if self.rows_per_threshold else MAX_BINS,
            sharp_jump=constants.sharp_jump if self.rows_per_threshold else math.inf,
            category_penalty=constants.category_penalty,
            narrowed_rows=constants.narrowed_rows,
            threshold_octaves=constants.threshold_octaves,
            chance_level=chance_level(n_classes, constants),
        )


@cache
def chance_level(n_classes: int, constants: Constants) -> float:
    """Return the multiple of `gain_by_chance` that one split of pure noise seldom passes.

    Such a gain is chi-squared. A row's gradients sum to zero, which costs one degree of freedom.
    """
    n_groups = min(n_classes, N_GROUPS)
    freedom = max(n_groups - 1, 1)
    return float(n_groups / freedom * chdtri(freedom, constants.significance))


def held_out_share(n_rows: int) -> float:
    """Return the share of the rows that early stopping holds out by default."""
    return min(10 / math.sqrt(n_rows), 0.25)


def default_bins(n_rows: int) -> int:
    """Return the most bins that a feature gets by default."""
    return int(_clip(n_rows / 8, 32, MAX_BINS))


def default_learning_rate(n_rows: int, n_classes: int) -> float:
    """Return the share of a Newton step that a round takes by default."""
    return (0.5 + 1.1 * _plenty(n_rows) ** 4) * (1 - 1 / max(n_classes, 3))


def choose_settings(
    shape: Shape, chosen: Mapping[str, Any], constants: Constants = CONSTANTS
) -> Settings:
    """Fill in the settings that are not `chosen`, or are chosen as None."""
    # As Python numbers, since sums with NumPy's small integers overflow.
    given = {name: np.asarray(value).item() for name, value in chosen.items() if value is not None}
    settings = replace(_defaults(shape, constants), given=frozenset(given), **given)
    if "max_features" in given:
        amount = given["max_features"]
        count = _count(amount, shape.n_dense or 1)
        n_sparse = min(_count(amount, shape.n_sparse), _MOST_SPARSE_POOL)
        sizes = _dense_pool(count, shape), n_sparse
        settings = replace(settings, max_features=count, pool_sizes=sizes)
    if given.keys() & {"n_estimators", "tol"} and "cheap_rounds" not in given:
        settings = replace(settings, cheap_rounds=math.inf)
    return replace(settings, max_samples=_count(settings.max_samples, shape.n_rows))


def _defaults(shape: Shape, constants: Constants) -> Settings:
    n_rows, n_dense, n_sparse, n_classes = shape
    root, plenty = math.sqrt(n_rows), _plenty(n_rows)
    n_leaves = int(_clip(0.6 * root, 8, 256))
    max_features = min(
        max(FEWEST_FEATURES, round((2.2 + 0.4 * plenty) * math.sqrt(n_dense))), n_dense
    )
    sparse_pool = min(n_sparse, constants.sparse_pool)
    return Settings(
        n_estimators=int(min(2000, _MOST_LEAF_VALUES / (4 * n_leaves * n_classes))),
        learning_rate=default_learning_rate(n_rows, n_classes),
        trees_per_round=4,
        max_leaf_nodes=n_leaves,
        min_samples_leaf=1,
        l2_regularization=0.5,
        max_features=max(max_features, 1),
        max_bins=default_bins(n_rows),
        max_samples=int(max(45 * root, n_rows / 10)),
        rows_per_threshold=400.0,
        validation_fraction=held_out_share(n_rows),
        tol=0.02,
        pool_sizes=(_dense_pool(max_features, shape), sparse_pool),
        cheap_rounds=min(max(3e6 * n_classes / n_rows, 8 * n_classes + 8), 120),
        constants=constants,
    )


def _plenty(n_rows: int) -> float:
    """Return 0 at 300 rows and 1 at 300,000. More rows afford greedier trees and longer steps."""
    return _clip(math.log10(n_rows / 300) / 3, 0, 1)


def _dense_pool(max_features: int, shape: Shape) -> int:
    """Return enough features for the leaves to differ, and few enough to stay in the cache."""
    return min(shape.n_dense, max(4 * max_features, 128))


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _count(amount: float, whole: int) -> int:
    """Read an integer as a count, and a float as a share of the `whole`."""
    count = int(amount) if isinstance(amount, Integral) else round(amount * whole)
    return min(max(count, 1), whole)
