"""A tree while it grows, apart from its rows: the nodes so far, and each leaf's split candidate.

Growth is best-first, in waves. Every new leaf is searched for its split candidate, and then the
leaves with the best candidates are split. A wave is one step for a cluster to share.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from polymargin.boosting.binned import Pool
from polymargin.boosting.binning import MISSING, Bins
from polymargin.boosting.randomness import mix, uniform
from polymargin.boosting.trees import IN_SET, NODE, Trees
from polymargin.runtime import simd
from polymargin.runtime.jit import subkernel

TIE = 1 + 1e-5  # gains closer than this differ by rounding alone, so the first one wins

_LEAF = np.dtype(
    [
        ("key", "<i8"),  # decides the leaf's random draws
        ("is_new", "<i4"),  # whether it awaits a search
        ("n_rows", "<f4"),
        ("n_moved", "<f4"),  # the rows that its candidate would move
        ("gain", "<f4"),  # of its candidate, whose own field holds the part beyond chance
    ]
)


class Rules(NamedTuple):
    """How trees grow; `Constants` gives the reasons. Kernels compile anew for other types."""

    max_leaves: int
    min_samples_leaf: int = 1
    ridge: float = 0.0  # added to hessians
    wave_share: float = 0.0  # 0 gives exact best-first growth
    young_leaves: int = 0  # a tree with fewer splits all its leaves in a wave
    rows_per_threshold: float = 0.0  # 0 tries every threshold
    most_thresholds: int = 255
    sharp_jump: float = np.inf
    category_penalty: float = 0.0
    narrowed_rows: int = 0
    threshold_octaves: float = 0.0
    chance_level: float = 0.0  # gains up to so many times `gain_by_chance` may well be chance


class Frontier(NamedTuple):
    """A growing tree. A node or candidate that uses a set has it in the row of the same number."""

    size: np.ndarray  # [the number of leaves]
    nodes: np.ndarray
    sets: np.ndarray
    leaves: np.ndarray
    candidates: np.ndarray
    candidate_sets: np.ndarray
    ranges: np.ndarray  # [leaf, 2, dense feature]: the lowest and highest bin that it can hold
    searched: np.ndarray  # a bit for each of the pool's sparse features

    @classmethod
    def allocate(cls, max_leaves: int, pool: Pool, bins: Bins) -> Self:
        """Make room for one tree at a time."""
        nodes, candidates = np.zeros((2, max_leaves), NODE)
        sets, candidate_sets = np.zeros((2, max_leaves, bins.set_words), np.uint32)
        width = len(pool.rates) + -len(pool.rates) % simd.WORD_WIDTH
        ranges: np.ndarray = np.zeros((max_leaves, 2, width), bins.dtype)
        searched = np.zeros(len(pool.zero_bins) // simd.WORD_WIDTH, np.uint64)
        size, leaves = np.ones(1, np.int64), np.zeros(max_leaves, _LEAF)
        return cls(size, nodes, sets, leaves, candidates, candidate_sets, ranges, searched)


def finished_trees(frontiers: Sequence[Frontier]) -> Trees:
    """Copy the trees out, so that their frontiers can be used again."""
    sizes = [tree.size[0] for tree in frontiers]
    grown = list(zip(frontiers, sizes, strict=True))
    nodes = np.frombuffer(bytearray().join(t.nodes[:size].tobytes() for t, size in grown), NODE)
    uses_set = nodes["rule"] == IN_SET
    sets = np.concatenate([tree.sets[:size] for tree, size in grown])[uses_set]
    nodes["threshold"][uses_set] = np.arange(len(sets))
    return Trees(np.cumsum([0, *sizes]), nodes, sets)


@subkernel
def _open_leaf(tree: Frontier, leaf: int, key: int, n_rows: float) -> None:
    state = tree.leaves[leaf]
    state.key, state.is_new, state.n_rows, state.gain = key, 1, n_rows, 0


@subkernel
def plant(tree: Frontier, key: int, n_rows: int, pool: Pool) -> None:
    """Start a tree of one leaf, and draw its sparse features."""
    tree.size[0], n_dense, sparse_key = 1, len(pool.rates), mix(key, np.int64(3))
    _open_leaf(tree, np.int64(0), key, np.float32(n_rows))
    for j in range(n_dense):
        tree.ranges[0, 0, j], tree.ranges[0, 1, j] = MISSING + 1, pool.n_bins[j] - 1
    for word in range(len(tree.searched)):
        tree.searched[word] = 0
    for j in range(len(pool.sparse_rates)):
        is_drawn = uniform(sparse_key, j) < pool.sparse_rates[j]
        tree.searched[j >> 6] |= np.uint64(is_drawn) << np.uint64(j & 63)


@subkernel
def bin_range(tree: Frontier, leaf: int, feature: int) -> tuple[Any, Any]:
    """Return the lowest and the highest bin that the leaf's ancestors have left it."""
    return np.int64(tree.ranges[leaf, 0, feature]), np.int64(tree.ranges[leaf, 1, feature])


@subkernel
def _split(tree: Frontier, parent: int, leaf: int, rules: Rules) -> None:
    """Make the parent's candidate a node, which moves some of its rows to the new `leaf`."""
    tree.nodes[leaf] = tree.candidates[parent]
    node, state, ranges = tree.nodes[leaf], tree.leaves[parent], tree.ranges
    for side in range(2):
        for first in range(0, ranges.shape[2], simd.WORD_WIDTH):
            simd.store(ranges, (leaf, side, first), simd.load_word(ranges, (parent, side, first)))
    if node.rule == IN_SET:
        for word in range(tree.sets.shape[1]):
            tree.sets[leaf, word] = tree.candidate_sets[parent, word]
    elif node.feature < ranges.shape[2]:
        ranges[parent, 1, node.feature] = node.threshold
        ranges[leaf, 0, node.feature] = max(ranges[leaf, 0, node.feature], node.threshold + 1)
    _open_leaf(tree, leaf, mix(state.key, -leaf - rules.max_leaves), state.n_moved)
    _open_leaf(tree, parent, mix(state.key, -leaf), state.n_rows - state.n_moved)


@subkernel
def split_best_leaves(tree: Frontier, rules: Rules) -> bool:
    """Split a wave of leaves. Return whether new leaves now await a search."""
    n_searched = size = tree.size[0]
    for leaf in range(n_searched):
        tree.leaves[leaf].is_new = 0
    n_wanted = size if size < rules.young_leaves else max(1, int(size * rules.wave_share + 0.5))
    while size < min(n_searched + n_wanted, rules.max_leaves):
        best, best_gain = np.int64(-1), np.float32(0)
        for leaf in range(n_searched):
            if tree.leaves[leaf].gain > best_gain:
                best, best_gain = np.int64(leaf), tree.leaves[leaf].gain * np.float32(TIE)
        if best < 0:
            break
        _split(tree, best, size, rules)
        size += 1
    tree.size[0] = size
    return n_searched < size < rules.max_leaves
