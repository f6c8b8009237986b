"""The state of a tree while it grows, apart from its rows.

A tree grows in waves. Each new leaf is searched for its best split, its offer; then the leaves with
the best offers are split. A wave is one step for a thread pool or a cluster to work on together.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from polymargin.boosting.binning import Bins
from polymargin.boosting.randomness import mix, uniform
from polymargin.boosting.trees import IN_SET, NODE, Trees
from polymargin.runtime.jit import subkernel

TIE = 1 + 1e-5  # gains closer than this differ by rounding alone, so the first one wins
# One record for each leaf: its random key, and whether it awaits a search.
_LEAF = np.dtype([("key", "<i8"), ("is_new", "<i8")])


class Rules(NamedTuple):
    """How trees are grown. Types matter, as kernels compile for each combination."""

    max_leaves: int
    n_candidates: int  # columns searched at each leaf
    min_samples_leaf: int = 1
    ridge: float = 0.0  # added to curvatures
    wave_share: float = 0.0  # of the leaves that a wave splits; 0 gives exact best-first growth
    rows_per_threshold: float = 0.0  # a leaf tries one random threshold, and one more per so many
    category_penalty: float = 0.0  # weighs a category split's gain against its gain by chance


class Columns(NamedTuple):
    """The number of codes of each column that trees may split, and whether it holds categories."""

    n_codes: np.ndarray
    is_categorical: np.ndarray

    @classmethod
    def of(cls, bins: Bins, chosen: np.ndarray) -> Self:
        """Describe the `chosen` columns of `bins`."""
        return cls(bins.n_codes[chosen], bins.n_levels[chosen] > 0)


class Growth(NamedTuple):
    """A growing tree. A node or offer that uses a set keeps it in the row of the same number."""

    size: np.ndarray  # [the number of leaves]
    nodes: np.ndarray
    sets: np.ndarray
    offers: np.ndarray
    offer_sets: np.ndarray
    leaves: np.ndarray
    candidates: np.ndarray  # [leaf, slot]: the columns to search
    pool: np.ndarray  # all columns, in the order that the last draw of candidates left

    @classmethod
    def allocate(cls, rules: Rules, pool_size: int, set_words: int) -> Self:
        """Make room for one tree at a time."""
        nodes, offers = np.zeros((2, rules.max_leaves), NODE)
        sets, offer_sets = np.zeros((2, rules.max_leaves, set_words), np.uint32)
        candidates = np.zeros((rules.max_leaves, min(rules.n_candidates, pool_size)), np.uint32)
        leaves, pool = np.zeros(rules.max_leaves, _LEAF), np.zeros(pool_size, np.uint32)
        return cls(np.ones(1, np.int64), nodes, sets, offers, offer_sets, leaves, candidates, pool)


def harvest(growths: Sequence[Growth]) -> Trees:
    """Copy the finished trees out of their workspaces."""
    sizes = [growth.size[0] for growth in growths]
    grown = list(zip(growths, sizes, strict=True))
    nodes = np.frombuffer(bytearray().join(g.nodes[:size].tobytes() for g, size in grown), NODE)
    uses_set = nodes["rule"] == IN_SET
    sets = np.concatenate([g.sets[:size] for g, size in grown])[uses_set]
    nodes["threshold"][uses_set] = np.arange(len(sets))
    return Trees(np.cumsum([0, *sizes]), nodes, sets)


@subkernel
def _open_leaf(growth: Growth, leaf: int, key: int) -> None:
    """Mark a leaf as new, and draw its candidates by a partial shuffle of the pool."""
    growth.leaves[leaf].key, growth.leaves[leaf].is_new = key, 1
    growth.offers[leaf].gain = 0
    pool, n_candidates = growth.pool, growth.candidates.shape[1]
    for slot in range(n_candidates):
        if n_candidates < len(pool):
            pick = slot + int(uniform(key, slot) * (len(pool) - slot))
            pool[slot], pool[pick] = pool[pick], pool[slot]
        growth.candidates[leaf, slot] = pool[slot]


@subkernel
def plant(growth: Growth, key: int) -> None:
    """Start a tree of one leaf."""
    for column in range(len(growth.pool)):
        growth.pool[column] = column
    growth.size[0] = 1
    _open_leaf(growth, np.int64(0), key)


@subkernel
def split_best_leaves(growth: Growth, rules: Rules) -> bool:
    """Accept the best offers as nodes. Return whether new leaves now await a search."""
    n_searched = size = growth.size[0]
    for leaf in range(n_searched):
        growth.leaves[leaf].is_new = 0
    stop = min(size + max(1, int(size * rules.wave_share + 0.5)), rules.max_leaves)
    while size < stop:
        best, best_gain = -1, np.float32(0)
        for leaf in range(n_searched):
            if growth.offers[leaf].gain > best_gain * TIE:
                best, best_gain = leaf, growth.offers[leaf].gain
        if best < 0:
            break
        growth.nodes[size] = growth.offers[best]
        if growth.nodes[size].rule == IN_SET:
            for word in range(growth.sets.shape[1]):
                growth.sets[size, word] = growth.offer_sets[best, word]
        key = growth.leaves[best].key
        _open_leaf(growth, best, mix(key, -size))
        _open_leaf(growth, size, mix(key, -size - rules.max_leaves))
        size += 1
    growth.size[0] = size
    return n_searched < size < rules.max_leaves
