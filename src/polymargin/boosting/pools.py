"""Which features a round looks at, and how often each is searched.

Features that have helped are searched more often, so that adding noise to a table costs little.
"""

import math
from collections.abc import Callable

import numpy as np

from polymargin.boosting.binned import FeatureKinds, Pool
from polymargin.boosting.builder import ForestBuilder
from polymargin.boosting.frontier import Rules
from polymargin.boosting.screening import screening_gains
from polymargin.boosting.settings import FEWEST_FEATURES, Settings
from polymargin.boosting.shard import Plan

_LEAST_WEIGHT = 1e-100


def choose_pool(
    plan: Plan,
    settings: Settings,
    rules: Rules,
    builder: ForestBuilder,
    screen: Callable[[bool, int], np.ndarray],
    key: int,
) -> Pool:
    """Draw the features of the next round. `screen` is that of `Shard`."""
    (dense, sparse), (n_dense, n_sparse) = plan.usable, settings.pool_sizes
    rates, sparse_rates = np.ones(n_dense), np.ones(n_sparse)
    is_free, index = "max_features" not in settings.given, builder.n_rounds
    if n_dense > min(settings.max_features, FEWEST_FEATURES):
        importances = builder.gains()[dense]
        if n_dense < len(dense) and index & (index - 1) == 0:  # in rounds 0, 1, 2, 4, 8...
            gains = screening_gains(screen(True, key), rules, rules.chance_level)
            importances += builder.trees_per_round * gains
        weights = _search_weights(importances, settings.constants.exploration)
        count: float = settings.max_features
        if is_free:  # where few features have all the weight, few need searching
            count = max(count * math.sqrt(_evenness(weights)), min(count, FEWEST_FEATURES))
        chosen = draw_by_weight(weights, n_dense, key)
        dense, rates = dense[chosen], capped_rates(weights[chosen], count)
    if n_sparse < len(sparse):  # a sparse feature is soon used up, so only its present gain counts
        gains = screening_gains(screen(False, key), rules, 0.0)
        chosen = draw_by_weight(gains**2 + _LEAST_WEIGHT, n_sparse, key + 1)
        sparse = sparse[chosen]
        if is_free:
            weights = gains[chosen] + _LEAST_WEIGHT
            sparse_rates = capped_rates(weights, settings.constants.sparse_per_tree)
    return Pool.of(plan.bins, FeatureKinds(dense, sparse), rates, sparse_rates)


def _search_weights(importances: np.ndarray, exploration: float) -> np.ndarray:
    """Favour the important features, and the more so the fewer of them there are."""
    weights = np.sqrt(importances) + _LEAST_WEIGHT
    return weights + weights.sum() / len(weights) * (0.3 + exploration * _evenness(weights) ** 2)


def _evenness(weights: np.ndarray) -> float:
    """Return the effective number of the weights, as a share of all."""
    return weights.sum() ** 2 / (weights @ weights) / len(weights)


def capped_rates(weights: np.ndarray, count: float) -> np.ndarray:
    """Return chances that add up to `count`, in proportion to `weights` but at most 1."""
    if count >= len(weights):
        return np.ones(len(weights))
    # Were the k heaviest capped, the others would share count - k. The right k gives the most.
    n_capped = np.arange(len(weights) - 1, -1, -1)
    return np.minimum(weights * ((count - n_capped) / np.sort(weights).cumsum()).max(), 1)


def draw_by_weight(weights: np.ndarray, size: int, key: int) -> np.ndarray:
    """Draw `size` places without replacement: those whose exponential clocks ring first."""
    if size == len(weights):
        return np.arange(size)
    waits = np.random.default_rng(key).standard_exponential(len(weights)) / weights
    return np.sort(np.argpartition(waits, size - 1)[:size])
